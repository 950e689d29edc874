package workload

import (
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// instanceType is what the cluster's claims show of one type: all that we have of the cloud's catalogue.
type instanceType struct {
	// labels are those of the first claim by name.
	labels map[string]string
	claim  string
	// capacity and allocatable are the most that any of its nodes has.
	capacity, allocatable corev1.ResourceList
}

func instanceTypesOf(nodes []*node) map[string]*instanceType {
	types := map[string]*instanceType{}
	for _, n := range nodes {
		claim := n.claim
		if claim == nil || claim.Status.NodeName == "" {
			continue
		}
		name := claim.Labels[corev1.LabelInstanceTypeStable]
		t := types[name]
		if t == nil {
			t = &instanceType{capacity: corev1.ResourceList{}, allocatable: corev1.ResourceList{}}
			types[name] = t
		}
		if t.claim == "" || claim.Name < t.claim {
			t.claim, t.labels = claim.Name, claim.Labels
		}
		_, _, allocatable := n.described()
		keepMost(t.allocatable, allocatable)
		keepMost(t.capacity, claim.Status.Capacity)
	}
	for _, t := range types {
		// A claim's memory is Karpenter's estimate, which a node may exceed.
		if len(t.capacity) > 0 {
			keepMost(t.capacity, t.allocatable)
		}
	}
	return types
}

func keepMost(most, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		if amount.Cmp(most[name]) > 0 {
			most[name] = amount
		}
	}
}

// tooSmallFor returns a resource of which the type has less than is requested. Only these two are
// the same in every pool.
func (t *instanceType) tooSmallFor(requests corev1.ResourceList) corev1.ResourceName {
	for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if capacity, known := t.capacity[name]; known && capacity.Cmp(requests[name]) < 0 {
			return name
		}
	}
	return ""
}

// serves reports whether the type shows that the cloud has an instance for some requests.
func (t *instanceType) serves(o *offer, requests corev1.ResourceList, have scheduling.Requirements) bool {
	if len(t.allocatable) > 0 && !resources.Fits(requests, t.allocatable) {
		return false
	}
	for key, r := range have {
		if value, ok := t.labels[key]; ok && !r.Has(value) && describesType(o, key) {
			return false
		}
	}
	return true
}

// describesType is false for labels that differ between nodes of one type, such as the zone.
func describesType(o *offer, key string) bool {
	catalog := &o.rules.Catalog
	if key == corev1.LabelInstanceTypeStable || key == corev1.LabelArchStable || key == corev1.LabelTopologyRegion {
		return true
	}
	return catalog.CPULabel != "" && key != o.classLabel && v1.GetLabelDomain(key) == v1.GetLabelDomain(catalog.CPULabel)
}
