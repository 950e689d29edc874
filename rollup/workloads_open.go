package rollup

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/workload"
)

const (
	labelsPath       = "spec.template.metadata.labels"
	requirementsPath = "spec.template.spec.requirements"
	taintsPath       = "spec.template.spec.taints"
	classRefPath     = "spec.template.spec.nodeClassRef"
)

// touches reports whether a value is open at a path, above it or below it.
func (o openValues) touches(path string) bool {
	within := func(inner, outer string) bool {
		rest, ok := strings.CutPrefix(inner, outer)
		return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
	}
	return o.nameGuessed || slices.ContainsFunc(o.paths, func(open string) bool { return within(open, path) || within(path, open) })
}

// widened lets a pool launch whatever its open values might allow. A pod that still does not fit is
// stranded however they turn out, and a placeholder in a tag does not switch that check off.
func (c *evaluation) widened(pool workload.Pool, m manifests) workload.Pool {
	name, ref := pool.NodePool.Name, kube.ClassOf(pool.NodePool)
	open := m.open[poolReference(name)]
	if class := m.open[ref]; class.nameGuessed || slices.Contains(class.paths, "spec") {
		pool.NodeClass, pool.Widened = nil, true
	} else {
		pool.NodeClass = class.withoutGuesses(pool.NodeClass)
	}
	if !slices.ContainsFunc([]string{labelsPath, requirementsPath, taintsPath, classRefPath, "spec.limits", "spec.replicas"}, open.touches) {
		return pool
	}
	keys, known := open.labelKeys(m.pools[name].Object)
	pool.NodePool, pool.Widened, pool.Uncertain = pool.NodePool.DeepCopy(), true, !known || open.touches(classRefPath) || open.touches("spec.replicas")
	template := &pool.NodePool.Spec.Template
	for _, key := range keys {
		delete(template.Labels, key)
		// Only NotIn agrees with whatever a pod asks of the label, its absence too.
		template.Spec.Requirements = append(
			slices.DeleteFunc(template.Spec.Requirements, func(r v1.NodeSelectorRequirementWithMinValues) bool { return r.Key == key }),
			v1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{KnownAfterApply}})
	}
	if open.touches(taintsPath) {
		template.Spec.Taints = nil
	}
	if open.touches("spec.limits") {
		pool.NodePool.Spec.Limits = nil
	}
	return pool
}

// withoutGuesses blanks the fields of a class's spec that have an open value. Only the others then bound its nodes.
func (o openValues) withoutGuesses(class *unstructured.Unstructured) *unstructured.Unstructured {
	if class == nil || !o.touches("spec") {
		return class
	}
	class = class.DeepCopy()
	spec, _ := class.Object["spec"].(map[string]any)
	for _, path := range o.paths {
		if steps := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' }); spec != nil && len(steps) > 1 && steps[0] == "spec" && steps[1] != "kubelet" {
			spec[steps[1]] = KnownAfterApply
		}
	}
	if spec != nil && o.touches("spec.kubelet.kubeReserved") {
		spec["kubelet"] = map[string]any{"kubeReserved": KnownAfterApply}
	}
	return class
}

// labelKeys returns the keys of a pool's labels and requirements that have an open value, and false if a key may be open too.
func (o openValues) labelKeys(pool *unstructured.Unstructured) (keys []string, known bool) {
	requirements, _, _ := unstructured.NestedSlice(pool.Object, strings.Split(requirementsPath, ".")...)
	for _, path := range o.paths {
		if key, ok := strings.CutPrefix(path, labelsPath+"."); ok && !new(guesser).isOpen(key) {
			keys = append(keys, key)
			continue
		}
		one, before := openValues{paths: []string{path}}, len(keys)
		for i, requirement := range requirements {
			members, _ := requirement.(map[string]any)
			if key, ok := members["key"].(string); ok && strings.HasPrefix(path, fmt.Sprintf("%s[%d].values", requirementsPath, i)) {
				keys = append(keys, key)
			}
		}
		if len(keys) == before && (one.touches(labelsPath) || one.touches(requirementsPath)) {
			return nil, false
		}
	}
	return keys, !o.nameGuessed
}
