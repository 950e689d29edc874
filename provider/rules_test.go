package provider_test

import (
	"testing"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
)

func TestAnImportersRulesComeFirst(t *testing.T) {
	g := NewWithT(t)
	own := &provider.Rules{NodeClass: provider.AWS().NodeClass, ProviderIDScheme: "aws"}
	for _, set := range []provider.Set{{own}, provider.Set{own}.WithBuiltin()} {
		g.Expect(set.For(own.NodeClass)).To(BeIdenticalTo(own))
		g.Expect(set.ForProviderID("aws:///us-west-2a/i-1")).To(BeIdenticalTo(own))
		g.Expect(set.ForProviderID("gce://project/zone/name").NodeClass.Kind).To(Equal("GCENodeClass"))
		g.Expect(set.ForProviderID("").NodeClass).To(BeZero())
	}
}

func TestEveryBuiltinTableIsFoundAndAddedOnce(t *testing.T) {
	g, all := NewWithT(t), provider.Set(nil).WithBuiltin()
	g.Expect(all.WithBuiltin()).To(HaveLen(len(all)))
	for _, rules := range all {
		g.Expect(provider.Set(nil).For(rules.NodeClass)).To(And(HaveField("LabelDomains", rules.LabelDomains), Not(BeIdenticalTo(rules))))
		if rules.ProviderIDScheme != "" {
			g.Expect(provider.Set(nil).ForProviderID(rules.ProviderIDScheme + "://x").NodeClass).To(Equal(rules.NodeClass))
		}
	}
}

func TestHashKey(t *testing.T) {
	g := NewWithT(t)
	unknown := provider.Set(nil).For(schema.GroupKind{Group: "example.com", Kind: "MetalClass"})
	annotations := map[string]string{v1.NodePoolHashAnnotationKey: "1", v1.NodePoolHashVersionAnnotationKey: "v3", "config-hash": "2"}
	g.Expect(unknown.HashKey(annotations)).To(BeEmpty(), "a hash without a version is someone else's")

	annotations["metal.io/class-hash"], annotations["metal.io/class-hash-version"] = "3", "v1"
	g.Expect(unknown.HashKey(annotations)).To(Equal("metal.io/class-hash"))
	g.Expect(provider.AWS().HashKey(annotations)).To(BeEmpty())

	annotations["example.com/metalclass-hash"] = "4"
	g.Expect(unknown.HashKey(annotations)).To(Equal("example.com/metalclass-hash"), "the conventional key wins")
}

func TestEffectsByHashVersion(t *testing.T) {
	g := NewWithT(t)
	azure := provider.Azure()
	g.Expect(azure.SpecAt("v2").Member("tags").Effect).To(Equal(provider.EffectDrift))
	g.Expect(azure.SpecAt("v3").Member("tags").Effect).To(Equal(provider.EffectNone))
	g.Expect(azure.SpecAt("v1").Member("kubelet").Member("podPidsLimit").Effect).To(Equal(provider.EffectNone))
	g.Expect(azure.SpecAt("v99").Member("tags").Effect).To(Equal(provider.EffectUnknown))
	g.Expect(azure.SpecAt("v3").Member("kubelet").Member("future").Effect).To(Equal(provider.EffectUnknown))
	g.Expect(azure.Spec).To(Equal(provider.Azure().Spec), "the table is not modified")
}

func TestPinnedImages(t *testing.T) {
	aws := provider.AWS()
	for terms, want := range map[string]struct {
		pinned, byID bool
		unpinned     string
	}{
		`[{"id": "ami-1"}]`:                  {pinned: true, byID: true},
		`[{"alias": "al2023@v1"}]`:           {pinned: true},
		`[{"alias": "al2023@latest"}]`:       {unpinned: "al2023@latest"},
		`[{"id": "ami-1"}, {"name": "my*"}]`: {},
		`[]`:                                 {},
	} {
		g, spec := NewWithT(t), parse(`{"amiSelectorTerms": `+terms+`}`)
		g.Expect(aws.Checks[0].Pinned(spec)).To(Equal(want.pinned), terms)
		g.Expect(aws.Checks[0].ByID(spec)).To(Equal(want.byID), terms)
		g.Expect(aws.UnpinnedImage(spec)).To(Equal(want.unpinned), terms)
	}
}

func TestObservation(t *testing.T) {
	g := NewWithT(t)
	pool := func(conditions ...status.Condition) provider.Observation {
		p := &v1.NodePool{Status: v1.NodePoolStatus{Conditions: conditions}}
		p.Generation = 2
		return provider.PoolObservation(p)
	}
	ready := status.Condition{Type: "Ready", ObservedGeneration: 2}
	g.Expect(pool()).To(Equal(provider.Pending))
	g.Expect(pool(ready, status.Condition{Type: "ValidationSucceeded", ObservedGeneration: 1})).To(Equal(provider.Pending))
	g.Expect(pool(ready, status.Condition{Type: "Drifted", ObservedGeneration: 1})).To(Equal(provider.Observed))
	g.Expect(pool(status.Condition{Type: "Ready"})).To(Equal(provider.Unstamped))

	for condition, want := range map[string]provider.Observation{
		`"status": "True", "observedGeneration": 2`:    provider.Observed,
		`"status": "False", "observedGeneration": 2`:   provider.Observed,
		`"status": "Unknown", "observedGeneration": 2`: provider.Pending,
		`"status": "True", "observedGeneration": 1`:    provider.Pending,
		`"status": "True"`:                             provider.Unstamped,
	} {
		class := parse(`{"metadata": {"generation": 2}, "status": {"conditions": [{"type": "Ready", ` + condition + `}]}}`)
		g.Expect(provider.ClassObservation(&unstructured.Unstructured{Object: class})).To(Equal(want), condition)
	}
}
