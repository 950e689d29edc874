package history

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/interruption"
)

// podEvents are the Events of all the pods that bore one name, oldest first. A StatefulSet uses a name again.
type podEvents []*corev1.Event

// deletedPod finds the pod in the words of a ReplicaSet, Job or DaemonSet, and in those of a StatefulSet.
var deletedPod = regexp.MustCompile(`Deleted pod: (\S+)$|[Dd]elete Pod (\S+) in StatefulSet`)

// groupPodEvents is keyed by "namespace/name".
func groupPodEvents(events []*corev1.Event) map[string]podEvents {
	pods := map[string]podEvents{}
	for _, e := range events {
		name := e.InvolvedObject.Name
		if e.Reason == reasonDeleted {
			match := deletedPod.FindStringSubmatch(e.Message)
			if match == nil {
				continue
			}
			name = match[1] + match[2]
		} else if e.InvolvedObject.Kind != "Pod" || !RelevantEvent(e) {
			continue
		}
		key := cmp.Or(e.InvolvedObject.Namespace, e.Namespace) + "/" + name
		pods[key] = append(pods[key], e)
	}
	for _, events := range pods {
		slices.SortFunc(events, func(a, b *corev1.Event) int {
			return cmp.Or(kube.LastSeen(a).Compare(kube.LastSeen(b)), cmp.Compare(orderInSecond(a), orderInSecond(b)), cmp.Compare(a.Name, b.Name))
		})
	}
	return pods
}

// orderInSecond puts the end of one pod before the start of the next, as most Events are dated in whole seconds.
func orderInSecond(e *corev1.Event) int {
	if e.Reason == reasonScheduled {
		return 1
	}
	return 0
}

// byKarpenter tells its evictions from the kubelet's, which have the same reason.
func byKarpenter(e *corev1.Event) bool {
	return e.Reason == reasonEvicted && strings.HasPrefix(e.Message, "Evicted pod") ||
		e.Reason == reasonDisrupted && strings.HasPrefix(e.Message, "Deleting the pod to accommodate")
}

// byAnother is true of an eviction by the kubelet, the scheduler or the Vertical Pod Autoscaler.
func byAnother(e *corev1.Event) bool {
	return e.Reason == reasonEvicted && !byKarpenter(e) || e.Reason == reasonPreempted || e.Reason == reasonResized
}

// stopping is true of the kubelet's Event for a pod that ends, whatever ended it, and not for a failed probe.
func stopping(e *corev1.Event) bool {
	return e.Reason == reasonKilling && strings.HasPrefix(e.Message, "Stopping container")
}

// namedCause is the cause in the Event of an eviction, or "". Karpenter names only its own disruptions there.
func namedCause(eviction *corev1.Event) interruption.Cause {
	if cause := interruption.Cause(strings.TrimPrefix(eviction.Message, "Evicted pod: ")); namedInEvictions(cause) {
		return cause
	}
	return ""
}

func namedInEvictions(cause interruption.Cause) bool {
	return cause == interruption.Drifted || cause == interruption.Underutilized || cause == interruption.Empty
}

// nodeOf returns the node of the pod that an Event is about, if the scheduler's or the kubelet's Event is left.
func (events podEvents) nodeOf(of *corev1.Event) string {
	node, _ := events.lastOnNode(of)
	return node
}

// lastOnNode is nodeOf, with the Event that names the node.
func (events podEvents) lastOnNode(of *corev1.Event) (string, *corev1.Event) {
	for _, e := range slices.Backward(events) {
		switch {
		case !samePod(e, of) || byKarpenter(e):
		case e.Reason == reasonScheduled:
			if _, node, ok := strings.Cut(e.Message, " to "); ok {
				return node, e
			}
		case e.Reason == reasonKilling || e.Reason == reasonEvicted:
			if node := cmp.Or(e.Source.Host, e.ReportingInstance); node != "" {
				return node, e
			}
		}
	}
	return "", nil
}

// samePod goes by time where "of" lacks the pod's uid, as an owner's Event does.
func samePod(e, of *corev1.Event) bool {
	first, at := kube.FirstSeen(e), kube.LastSeen(of)
	switch {
	case of.Reason != reasonDeleted && of.InvolvedObject.UID != "":
		return e.InvolvedObject.UID == of.InvolvedObject.UID
	case stopping(e):
		return !first.After(at.Add(clockSkew)) // The kubelet acts on the deletion.
	case of.Reason == reasonDeleted && e.Reason == reasonScheduled:
		return first.Before(at) // In the same second it is the next pod's.
	}
	return !first.After(at)
}

// evictors returns the terminations that may have made an eviction: that of the pod's node or, if
// that is unknown, all among the candidates that were under way and do not contradict its Event.
func (l *ledger) evictors(eviction *corev1.Event, node string, candidates []*entry) (found []*entry) {
	if node != "" {
		candidates = l.byName[node]
	}
	fits := (*entry).underWayAt
	if node == "" && eviction.Reason == reasonDeleted {
		fits = (*entry).mayHaveLeftPodsAt // No kubelet stopped it, so it may have been dead already.
	}
	for _, e := range candidates {
		if e.Node != "" && fits(e, kube.LastSeen(eviction)) && (node != "" || couldFollowFrom(eviction, e)) {
			found = append(found, e)
		}
	}
	return found
}

func couldFollowFrom(eviction *corev1.Event, e *entry) bool {
	if e.stranger && byKarpenter(eviction) {
		return false
	}
	cause := e.Cause
	if named := namedCause(eviction); named != "" {
		// The cloud can take a node that Karpenter was draining already.
		return cause == named || cause == interruption.Unknown || cause.Involuntary()
	}
	return eviction.Message != "Evicted pod: Forceful Termination" || !namedInEvictions(cause)
}

func (l *ledger) addEvictions(events []*corev1.Event) {
	var oldest time.Time
	for _, e := range events {
		if byKarpenter(e) {
			oldest = kube.Earliest(oldest, kube.LastSeen(e))
		}
	}
	if oldest.IsZero() {
		return
	}
	recent := slices.DeleteFunc(slices.Clone(l.entries), func(e *entry) bool { return e.goneBefore(oldest.Add(-clockSkew)) })
	for pod, events := range groupPodEvents(events) {
		for _, e := range events {
			if !byKarpenter(e) {
				continue
			}
			if found := l.evictors(e, events.nodeOf(e), recent); len(found) == 1 {
				found[0].addPod(pod)
			}
		}
	}
}
