package drift_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

type entries = map[string]string

func merged(all ...entries) entries {
	out := entries{}
	for _, e := range all {
		maps.Copy(out, e)
	}
	return out
}

func poolOf(template v1.NodeClaimTemplate) *v1.NodePool {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "pool"}, Spec: v1.NodePoolSpec{Template: *template.DeepCopy()}}
	pool.Spec.Template.Spec.NodeClassRef = &v1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	return pool
}

// launch makes a claim by the steps of Karpenter's provisioner, whose own package would bring
// modules that nothing else needs, and then stores it as JSON.
func launch(pool *v1.NodePool) *v1.NodeClaim {
	claim := pool.Spec.Template.ToNodeClaim()
	claim.Annotations = merged(claim.Annotations, entries{poolHash: pool.Hash(), poolVersion: v1.NodePoolHashVersion, "karpenter.k8s.aws/tagged": "true"})
	claim.Labels = merged(claim.Labels, entries{v1.NodePoolLabelKey: pool.Name, "karpenter.k8s.aws/ec2nodeclass": "default"})
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	requirements.Add(scheduling.NewLabelRequirements(claim.Labels).Values()...)
	claim.Spec.Requirements = requirements.NodeSelectorRequirements()
	for key, r := range requirements {
		if r.Operator() == corev1.NodeSelectorOpIn {
			claim.Labels[key] = slices.Min(r.Values())
		}
	}
	claim.Labels = merged(entries{
		corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux", corev1.LabelTopologyZone: "a", corev1.LabelInstanceTypeStable: "m7i.large",
		v1.CapacityTypeLabelKey: "spot", "karpenter.k8s.aws/instance-cpu": "2", "topology.k8s.aws/zone-id": "az1", "set-by-provider": "x",
	}, claim.Labels)
	var stored v1.NodeClaim
	must(0, json.Unmarshal(must(json.Marshal(claim)), &stored))
	return &stored
}

// explained returns the verdict on a claim of the old pool, and the changes that truly drift it.
func explained(old, current *v1.NodePool, claim *v1.NodeClaim) (v drift.Verdict, truth []drift.Change) {
	truth = []drift.Change{}
	for _, c := range snapshot.Diff(snapshot.PoolObject(old), snapshot.PoolObject(current), snapshot.Options{}) {
		if c.Effect == provider.EffectDrift {
			truth = append(truth, drift.Change{Object: "NodePool/pool", Path: c.Path, From: c.From, To: c.To, Basis: drift.BasisReconstructed})
		}
	}
	return drift.Evaluate(drift.Input{NodePool: current, NodeClaims: []*v1.NodeClaim{claim}}).Verdicts[0], truth
}

// redraw sets one of a template's parts at random.
func redraw(t *rapid.T, template *v1.NodeClaimTemplate, part int) {
	keys := rapid.SampledFrom([]string{
		"a", "b", "c", "d", "example.com/e", "node-role.kubernetes.io/f", "karpenter.sh/do-not-disrupt",
		corev1.LabelOSStable, "beta.kubernetes.io/arch", v1.CapacityTypeLabelKey,
	})
	values := rapid.SampledFrom([]string{"1", "2", ""})
	texts := rapid.OneOf(rapid.Just[entries](nil), rapid.MapOfN(keys, values, 0, 6))
	taints := rapid.OneOf(rapid.Just[[]corev1.Taint](nil), rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) corev1.Taint {
		return corev1.Taint{Key: keys.Draw(t, "key"), Value: values.Draw(t, "value"), Effect: corev1.TaintEffectNoSchedule}
	}), 0, 2, func(taint corev1.Taint) string { return taint.Key }))
	switch spec := &template.Spec; part {
	case 0:
		template.Labels = texts.Draw(t, "labels")
	case 1:
		template.Annotations = texts.Draw(t, "annotations")
	case 2:
		spec.Taints = taints.Draw(t, "taints")
	case 3:
		spec.StartupTaints = taints.Draw(t, "startupTaints")
	case 4:
		spec.ExpireAfter = v1.MustParseNillableDuration(rapid.SampledFrom([]string{"720h", "1h", "60m", "0s", "Never"}).Draw(t, "expireAfter"))
	case 5:
		spec.TerminationGracePeriod = rapid.SampledFrom([]*metav1.Duration{nil, {}, {Duration: time.Hour}}).Draw(t, "grace")
	case 6:
		spec.Requirements = nil
		for _, key := range rapid.SliceOfNDistinct(keys, 0, 3, rapid.ID).Draw(t, "required") {
			spec.Requirements = append(spec.Requirements, requirement(key, "In", rapid.SliceOfN(values, 1, 2).Draw(t, "values")...))
		}
	}
}

