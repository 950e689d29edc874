package rollup

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/interruption"
)

// rollout is one pool's claims as Karpenter's disruption controller sees them.
type rollout struct {
	*evaluation
	name   string
	pool   *v1.NodePool // nil if it is not in the input
	states []claimState
	budget budget
	// poolBlockers hold every claim that is not already leaving.
	poolBlockers   []Blocker
	overriddenPDBs map[string]bool
}

type claimState struct {
	claim *v1.NodeClaim
	node  *corev1.Node
	// nodeWithSameName is set instead of node when another instance has taken the node's name.
	nodeWithSameName *corev1.Node
	events           []*corev1.Event
	// leaving says that Karpenter has chosen it for disruption or is deleting it.
	leaving     bool
	initialized bool
	// rebooting says that Karpenter is repairing it in place, during which it is not initialized.
	rebooting bool
}

// name prefers the node's name, which is what people look for.
func (m *claimState) name() string { return cmp.Or(m.claim.Status.NodeName, m.claim.Name) }

// newRollout takes the pool apart from its name so that a plan can pass the proposed one.
func (c *evaluation) newRollout(name string, pool *v1.NodePool) *rollout {
	r := &rollout{evaluation: c, name: name, pool: pool, states: make([]claimState, len(c.claims[name])), overriddenPDBs: map[string]bool{}}
	for i, claim := range c.claims[name] {
		m := claimState{claim: claim, node: c.nodes[claim.Status.NodeName]}
		if m.node != nil && !interruption.SameInstance(claim, m.node) {
			m.node, m.nodeWithSameName = nil, m.node
		}
		m.events = c.events.about(claim)
		m.rebooting = isLive(claim) && kube.IsTrue(claim, "Rebooting")
		m.leaving = !m.rebooting && (!isLive(claim) || kube.IsTrue(claim, v1.ConditionTypeDisruptionReason) ||
			kube.IsTrue(claim, v1.ConditionTypeInstanceTerminating) || kube.HasTaint(m.node, v1.DisruptedTaintKey))
		switch {
		case m.rebooting:
			m.initialized = true
		case c.nodes != nil:
			m.initialized = m.node != nil && m.node.Labels[v1.NodeInitializedLabelKey] == "true"
		default:
			m.initialized = kube.IsTrue(claim, v1.ConditionTypeInitialized)
		}
		r.states[i] = m
	}
	if pool != nil {
		r.budget = r.computeBudget()
		r.poolBlockers = slices.Concat(r.budgetBlocker(), r.nodeLimitBlocker())
	}
	return r
}
