package workload

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// bound is a pod's request or a pool's limit, put as a requirement on the instance.
type bound struct {
	*scheduling.Requirement
	kind     missKind
	resource corev1.ResourceName
}

// beyond returns the first bound that leaves a label no value, or nil.
func beyond(r *scheduling.Requirement, bounds []bound) *miss {
	for _, b := range bounds {
		if b.Key != r.Key {
			continue
		}
		if !r.HasIntersection(b.Requirement) {
			return &miss{kind: b.kind, resource: b.resource}
		}
		r = r.Intersection(b.Requirement)
	}
	return nil
}

// fitInstance returns why no instance can both meet the requirements and hold the requests, or nil
// and whether that rests on a type that the cluster does not run.
func (p *placer) fitInstance(o *offer, d *demand, have scheduling.Requirements) (*miss, doubts) {
	if m := p.missInstance(o, d, have); m != nil {
		m.offer, m.amount = o, d.requests[m.resource]
		return m, 0
	}
	requests := resources.Merge(d.requests, o.daemons)
	for _, t := range p.instanceTypes() {
		if t.serves(o, requests, have) {
			return nil, 0
		}
	}
	return nil, unseenInstance
}

func (p *placer) missInstance(o *offer, d *demand, have scheduling.Requirements) *miss {
	bounds := p.boundsOf(o, d)
	for _, b := range bounds {
		if m := beyond(have.Get(b.Key), bounds); m != nil {
			m.have = have.Get(b.Key)
			return m
		}
	}
	for _, key := range slices.Sorted(maps.Keys(have)) {
		if key == corev1.LabelInstanceTypeStable || o.rules.Catalog.Implies[key] != nil {
			if m := p.missValues(o, d, have, key, bounds); m != nil {
				return m
			}
		}
	}
	if names := typeNames(o, have); names != nil {
		if m := p.missValues(o, d, narrowed(have, term{names}), names.Key, bounds); m != nil {
			m.have = names
			return m
		}
	}
	if m := p.missShapes(o, have, bounds); m != nil {
		return m
	}
	for _, name := range slices.Sorted(maps.Keys(o.remaining)) {
		left := o.remaining[name]
		everyNodeHas := name == resources.Node || name == corev1.ResourceCPU || name == corev1.ResourceMemory
		if left.Cmp(d.requests[name]) < 0 || everyNodeHas && left.Sign() <= 0 {
			return &miss{kind: overLimit, resource: name}
		}
	}
	return nil
}

// typeNames spells out the instance types of a pool that lists their families and sizes, or returns nil.
func typeNames(o *offer, have scheduling.Requirements) *scheduling.Requirement {
	families, sizes := have[o.rules.Catalog.NamedBy[0]], have[o.rules.Catalog.NamedBy[1]]
	if families == nil || sizes == nil || families.Operator() != corev1.NodeSelectorOpIn || sizes.Operator() != corev1.NodeSelectorOpIn {
		return nil
	}
	var names []string
	for _, family := range families.Values() {
		for _, size := range sizes.Values() {
			names = append(names, family+"."+size)
		}
	}
	return scheduling.NewRequirement(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, names...)
}

func (p *placer) boundsOf(o *offer, d *demand) (bounds []bound) {
	for _, name := range slices.Sorted(maps.Keys(d.requests)) {
		for _, need := range p.needsOf(o, name, d.requests[name]) {
			bounds = append(bounds, bound{need, tooSmall, name})
		}
	}
	// As in Karpenter, the whole capacity of a new node must fit in what the limits leave.
	if left, limited := o.remaining[corev1.ResourceCPU]; limited && o.rules.Catalog.CPULabel != "" {
		cores := scheduling.NewRequirement(o.rules.Catalog.CPULabel, corev1.NodeSelectorOpLt, strconv.FormatInt(left.MilliValue()/1000+1, 10))
		bounds = append(bounds, bound{cores, overLimit, corev1.ResourceCPU})
	}
	return bounds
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

// missValues looks at each value that is left for a label such as the instance type, and returns the
// nearest miss if all fail.
func (p *placer) missValues(o *offer, d *demand, have scheduling.Requirements, key string, bounds []bound) *miss {
	if have[key].Operator() != corev1.NodeSelectorOpIn {
		return nil
	}
	var closest *miss
	for _, value := range slices.Sorted(slices.Values(have[key].Values())) {
		m := p.missValue(o, d, have, key, value, bounds)
		if m == nil {
			return nil
		}
		if closest == nil || m.closerThan(closest) {
			closest = m
		}
	}
	closest.have = have[key]
	return closest
}

func (p *placer) missValue(o *offer, d *demand, have scheduling.Requirements, key, value string, bounds []bound) *miss {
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
	return missFacts(facts, have, bounds)
}

// missShapes returns the nearest miss if no shape of instance is left, with the requirements that rule some out.
func (p *placer) missShapes(o *offer, have scheduling.Requirements, bounds []bound) (closest *miss) {
	var narrowing term
	for _, shape := range o.rules.Catalog.Shapes {
		facts, _ := p.newTerm(shape)
		m := missFacts(facts, have, bounds)
		if m == nil {
			return nil
		}
		if m.need != nil && !slices.Contains(narrowing, m.need) {
			narrowing = append(narrowing, m.need)
		}
		if closest == nil || m.closerThan(closest) {
			closest = m
		}
	}
	if closest != nil {
		closest.narrowing = narrowing
	}
	return closest
}

// missFacts returns why an instance of which these facts hold will not do, or nil.
func missFacts(facts term, have scheduling.Requirements, bounds []bound) (first *miss) {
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
		if m := beyond(fact, bounds); m != nil && (first == nil || first.closerThan(m)) {
			first = m
		}
	}
	return first
}
