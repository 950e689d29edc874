package rollup

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// repeatsWithin is the two minutes after which Karpenter repeats an Event that still holds, and a few idle passes.
const repeatsWithin = 150 * time.Second

// blockedEvent is what one Event says about a claim. One without blockers still supersedes others.
type blockedEvent struct {
	*corev1.Event
	blockers []Blocker
}

// blockedEvents returns what Karpenter has said about disrupting the claim for drift, newest first.
func (r *rollout) blockedEvents(m *claimState) []blockedEvent {
	var out []blockedEvent
	for _, e := range m.events {
		if e.Reason != reasonBlocked && e.Reason != reasonTerminating || !m.concerns(e) || isAboutRepair(e.Message) {
			continue
		}
		blockers := r.parseBlocked(e.Message, m.name())
		// With a grace period, an Event about a pod is about consolidation.
		if m.claim.Spec.TerminationGracePeriod == nil || !slices.ContainsFunc(blockers, yieldsToGracePeriod) {
			out = append(out, blockedEvent{e, blockers})
		}
	}
	slices.SortFunc(out, func(a, b blockedEvent) int { return newestFirst(a.Event, b.Event) })
	return out
}

func yieldsToGracePeriod(b Blocker) bool {
	return b.Kind == BlockerPDB || b.Kind == BlockerPodDoNotDisrupt
}

// reportedBlockers takes Karpenter's latest word on a claim for what the objects cannot show.
func (r *rollout) reportedBlockers(m *claimState) []Blocker {
	var out []Blocker
	events := r.blockedEvents(m)
	for i, e := range events {
		if kube.LastSeen(e.Event).Before(kube.LastSeen(events[0].Event)) || !r.trusts(e.Event) {
			break
		}
		for _, b := range e.blockers {
			b.Since = heldSince(b, kube.FirstSeen(e.Event), events[i+1:])
			if b.Kind == BlockerNominated {
				// Every eviction nominates a node, for 20 seconds.
				b.Passing = kube.LastSeen(e.Event).Sub(b.Since) < podStarts || r.nodesAreMoving()
			}
			if r.addsToObjects(m, b, e) && !slices.ContainsFunc(out, b.sameCause) {
				out = append(out, b)
			}
		}
	}
	return out
}

// heldSince follows a blocker back through older Events, up to a gap or a word of something else.
// Karpenter starts a new Event whenever the wording differs, as when a pod is renamed.
func heldSince(b Blocker, since time.Time, older []blockedEvent) time.Time {
	for _, e := range older {
		last := kube.LastSeen(e.Event)
		if slices.ContainsFunc(e.blockers, b.sameCause) && since.Sub(last) <= trustOf(e.Event) {
			since = kube.Earliest(since, kube.FirstSeen(e.Event))
		} else if last.Before(since) {
			break
		}
	}
	return since
}

func (b Blocker) sameCause(other Blocker) bool {
	return b.Kind == other.Kind && (b.Kind == BlockerUnschedulable || b.Object == other.Object)
}

// addsToObjects reports whether the objects neither show a reported blocker nor disprove it.
func (r *rollout) addsToObjects(m *claimState, b Blocker, e blockedEvent) bool {
	last := kube.LastSeen(e.Event)
	switch b.Kind {
	case BlockerNodeDoNotDisrupt:
		return r.Nodes == nil && !doNotDisrupt(m)
	case BlockerPodDoNotDisrupt:
		return r.Pods == nil
	case BlockerPDB:
		// Without pods, a PDB that is gone or has room again still disproves the Event.
		pdb, overlap := r.pdbs().Named(b.Object), len(e.blockers) > 1
		return r.Pods == nil && (r.PodDisruptionBudgets == nil || pdb != nil && (pdb.Allowed == 0 || overlap))
	case BlockerUnschedulable:
		return b.Object == m.name() || r.mayStillNeedRoom(b.Object, m)
	case BlockerNominated:
		if b.Passing {
			return r.Now.Sub(last) <= time.Minute
		}
		return r.Now.Sub(last) <= repeatsWithin || throttled(e.Event) && r.podsMayAwaitNodes()
	case BlockerNodeLimit:
		_, limited := r.roomUnderLimit()
		return limited && !slices.ContainsFunc(r.poolBlockers, b.sameCause) && r.Now.Sub(last) <= repeatsWithin && last.After(r.lastReplaced()[r.name])
	case BlockerNoInstanceType:
		ready := kube.TrueCondition(r.pool, "Ready")
		return ready == nil || !ready.LastTransitionTime.After(last)
	}
	return true
}

// mayStillNeedRoom is false of a pod that has been replaced, perhaps by one that fits. Karpenter looks
// for room for the pods of the claim's node, and of every node that is being deleted.
func (r *rollout) mayStillNeedRoom(name string, m *claimState) bool {
	pods := slices.Collect(r.pods().On(m.podsNode()))
	isIt := func(pod *corev1.Pod) bool { return name == pod.Namespace+"/"+pod.Name }
	return len(pods) == 0 || slices.ContainsFunc(pods, isIt) || slices.ContainsFunc(r.NodeClaims, func(claim *v1.NodeClaim) bool {
		return isDeleting(claim) && slices.ContainsFunc(slices.Collect(r.pods().On(claim.Status.NodeName)), isIt)
	})
}

// podsMayAwaitNodes reports whether Karpenter could be looking for a place for any pod.
func (x *index) podsMayAwaitNodes() bool {
	return x.Pods == nil || slices.ContainsFunc(x.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }) ||
		slices.ContainsFunc(x.NodeClaims, isDeleting)
}
