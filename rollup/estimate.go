package rollup

import (
	"cmp"
	"slices"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/history"
	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/interruption"
)

// Estimate is when a rollout will end if it keeps the pace that was measured. Karpenter starts one
// drifted node at a time, from one queue for all pools, so a larger budget promises no more speed.
type Estimate struct {
	Finish time.Time `json:"finish"`
	// SecondsPerNode is the time from one node to the next while the budget is open.
	SecondsPerNode int `json:"secondsPerNode"`
}

// measurement is the pace of one rollout.
type measurement struct {
	// deletions are the times at which its drifted claims were deleted, oldest first.
	deletions []time.Time
	perNode   time.Duration
	// wave is how many nodes went side by side, as far as the budget was the limit.
	wave int
	// cycle is how long one node uses the budget: its replacement's launch, and then its drain.
	cycle, drain time.Duration
	ongoing      bool
}

// pause is longer than Karpenter leaves a node that it could start.
const pause = 2 * time.Minute

// estimate returns nil for a pool that is not rolling towards an end.
func (r *rollout) estimate(row *NodePool) *Estimate {
	if row.Counts.Drifted == 0 || row.Phase == Looping || row.Phase == Unknown || !row.Ready || len(row.UnreadyReplacements) > 0 {
		return nil
	}
	waiting := row.Counts.Drifted - row.Counts.Replacing
	p, finish := r.project(waiting, row.Blockers)
	if finish.IsZero() {
		return nil
	}
	undeleted, moved := row.Counts.Drifted, row.DriftingSince
	for _, m := range r.states {
		switch chosen := kube.TrueCondition(m.claim, v1.ConditionTypeDisruptionReason); {
		case !kube.IsTrue(m.claim, v1.ConditionTypeDrifted):
		case m.claim.DeletionTimestamp != nil:
			undeleted--
			finish = kube.Latest(finish, m.claim.DeletionTimestamp.Add(p.drain))
		case !r.abandonedSince(&m).IsZero():
			return nil
		case chosen != nil:
			finish = kube.Latest(finish, chosen.LastTransitionTime.Add(p.cycle))
		}
	}
	if undeleted > 0 {
		finish = kube.Latest(finish, r.Now.Add(p.drain))
	}
	if p.ongoing {
		moved = p.deletions[len(p.deletions)-1]
	}
	// With nothing in its way it should have moved, so it waits for something that we cannot time, such as another pool.
	idle := pause + p.cycle + time.Duration(p.wave)*p.perNode
	if row.Counts.Replacing == 0 && len(row.Blockers) == 0 && !moved.IsZero() && r.Now.Sub(moved) > idle && !r.budget.calendar.shutBetween(r.Now.Add(-idle), r.Now) {
		return nil
	}
	if p.ongoing && waiting > 0 {
		// Counting on from the middle of a wave would stretch that wave, so the best start within the last one is taken.
		var last time.Time
		for since, deleted := range slices.Backward(p.deletions[len(p.deletions)-p.wave:]) {
			last = kube.Earliest(last, r.after(p, deleted, undeleted+p.wave-1-since))
		}
		finish = kube.Latest(finish, last.Add(p.drain))
	}
	return r.newEstimate(p, finish)
}

// estimateFromStart is for a rollout that would begin now.
func (r *rollout) estimateFromStart(nodes int, blockers []BlockerGroup) *Estimate {
	if nodes == 0 {
		return nil
	}
	p, finish := r.project(nodes, blockers)
	if finish.IsZero() {
		return nil
	}
	return r.newEstimate(p, finish)
}

func (r *rollout) newEstimate(p measurement, finish time.Time) *Estimate {
	perNode := p.under(max(r.allowedAt(r.after(p, r.Now, 0)), 1))
	return &Estimate{Finish: finish.UTC().Round(time.Second), SecondsPerNode: max(int(perNode.Round(time.Second).Seconds()), 1)}
}

// project returns the earliest end for nodes that have not been started, or zero if none can be told.
func (r *rollout) project(waiting int, blockers []BlockerGroup) (p measurement, finish time.Time) {
	free := r.Now
	for _, b := range blockers {
		if !b.Passing && b.Until.IsZero() {
			return p, time.Time{}
		}
		free = kube.Latest(free, b.Until)
	}
	p, measured := r.measurement()
	if !measured {
		return p, time.Time{}
	}
	if waiting == 0 {
		return p, free
	}
	lastStart, unblocked := r.after(p, r.Now, max(waiting-p.wave, 0)), r.after(p, free, 0)
	if lastStart.IsZero() || unblocked.IsZero() {
		return p, time.Time{}
	}
	return p, kube.Latest(lastStart, unblocked).Add(p.cycle)
}

