package workload

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// node is a node that exists, or is on its way.
type node struct {
	object     *corev1.Node
	claim      *v1.NodeClaim
	fate       Fate
	name, pool string
	// free is nil until it is first needed.
	free corev1.ResourceList
}

func newNode(n Node) node {
	out := node{object: n.Node, claim: n.NodeClaim, fate: n.Fate}
	if n.NodeClaim != nil {
		out.name, out.pool = n.NodeClaim.Status.NodeName, n.NodeClaim.Labels[v1.NodePoolLabelKey]
	}
	if n.Node != nil {
		out.name = n.Node.Name
	}
	return out
}

func (n *node) inQuestion() bool { return n.fate == Replaced || n.fate == Deleted }

// described returns the node as it is, or as its claim says that it will be once it has initialized.
func (n *node) described() (labels map[string]string, taints []corev1.Taint, allocatable corev1.ResourceList) {
	if o := n.object; o != nil && (n.claim == nil || o.Labels[v1.NodeInitializedLabelKey] == "true") {
		return o.Labels, o.Spec.Taints, o.Status.Allocatable
	}
	return n.claim.Labels, n.claim.Spec.Taints, n.claim.Status.Allocatable
}

// accepts leaves out room, and the taints of a node that is not ready, which may pass.
func (n *node) accepts(d *demand) bool {
	labels, taints, _ := n.described()
	for i := range taints {
		if t := &taints[i]; !isPreference(*t) && !tolerates(d.pod, t) && !scheduling.IsKnownEphemeralTaint(t) {
			return false
		}
	}
	fails := func(r *scheduling.Requirement) bool {
		value, has := labels[r.Key]
		if r.Key == metav1.ObjectNameField || !has && r.Key == corev1.LabelHostname {
			value, has = n.name, true
		}
		if has {
			return !r.Has(value)
		}
		return r.Operator() != corev1.NodeSelectorOpNotIn && r.Operator() != corev1.NodeSelectorOpDoesNotExist
	}
	for _, c := range d.clauses {
		if !slices.ContainsFunc(c, func(t term) bool { return !slices.ContainsFunc(t, fails) }) {
			return false
		}
	}
	return true
}

// plenty stands for room without a known end.
const plenty = math.MaxInt32

// holds returns how many more pods with these requests fit on a node.
func (p *placer) holds(n *node, requests corev1.ResourceList) int64 {
	_, _, allocatable := n.described()
	if len(allocatable) == 0 {
		return plenty
	}
	if n.free == nil {
		n.free = maps.Clone(allocatable)
		for pod := range p.Pods.On(n.name) {
			// A pod that is terminating is about to make room.
			if podutil.IsActive(pod) {
				n.free = resources.Subtract(n.free, resources.RequestsForSpec(&pod.Spec))
				n.free = resources.Subtract(n.free, corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)})
			}
		}
	}
	count := int64(plenty)
	if slots, limited := n.free[corev1.ResourcePods]; limited {
		count = slots.Value()
	}
	for name, amount := range requests {
		if free := n.free[name]; amount.MilliValue() > 0 {
			count = min(count, free.MilliValue()/amount.MilliValue())
		}
	}
	return max(count, 0)
}

// room is what the nodes that stay have for one demand. It is counted only as far as was needed.
type room struct {
	pods int64
	// nodes have room, and next is the position of the first that has not been looked at.
	nodes []*node
	next  int
}

// roomFor counts until enough is satisfied or no node is left.
func (p *placer) roomFor(d *demand, enough func(*room) bool) *room {
	if d.room == nil {
		d.room = &room{}
	}
	r := d.room
	for ; r.next < len(p.staying) && !enough(r); r.next++ {
		if n := p.staying[r.next]; n.accepts(d) {
			if pods := p.holds(n, d.requests); pods > 0 {
				r.pods, r.nodes = r.pods+pods, append(r.nodes, n)
			}
		}
	}
	return r
}
