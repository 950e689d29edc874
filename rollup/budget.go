package rollup

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// unlimited is what Karpenter's functions return when no budget applies.
const unlimited = math.MaxInt32

type budget struct {
	Budget
	// zero says that no node may be replaced now, however large the pool.
	zero             bool
	unlimitedAtTimes bool
	calendar         calendar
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
		if m.leaving || notReady(m.node) || kube.IsTrue(m.claim, "Rebooting") {
			b.InUseBy = append(b.InUseBy, m.name())
			if !m.leaving || r.drainIsStuck(m.claim) {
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

	calendar := newCalendar(pool.Spec.Disruption.Budgets, nodes)
	b.calendar = calendar
	if len(calendar.windows) > 0 {
		b.NextChange = calendar.next(r.Now, func(n int) bool { return n != allowed })
		b.unlimitedAtTimes = calendar.always == unlimited &&
			(allowed == unlimited || !calendar.next(r.Now, func(n int) bool { return n == unlimited }).IsZero())
	}
	return b
}

func notReady(node *corev1.Node) bool {
	return node != nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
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

func (r *rollout) nodeLimitBlocker() []Blocker {
	room, limited := r.roomUnderLimit()
	if !limited {
		return nil
	}
	replicas := *r.pool.Spec.Replicas
	// A claim counts towards the limit until it is gone.
	var stuck []string
	for i := range r.states {
		if m := &r.states[i]; r.drainIsStuck(m.claim) {
			stuck = append(stuck, m.name())
		}
	}
	b := Blocker{Kind: BlockerNodeLimit, Object: r.pool.Name, Message: fmt.Sprintf("limits.nodes is %d and replicas is %d", replicas+room, replicas)}
	switch {
	case room <= 0:
		b.Message += ", which leaves no room for a replacement"
		b.Remedy = "raise spec.limits.nodes above spec.replicas"
	case room <= int64(len(stuck)):
		b.Message += ", and stuck nodes take the room for a replacement: " + kube.SomeOf(stuck)
		b.Remedy = "remove those nodes, or raise spec.limits.nodes"
	default:
		return nil
	}
	return []Blocker{b}
}

// calendar is a pool's drift budgets over time. Karpenter can only say what holds at one moment.
type calendar struct {
	always  int
	windows []window
}

type window struct {
	schedule cron.Schedule
	length   time.Duration
	allowed  int
}

// newCalendar expects budgets that Karpenter has read without error.
func newCalendar(budgets []v1.Budget, nodes int) calendar {
	c := calendar{always: unlimited}
	for _, b := range budgets {
		if b.Reasons != nil && !slices.Contains(b.Reasons, v1.DisruptionReasonDrifted) {
			continue
		}
		allowed, _ := (&v1.Budget{Nodes: b.Nodes}).GetAllowedDisruptions(nil, nodes)
		if b.Schedule == nil {
			c.always = min(c.always, allowed)
		} else if schedule, err := cron.ParseStandard("TZ=UTC " + *b.Schedule); err == nil && b.Duration != nil {
			c.windows = append(c.windows, window{schedule, b.Duration.Duration, allowed})
		}
	}
	// A window that cannot lower the budget would only be stepped through for nothing.
	c.windows = slices.DeleteFunc(c.windows, func(w window) bool { return w.allowed >= c.always })
	return c
}

// at returns the budget at a moment, and when a window next opens or shuts, or zero if none does.
func (c calendar) at(moment time.Time) (allowed int, boundary time.Time) {
	allowed = c.always
	for _, w := range c.windows {
		opens := w.schedule.Next(moment.Add(-w.length))
		if opens.After(moment) {
			boundary = kube.Earliest(boundary, opens)
			continue
		}
		// Karpenter counts a schedule that never fires as open, as here.
		allowed = min(allowed, w.allowed)
		if !opens.IsZero() {
			boundary = kube.Earliest(boundary, opens.Add(w.length))
		}
	}
	return allowed, boundary
}

// shutBetween reports whether a schedule held the budget at zero at any time from one moment up to another.
func (c calendar) shutBetween(from, to time.Time) bool {
	for len(c.windows) > 0 && !from.IsZero() && from.Before(to) {
		allowed, boundary := c.at(from)
		if allowed == 0 {
			return true
		}
		from = boundary
	}
	return false
}

// next returns the first moment after now at which the budget satisfies wanted, or zero if there is
// none within a year. The steps suffice for a week of windows that open every minute.
func (c calendar) next(now time.Time, wanted func(allowed int) bool) time.Time {
	const steps = 12000
	at := now
	for range steps {
		allowed, boundary := c.at(at)
		if at.After(now) && wanted(allowed) {
			return at
		}
		if at = boundary; at.IsZero() || at.After(now.AddDate(1, 0, 1)) {
			break
		}
	}
	return time.Time{}
}
