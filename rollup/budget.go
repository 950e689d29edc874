package rollup

import (
	"cmp"
	"fmt"
	"math"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// unlimited is what Karpenter's functions return when no budget applies.
const unlimited = math.MaxInt32

type budget struct {
	Budget
	// zero says that no node may be replaced now, however large the pool.
	zero bool
	// calendar is that of drift. Both calendars are empty if Karpenter cannot read the budgets.
	calendar, consolidation calendar
	// held names the nodes that use the budget without being on their way out.
	held []string
}

func (b budget) forWaiting(waiting int) Budget {
	if pace := cmp.Or(b.RoomUnderLimit, b.Allowed); pace > 0 {
		b.Waves = (waiting + pace - 1) / pace
	}
	return b.Budget
}

func (r *rollout) computeBudget() budget {
	var b budget
	nodes := 0
	for i := range r.states {
		m := &r.states[i]
		if !m.initialized || kube.IsTrue(m.claim, v1.ConditionTypeInstanceTerminating) {
			continue
		}
		nodes++
		if m.leaving || m.rebooting || m.node != nil && !kube.NodeReady(m.node) {
			b.InUseBy = append(b.InUseBy, m.name())
			if !m.leaving || r.drainIsHeld(m) {
				b.held = append(b.held, m.name())
			}
		}
	}
	b.InUse = len(b.InUseBy)

	pool := &v1.NodePool{Spec: v1.NodePoolSpec{Disruption: r.pool.Spec.Disruption}}
	if pool.Spec.Disruption.Budgets == nil {
		pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "10%"}} // The CRD's default.
	}
	// A percentage of no nodes is zero, which does not make the pool paused.
	nodes = max(nodes, 1)
	allowed, err := pool.GetAllowedDisruptionsByReason(r.clock, nodes, v1.DisruptionReasonDrifted)
	if err != nil {
		r.warn("InvalidBudget", "NodePool/"+r.pool.Name, "Karpenter cannot read one of its budgets, and so disrupts nothing: correct the schedule or the number of nodes")
		b.zero = true
		return b
	}
	b.Allowed, b.zero = allowed, allowed == 0
	if allowed == unlimited {
		b.Allowed, b.Unlimited = len(r.states), true
	}
	if room, limited := r.roomUnderLimit(); limited && room > 0 && room < int64(b.Allowed) {
		b.RoomUnderLimit = int(room)
	}

	b.calendar = newCalendar(pool.Spec.Disruption.Budgets, v1.DisruptionReasonDrifted, nodes)
	b.consolidation = newCalendar(pool.Spec.Disruption.Budgets, v1.DisruptionReasonUnderutilized, nodes)
	b.NextChange = b.calendar.next(r.Now, func(n int) bool { return n != allowed })
	return b
}

// budgetBlocker is empty for claims that merely wait their turn behind healthy replacements.
func (r *rollout) budgetBlocker() []Blocker {
	b := r.budget
	blocker := Blocker{Kind: BlockerBudget, Object: r.pool.Name}
	switch {
	case b.zero && !b.NextChange.IsZero():
		blocker.Until = b.NextChange
		blocker.Message = "the budget for drift is zero until " + b.NextChange.Format(time.RFC3339)
		blocker.Remedy = "wait for the schedule, or raise spec.disruption.budgets"
	case b.zero:
		blocker.Message, blocker.Remedy = "the budget for drift is zero", "raise spec.disruption.budgets"
	case !b.Unlimited && len(b.held) >= b.Allowed:
		blocker.Message = fmt.Sprintf("the budget of %d is used up by NotReady or stuck nodes: %s", b.Allowed, kube.SomeOf(b.held))
		blocker.Remedy = "repair or remove those nodes, or raise spec.disruption.budgets"
	default:
		return nil
	}
	return []Blocker{blocker}
}

// roomUnderLimit is how many replacements a static pool can have beside its replicas.
func (r *rollout) roomUnderLimit() (room int64, limited bool) {
	limit, limited := r.pool.Spec.Limits["nodes"]
	if r.pool.Spec.Replicas == nil || !limited {
		return 0, false
	}
	return limit.Value() - *r.pool.Spec.Replicas, true
}

const nodeLimitRemedy = "raise spec.limits.nodes above spec.replicas, or on Karpenter 1.15 switch on the feature gate TerminateFirstDrift"

func (r *rollout) nodeLimitBlocker() []Blocker {
	room, limited := r.roomUnderLimit()
	if !limited {
		return nil
	}
	replicas := *r.pool.Spec.Replicas
	// A claim counts towards the limit until it is gone.
	var stuck []string
	for i := range r.states {
		if m := &r.states[i]; r.drainIsHeld(m) {
			stuck = append(stuck, m.name())
		}
	}
	b := Blocker{Kind: BlockerNodeLimit, Object: r.pool.Name, Message: fmt.Sprintf("limits.nodes is %d and replicas is %d", replicas+room, replicas)}
	switch {
	case room <= 0 && r.Now.Sub(r.lastReplaced()[r.pool.Name]) <= eventTrust:
		return nil // No object shows the feature gate, but only with it does such a pool move.
	case room <= 0:
		b.Message += ", which leaves no room for a replacement"
		b.Remedy = nodeLimitRemedy
	case room <= int64(len(stuck)):
		b.Message += ", and stuck nodes take the room for a replacement: " + kube.SomeOf(stuck)
		b.Remedy = "remove those nodes, or raise spec.limits.nodes"
	default:
		return nil
	}
	return []Blocker{b}
}
