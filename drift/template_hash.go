package drift

import (
	"reflect"

	"github.com/mitchellh/hashstructure/v2"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// The parts of a template that a choice can add to.
const (
	labelsPart = iota
	annotationsPart
	specPart
)

// templateHasher gives Karpenter's hash of a candidate template without building it. A map's hash is
// the XOR of its entries', so a candidate costs a few operations where reflection costs thousands.
// It only sifts: Karpenter's own function confirms the one that fits.
type templateHasher struct {
	claim   *v1.NodeClaim
	choices []choice
	// specs has the hash of each of the few possible specs, by the terms of its choices.
	specs map[uint64]uint64
}

func entryHash(key, value string) uint64 {
	return kube.HashWords(kube.HashText(key), kube.HashText(value))
}

func (h *templateHasher) hash(answers []bool) uint64 {
	var sums [specPart + 1]uint64
	var present [specPart + 1]bool
	for i, chosen := range answers {
		if c := &h.choices[i]; chosen {
			sums[c.part], present[c.part] = sums[c.part]^c.term, true
		}
	}

	metadata, template := kube.HashText("ObjectMeta"), kube.HashText("NodeClaimTemplate")
	for part, name := range [...]string{labelsPart: "Labels", annotationsPart: "Annotations"} {
		if present[part] {
			metadata = kube.HashMember(metadata, name, kube.HashWords(sums[part]))
		}
	}
	if present[labelsPart] || present[annotationsPart] {
		template = kube.HashMember(template, "ObjectMeta", metadata)
	}

	spec, known := h.specs[sums[specPart]]
	if !known {
		spec = specHash(templateOf(h.claim, h.choices, answers).Spec)
		h.specs[sums[specPart]] = spec
	}
	if spec != 0 {
		template = kube.HashMember(template, "Spec", spec)
	}
	return template
}

// specHash is zero for an empty spec, which the template's hash leaves out.
func specHash(spec v1.NodeClaimTemplateSpec) uint64 {
	if reflect.ValueOf(spec).IsZero() {
		return 0
	}
	// Karpenter hashes the same type with the same options, so this cannot fail.
	hash, _ := hashstructure.Hash(spec, hashstructure.FormatV2, &hashstructure.HashOptions{SlicesAsSets: true, IgnoreZeroValue: true, ZeroNil: true})
	return hash
}