func TestWhatIsProvedIsTheTrueOldTemplate(t *testing.T) {
	const parts = 7
	drifted, proved := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		var template v1.NodeClaimTemplate
		for part := range parts {
			redraw(t, &template, part)
		}
		old := poolOf(template)
		claim := launch(old)
		if slices.ContainsFunc(claim.Spec.Requirements, func(r v1.NodeSelectorRequirementWithMinValues) bool { return len(r.Values) == 0 }) {
			return // A label contradicts a requirement.
		}
		if claim.Spec.TerminationGracePeriod == nil && rapid.Bool().Draw(t, "the provider fills in a grace period") {
			claim.Spec.TerminationGracePeriod = &metav1.Duration{Duration: 24 * time.Hour}
		}
		for range 4 {
			redraw(t, &template, rapid.IntRange(0, parts-1).Draw(t, "part"))
			current := poolOf(template)
			v, truth := explained(old, current, claim)
			g.Expect(v.State == drift.Drifted).To(Equal(old.Hash() != current.Hash()))
			g.Expect(len(truth) > 0).To(Equal(old.Hash() != current.Hash()), "Diff agrees with Karpenter's hash")
			if v.State != drift.Drifted {
				continue
			}
			drifted++
			if v.Partial {
				g.Expect(v.Changes).NotTo(ContainElement(HaveField("Basis", drift.BasisReconstructed)))
			} else {
				proved++
				g.Expect(v.Changes).To(BeComparableTo(truth))
			}
		}
	})
	t.Logf("proved %d of %d", proved, drifted)
	NewWithT(t).Expect(proved).To(BeNumerically(">", drifted*98/100))
}

func thirtyLabels() v1.NodeClaimTemplate {
	var template v1.NodeClaimTemplate
	template.Labels, template.Annotations = entries{}, entries{"owner": "a"}
	for i := range 30 {
		template.Labels[fmt.Sprintf("label-%02d", i)] = "x"
	}
	template.Spec.Requirements = append(template.Spec.Requirements, requirement("tenant", "In", "a"), requirement(corev1.LabelOSStable, "In", "linux"))
	return template
}

func TestThirtyLabelsThatLostThree(t *testing.T) {
	edits := []func(*v1.NodeClaimTemplate){
		func(t *v1.NodeClaimTemplate) { t.Labels["label-10"] = "y" },
		func(t *v1.NodeClaimTemplate) { t.Labels["added"], t.Labels[corev1.LabelOSStable] = "y", "linux" },
		func(t *v1.NodeClaimTemplate) { t.Spec.Requirements = nil },
		func(t *v1.NodeClaimTemplate) { t.Annotations = nil },
	}
	for combination := range 1 << len(edits) {
		g, template := NewWithT(t), thirtyLabels()
		old := poolOf(template)
		for _, key := range []string{"label-03", "label-17", "label-29"} {
			delete(template.Labels, key)
		}
		for i, edit := range edits {
			if combination&(1<<i) != 0 {
				edit(&template)
			}
		}
		v, truth := explained(old, poolOf(template), launch(old))
		g.Expect(len(truth)).To(BeNumerically(">=", 3))
		g.Expect(v.Changes).To(BeComparableTo(truth), "edits %04b", combination)
	}
}

func unprovable() (old, current *v1.NodePool, claim *v1.NodeClaim) {
	old, current = poolOf(thirtyLabels()), poolOf(thirtyLabels())
	claim = launch(old)
	delete(claim.Annotations, "owner") // The hash needs it, and nothing else shows it.
	current.Spec.Template.Annotations = nil
	current.Spec.Template.Labels["label-10"] = "y"
	delete(current.Spec.Template.Labels, "label-11")
	return old, current, claim
}

func TestUnprovedListsOnlyWhatTheClaimShows(t *testing.T) {
	g := NewWithT(t)
	v, _ := explained(unprovable())
	g.Expect(v).To(And(HaveField("State", drift.Drifted), HaveField("Partial", true), HaveField("Message", ContainSubstring("there may be more"))))
	g.Expect(lines(v.Changes)).To(ConsistOf(`Observed spec.template.metadata.labels.label-10 "x" "y"`))
}

// BenchmarkSearchesThatFail is 200 pools, each with three claims whose old template cannot be rebuilt.
func BenchmarkSearchesThatFail(b *testing.B) {
	_, current, claim := unprovable()
	in := drift.Input{NodePool: current, NodeClaims: []*v1.NodeClaim{claim, claim, claim}}
	b.ReportAllocs()
	for b.Loop() {
		for range 200 {
			if !drift.Evaluate(in).Verdicts[0].Partial {
				b.Fatal("the template was rebuilt")
			}
		}
	}
}
