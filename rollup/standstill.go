package rollup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
)

// quiet is how long a rollout may stand still, with nothing in its way, before that is pointed out.
const quiet = 15 * time.Minute

// describeRollout says what holds a pool with drift, where no blocker does.
func (r *rollout) describeRollout(row *NodePool, claims []NodeClaim) {
	row.UnreadyReplacements = r.unreadyReplacements(claims)
	if health := kube.Condition(r.pool, v1.ConditionTypeNodeRegistrationHealthy); health != nil && health.Status == metav1.ConditionFalse {
		row.say("New nodes of this pool fail to register: " + sentence(cmp.Or(health.Message, health.Reason)))
	}
	if slices.ContainsFunc(claims, func(claim NodeClaim) bool { return addsGracePeriod(claim.Changes) }) {
		r.warn("GracePeriodAdded", "NodePool/"+row.Name, gracePeriodWarning)
	}
	if row.Phase != Progressing {
		return
	}
	if names := r.unlaunchedNames(); len(names) > 0 {
		row.say("Karpenter starts no replacement, in any pool, while a NodeClaim has not launched. See the Launched condition of " + kube.SomeOf(names) + ".")
		return
	}
	since := r.lastMove(row, claims)
	if row.Counts.Replacing > 0 || row.DriftingSince.IsZero() || r.Now.Sub(since) <= quiet || r.budget.calendar.shutBetween(r.Now.Add(-quiet), r.Now) {
		return
	}
	if !row.Budget.Unlimited && row.Budget.InUse >= row.Budget.Allowed {
		row.say("No node is being replaced: the budget is in use by " + kube.SomeOf(row.Budget.InUseBy) + ".")
		return
	}
	if ahead := r.poolsAhead(); len(ahead) > 0 && kube.IsTrue(r.pool, "Ready") {
		row.say("Stalled, no blocker visible: Karpenter is replacing the nodes of " + kube.SomeOf(ahead) + " first.")
		r.report(Problem{
			Kind: ProblemStarved, Object: "NodePool/" + r.name, Since: since,
			Message: fmt.Sprintf("nothing holds %s, and none is being replaced while Karpenter works on %s: it has one queue for all pools",
				kube.Plural(row.Counts.Drifted-row.Counts.Blocked, "drifted node"), kube.SomeOf(ahead)),
			Remedy: "wait, or lower the budget for drift of " + kube.SomeOf(ahead) + "; if replacements there keep failing, mend that first",
		})
		return
	}
	row.say("Stalled, no blocker visible: no node is being replaced. Karpenter's log would say why.")
	r.findEmptyNode(claims, since)
}

// lastMove is the latest time at which the rollout began, moved, or is known to have been held.
func (r *rollout) lastMove(row *NodePool, claims []NodeClaim) time.Time {
	last := kube.Latest(kube.Latest(row.DriftingSince, r.lastReplaced()[r.name]), lastEdited(r.pool))
	// An edit, such as the opening of a budget, resets it to Unknown. That dates the first since a launch.
	if health := kube.Condition(r.pool, v1.ConditionTypeNodeRegistrationHealthy); health != nil {
		last = kube.Latest(last, health.LastTransitionTime.Time)
	}
	for _, e := range r.events.byPool[r.name] {
		if strings.Contains(e.Message, string(v1.DisruptionReasonDrifted)) {
			last = kube.Latest(last, kube.LastSeen(e))
		}
	}
	for i := range r.states {
		m := &r.states[i]
		last = kube.Latest(last, m.claim.CreationTimestamp.Time)
		if isFree(&claims[i]) {
			if events := r.blockedEvents(m); len(events) > 0 && len(events[0].blockers) > 0 {
				last = kube.Latest(last, kube.LastSeen(events[0].Event))
			}
		}
	}
	return last.UTC()
}

func isFree(claim *NodeClaim) bool {
	return claim.State == drift.Drifted && claim.Confirmed && !slices.ContainsFunc(claim.Blockers, Blocker.stands)
}

// poolsAhead names the other pools of the same Karpenter that it has lately worked on, and has not finished.
func (r *rollout) poolsAhead() []string {
	var names []string
	own := kube.ClassOf(r.pool)
	for name, at := range r.lastReplaced() {
		if pool := r.pools[name]; pool != nil && r.Now.Sub(at) <= quiet {
			class := kube.ClassOf(pool)
			if class.GroupKind() == own.GroupKind() && slices.ContainsFunc(r.claims[name], func(c *v1.NodeClaim) bool { return kube.IsTrue(c, v1.ConditionTypeDrifted) }) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// findEmptyNode looks for a drifted node whose removal needs no replacement and no eviction.
func (r *rollout) findEmptyNode(claims []NodeClaim, stalledSince time.Time) {
	if r.Pods == nil || !kube.IsTrue(r.pool, "Ready") {
		return
	}
	for i := range r.states {
		m := &r.states[i]
		since := kube.Latest(kube.Latest(stalledSince, claims[i].Since), m.claim.Status.LastPodEventTime.UTC())
		if !isFree(&claims[i]) || r.Now.Sub(since) <= quiet {
			continue
		}
		if !slices.ContainsFunc(slices.Collect(r.pods().On(m.podsNode())), podutil.IsReschedulable) {
			r.report(Problem{
				Kind: ProblemKarpenterSilent, Object: "NodeClaim/" + m.claim.Name, Since: since, Remedy: silentRemedy,
				Message: "it has drifted, it is empty and nothing holds it, yet Karpenter has not removed it",
			})
			return
		}
	}
}