// under is the time for each node when the budget allows so many at once.
func (p measurement) under(allowed int) time.Duration {
	return max(p.perNode, p.cycle/time.Duration(allowed), time.Millisecond)
}

func (r *rollout) allowedAt(at time.Time) int {
	allowed, _ := r.budget.calendar.at(at)
	return min(allowed, cmp.Or(r.budget.RoomUnderLimit, unlimited))
}

// after returns the moment, with the budget open, by which so many nodes have had their turn. It is
// zero if the schedules do not get there.
func (r *rollout) after(p measurement, at time.Time, nodes int) time.Time {
	const steps = 5000
	left := float64(nodes)
	for range steps {
		_, boundary := r.budget.calendar.at(at)
		if allowed := r.allowedAt(at); allowed > 0 {
			perNode := float64(p.under(allowed))
			if end := at.Add(time.Duration(left * perNode)); boundary.IsZero() || end.Before(boundary) {
				return end
			}
			left -= float64(boundary.Sub(at)) / perNode
		}
		if at = boundary; at.IsZero() {
			break
		}
	}
	return time.Time{}
}

// measurement is that of the pool's newest rollout that can be measured.
func (r *rollout) measurement() (measurement, bool) {
	past := r.past()
	for _, rollout := range past.Rollouts {
		if rollout.NodePool == r.pool.Name {
			if p, ok := r.measure(rollout, slices.Concat(past.Terminations, past.Leaving)); ok {
				return p, true
			}
		}
	}
	return measurement{}, false
}

func (r *rollout) measure(rollout history.Rollout, terminations []history.Termination) (measurement, bool) {
	p := measurement{wave: 1, ongoing: rollout.Ended.IsZero()}
	var drains, launches []time.Duration
	budget := 1
	for _, t := range terminations {
		if t.NodePool == rollout.NodePool && t.Cause == interruption.Drifted && !t.Time.Before(rollout.Started) && (p.ongoing || !t.Time.After(rollout.Ended)) {
			p.deletions, budget = append(p.deletions, t.Time), max(budget, r.allowedAt(t.Time))
			if !t.Gone.IsZero() {
				drains = append(drains, t.Gone.Sub(t.Time))
			}
		}
	}
	// One node says nothing of how many Karpenter gets going at once.
	if len(drains) == 0 || len(p.deletions) == 1 && budget > 1 {
		return p, false
	}
	slices.SortFunc(p.deletions, time.Time.Compare)
	for _, m := range r.states {
		if c := kube.TrueCondition(m.claim, v1.ConditionTypeInitialized); c != nil && !m.claim.CreationTimestamp.Time.Before(rollout.Started.Add(-pause)) {
			launches = append(launches, c.LastTransitionTime.Sub(m.claim.CreationTimestamp.Time))
		}
	}
	p.drain = typical(drains)
	p.cycle = typical(launches) + p.drain

	// From one node to the one that takes its place in the budget is a whole turn, however they bunch.
	if len(p.deletions) > budget {
		p.wave = budget
	}
	var turns []time.Duration
	for i, deleted := range p.deletions[p.wave:] {
		if !r.budget.calendar.shutBetween(p.deletions[i], deleted) {
			turns = append(turns, deleted.Sub(p.deletions[i]))
		}
	}
	p.perNode = typical(turns) / time.Duration(p.wave)
	if p.ongoing && len(p.deletions) > budget && len(turns) > 0 {
		p.cycle = min(p.cycle, typical(turns)) // Not every node needs a replacement.
	}
	return p, p.perNode+p.cycle > 0
}

// typical is the mean, without the long waits for a blocker that has since been lifted.
func typical(durations []time.Duration) time.Duration {
	if len(durations) == 0 {
		return 0
	}
	slices.Sort(durations)
	limit := 3*durations[(len(durations)-1)/2] + pause
	var sum, n time.Duration
	for _, d := range durations {
		if d <= limit {
			sum, n = sum+d, n+1
		}
	}
	return sum / max(n, 1)
}
