package workload

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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

// fitInstance returns why no instance can both meet the requirements and hold the requests, or nil
// and whether that rests on a type that the cluster does not run.
func (p *placer) fitInstance(o *offer, d *demand, have scheduling.Requirements) (*miss, doubts) {
	var needs []resourceNeed
	for _, name := range slices.Sorted(maps.Keys(d.requests)) {
		for _, need := range p.needsOf(o, name, d.requests[name]) {
			if r := have[need.Key]; r != nil && !r.HasIntersection(need) {
				return &miss{kind: tooSmall, offer: o, resource: name, amount: d.requests[name], have: r}, 0
			}
			needs = append(needs, resourceNeed{need, name})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(have)) {
		if key == corev1.LabelInstanceTypeStable || o.rules.Catalog.Implies[key] != nil {
			if m := p.fitValues(o, d, have, key, needs); m != nil {
				return m, 0
			}
		}
	}
	if m := o.fitLimits(d, have, needs); m != nil {
		return m, 0
	}
	for _, t := range p.instanceTypes() {
		if t.serves(o, d, have) {
			return nil, 0
		}
	}
	return nil, unseenInstance
}

// resourceNeed is a request, put as a requirement.
type resourceNeed struct {
	*scheduling.Requirement
	resource corev1.ResourceName
}

func (p *placer) needsOf(o *offer, name corev1.ResourceName, amount resource.Quantity) term {
	catalog := &o.rules.Catalog
	var label string
	var unit, units int64
	switch {
	case amount.Sign() <= 0:
		return nil
	case name == corev1.ResourceCPU:
		label, unit, units = catalog.CPULabel, 1000, amount.MilliValue()
	case name == corev1.ResourceMemory:
		label, unit, units = catalog.MemoryLabel, 1<<20, amount.Value()
	}
	if label == "" {
		t, _ := p.newTerm(catalog.Needs[name])
		return t
	}
	if catalog.Reserves == nil || !catalog.Reserves(o.NodeClass) {
		units-- // A pod may then take the whole instance.
	}
	return term{scheduling.NewRequirement(label, corev1.NodeSelectorOpGt, strconv.FormatInt(units/unit, 10))}
}

// fitValues looks at each value that is left for a label such as the instance type, and returns why
// the first fails if all do.
func (p *placer) fitValues(o *offer, d *demand, have scheduling.Requirements, key string, needs []resourceNeed) *miss {
	if have[key].Operator() != corev1.NodeSelectorOpIn {
		return nil
	}
	var first *miss
	for _, value := range slices.Sorted(slices.Values(have[key].Values())) {
		m := p.fitValue(o, d, have, key, value, needs)
		if m == nil {
			return nil
		}
		if first == nil {
			first = m
		}
	}
	first.offer, first.have, first.amount = o, have[key], d.requests[first.resource]
	return first
}

func (p *placer) fitValue(o *offer, d *demand, have scheduling.Requirements, key, value string, needs []resourceNeed) *miss {
	var implied []corev1.NodeSelectorRequirement
	if implies := o.rules.Catalog.Implies[key]; implies != nil {
		implied = implies(value)
	}
	if t := p.instanceTypes()[value]; t != nil && key == corev1.LabelInstanceTypeStable {
		if name := t.tooSmallFor(d.requests); name != "" {
			return &miss{kind: tooSmall, resource: name}
		}
		for _, label := range []string{corev1.LabelArchStable, o.rules.Catalog.CPULabel, o.rules.Catalog.MemoryLabel} {
			if seen, ok := t.labels[label]; ok {
				implied = append(implied, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{seen}})
			}
		}
	}
	facts, _ := p.newTerm(implied)
	for _, fact := range facts {
		if fact.Operator() == corev1.NodeSelectorOpDoesNotExist {
			continue // The name and a claim disagree, so neither proves anything.
		}
		if r := have[fact.Key]; r != nil {
			if !r.HasIntersection(fact) {
				return &miss{kind: noInstance, need: r}
			}
			fact = fact.Intersection(r)
		}
		for _, need := range needs {
			if need.Key == fact.Key && !need.HasIntersection(fact) {
				return &miss{kind: tooSmall, resource: need.resource}
			}
		}
	}
	return nil
}

// fitLimits follows Karpenter: the whole capacity of a new node must fit in what the limits leave.
func (o *offer) fitLimits(d *demand, have scheduling.Requirements, needs []resourceNeed) *miss {
	for _, name := range slices.Sorted(maps.Keys(o.remaining)) {
		left := o.remaining[name]
		everyNodeHas := name == resources.Node || name == corev1.ResourceCPU || name == corev1.ResourceMemory
		over := left.Cmp(d.requests[name]) < 0 || everyNodeHas && left.Sign() <= 0
		if label := o.rules.Catalog.CPULabel; !over && name == corev1.ResourceCPU && label != "" {
			cores := scheduling.NewRequirement(label, corev1.NodeSelectorOpLt, strconv.FormatInt(left.MilliValue()/1000+1, 10))
			over = !cores.HasIntersection(have.Get(label)) || slices.ContainsFunc(needs, func(need resourceNeed) bool {
				return need.Key == label && !cores.Intersection(have.Get(label)).HasIntersection(need.Requirement)
			})
		}
		if over {
			return &miss{kind: overLimit, offer: o, resource: name, amount: left}
		}
	}
	return nil
}

// serves reports whether the type shows that the cloud has an instance for a demand.
func (t *instanceType) serves(o *offer, d *demand, have scheduling.Requirements) bool {
	if len(t.allocatable) > 0 && !resources.Fits(d.requests, t.allocatable) {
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
	if key == corev1.LabelInstanceTypeStable || key == corev1.LabelArchStable {
		return true
	}
	return catalog.CPULabel != "" && key != o.classLabel && v1.GetLabelDomain(key) == v1.GetLabelDomain(catalog.CPULabel)
}
