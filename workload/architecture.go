package workload

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// architectures are those of the nodes that would replace the pool's.
func (o *offer) architectures() sets.Set[string] {
	found, sole := sets.New[string](), o.soleArchitecture(o.ofPool)
	for _, n := range o.nodes {
		found.Insert(cmp.Or(sole, n.claim.Labels[corev1.LabelArchStable]))
	}
	return found.Delete("")
}

// soleArchitecture returns the one that requirements leave, by name or through the instances that they allow, or "".
func (o *offer) soleArchitecture(have scheduling.Requirements) string {
	if r := have.Get(corev1.LabelArchStable); r.Len() == 1 {
		return r.Any()
	}
	implies := o.rules.Catalog.Implies
	for _, key := range slices.Sorted(maps.Keys(implies)) {
		if have.Get(key).Operator() != corev1.NodeSelectorOpIn {
			continue
		}
		found := sets.New[string]()
		for _, value := range have[key].Values() {
			implied := scheduling.NewNodeSelectorRequirements(implies[key](value)...).Get(corev1.LabelArchStable)
			if implied.Len() != 1 {
				found = nil
				break
			}
			found.Insert(implied.Any())
		}
		if found.Len() == 1 {
			return found.UnsortedList()[0]
		}
	}
	return ""
}
