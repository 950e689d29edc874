package rollup

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/interruption"
)

// eventTrust is how long an Event is believed after it was last seen. Events outlive their cause.
const eventTrust = 10 * time.Minute

const (
	reasonBlocked         = "DisruptionBlocked"
	reasonTerminating     = "DisruptionTerminating"
	reasonNoCapacity      = "InsufficientCapacityError"
	reasonAwaitingVolumes = "AwaitingVolumeDetachment"
	reasonDeletingNode    = "DeletingNode"
)

// RelevantEvent reports whether a Report could depend on the Event, so that a cache can drop the rest.
func RelevantEvent(e *corev1.Event) bool {
	switch kind := e.InvolvedObject.Kind; e.Reason {
	case reasonBlocked:
		return kind == "Node" || kind == "NodeClaim" || kind == "NodePool"
	case reasonNoCapacity, v1.ConditionTypeLaunched, v1.ConditionTypeInitialized:
		return kind == "NodeClaim"
	case reasonAwaitingVolumes:
		return kind == "Node"
	}
	return interruption.Relevant(e)
}

type eventIndex struct {
	byPool, byClaim, byNode map[string][]*corev1.Event
	// startedIn names, for each pool, the claims whose launch an Event shows.
	startedIn map[string][]string
}

func newEventIndex(core []*corev1.Event, modern []*eventsv1.Event) eventIndex {
	x := eventIndex{
		byPool: map[string][]*corev1.Event{}, byClaim: map[string][]*corev1.Event{}, byNode: map[string][]*corev1.Event{},
		startedIn: map[string][]string{},
	}
	byKind := map[string]map[string][]*corev1.Event{"NodePool": x.byPool, "NodeClaim": x.byClaim, "Node": x.byNode}
	add := func(e *corev1.Event) {
		name, events := e.InvolvedObject.Name, byKind[e.InvolvedObject.Kind]
		if events == nil || !RelevantEvent(e) {
			return
		}
		if isLaunch(e) && !slices.ContainsFunc(events[name], isLaunch) {
			x.startedIn[poolOfClaim(name)] = append(x.startedIn[poolOfClaim(name)], name)
		}
		events[name] = append(events[name], e)
	}
	for _, e := range core {
		add(e)
	}
	for _, e := range modern {
		add(interruption.CoreEvent(e))
	}
	return x
}

func isLaunch(e *corev1.Event) bool {
	return e.Reason == v1.ConditionTypeLaunched || e.Reason == reasonNoCapacity
}

// poolOfClaim guesses from a name, which is all that an Event says of a claim's pool. Look the guess up: it may be no pool.
func poolOfClaim(name string) string { return name[:max(strings.LastIndex(name, "-"), 0)] }

func (x eventIndex) about(claim *v1.NodeClaim) []*corev1.Event {
	if len(x.byClaim)+len(x.byNode) == 0 {
		return nil
	}
	return slices.Concat(x.byClaim[claim.Name], x.byNode[claim.Status.NodeName])
}

func newestFirst(a, b *corev1.Event) int {
	return cmp.Or(kube.LastSeen(b).Compare(kube.LastSeen(a)), kube.FirstSeen(a).Compare(kube.FirstSeen(b)),
		cmp.Compare(a.InvolvedObject.Name, b.InvolvedObject.Name), cmp.Compare(a.Message, b.Message))
}

// concerns rules out an Event about an earlier object of the same name.
func (m *claimState) concerns(e *corev1.Event) bool {
	var uid types.UID
	if e.InvolvedObject.Kind == "NodeClaim" {
		uid = m.claim.UID
	} else if m.node != nil {
		uid = m.node.UID
	}
	if uid != "" && e.InvolvedObject.UID != "" {
		return uid == e.InvolvedObject.UID
	}
	return !kube.LastSeen(e).Before(m.claim.CreationTimestamp.Time)
}

// latestEvent returns nil if the claim and its node have none with this reason.
func (m *claimState) latestEvent(reason string) *corev1.Event {
	var latest *corev1.Event
	for _, e := range m.events {
		if e.Reason == reason && m.concerns(e) && (latest == nil || newestFirst(e, latest) < 0) {
			latest = e
		}
	}
	return latest
}

// throttled reports whether an Event has been repeated so often that client-go drops most repeats.
// It lets 25 through for an object, whatever their reason, and then one every five minutes.
func throttled(e *corev1.Event) bool {
	const most = 20
	return e.Count >= most || e.Series != nil && e.Series.Count >= most
}

// trustOf is how long an Event's silence does not mean that its cause has gone.
func trustOf(e *corev1.Event) time.Duration {
	if throttled(e) {
		return 2 * eventTrust
	}
	return eventTrust
}

func (x *index) trusts(e *corev1.Event) bool { return x.Now.Sub(kube.LastSeen(e)) <= trustOf(e) }
