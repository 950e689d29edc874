package rollup

import (
	"cmp"
	"regexp"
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
	reasonBlocked     = "DisruptionBlocked"
	reasonTerminating = "DisruptionTerminating"
)

// RelevantEvent reports whether a Report could depend on the Event, so that a cache can drop the rest.
func RelevantEvent(e *corev1.Event) bool {
	kind := e.InvolvedObject.Kind
	return (kind == "Node" || kind == "NodeClaim") && e.Reason == reasonBlocked || isFailedLaunch(e) || interruption.Relevant(e)
}

func isFailedLaunch(e *corev1.Event) bool {
	return e.InvolvedObject.Kind == "NodeClaim" && (e.Reason == "InsufficientCapacityError" || e.Reason == "NodeClassNotReady")
}

type eventIndex struct {
	byClaim, byNode map[string][]*corev1.Event
	failedLaunches  []*corev1.Event
}

func newEventIndex(core []*corev1.Event, modern []*eventsv1.Event) eventIndex {
	x := eventIndex{byClaim: map[string][]*corev1.Event{}, byNode: map[string][]*corev1.Event{}}
	add := func(e *corev1.Event) {
		switch name := e.InvolvedObject.Name; {
		case !RelevantEvent(e):
		case isFailedLaunch(e):
			x.failedLaunches = append(x.failedLaunches, e)
		case e.InvolvedObject.Kind == "Node":
			x.byNode[name] = append(x.byNode[name], e)
		default:
			x.byClaim[name] = append(x.byClaim[name], e)
		}
	}
	for _, e := range core {
		add(e)
	}
	for _, e := range modern {
		add(interruption.CoreEvent(e))
	}
	slices.SortFunc(x.failedLaunches, newestFirst)
	return x
}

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

// statement is what one Event says about a claim. One without blockers still supersedes others.
type statement struct {
	blockers    []Blocker
	first, last time.Time
}

// statements returns what Karpenter has said about disrupting the claim for drift, newest first.
func (m *claimState) statements() []statement {
	var out []statement
	for _, e := range slices.SortedFunc(slices.Values(m.events), newestFirst) {
		if e.Reason != reasonBlocked && e.Reason != reasonTerminating || !m.concerns(e) {
			continue
		}
		blockers := parseBlocked(e.Message, m.name())
		// With a grace period, an Event about a pod is about consolidation.
		if m.claim.Spec.TerminationGracePeriod == nil || !slices.ContainsFunc(blockers, liftedByGracePeriod) {
			out = append(out, statement{blockers, kube.FirstSeen(e), kube.LastSeen(e)})
		}
	}
	return out
}

func liftedByGracePeriod(b Blocker) bool {
	return b.Kind == BlockerPDB || b.Kind == BlockerPodDoNotDisrupt
}

// reportedBlockers takes Karpenter's latest word on a claim for what the objects cannot show.
func (r *rollout) reportedBlockers(m *claimState) []Blocker {
	if len(m.events) == 0 {
		return nil
	}
	var out []Blocker
	statements := m.statements()
	for i, s := range statements {
		if s.last.Before(statements[0].last) || r.Now.Sub(s.last) > eventTrust {
			break
		}
		for _, b := range s.blockers {
			if r.cannotCompute(m, b) && !slices.ContainsFunc(out, b.sameCause) {
				b.Since = heldSince(b, s.first, statements[i+1:])
				out = append(out, b)
			}
		}
	}
	return out
}

// heldSince follows a blocker back through older Events, up to a gap or a word of something else.
// Karpenter starts a new Event whenever the wording differs, as when a pod is renamed.
func heldSince(b Blocker, since time.Time, older []statement) time.Time {
	for _, s := range older {
		if slices.ContainsFunc(s.blockers, b.sameCause) && since.Sub(s.last) <= eventTrust {
			since = kube.Earliest(since, s.first)
		} else if s.last.Before(since) {
			break
		}
	}
	return since
}

func (b Blocker) sameCause(other Blocker) bool {
	return b.Kind == other.Kind && (b.Kind == BlockerUnschedulable || b.Object == other.Object)
}

func (r *rollout) cannotCompute(m *claimState, b Blocker) bool {
	switch b.Kind {
	case BlockerNodeDoNotDisrupt:
		return r.Nodes == nil && !doNotDisrupt(m)
	case BlockerPodDoNotDisrupt:
		return r.Pods == nil
	case BlockerPDB:
		// Without pods, a PDB that is gone or has room again still disproves the Event.
		pdb, overlap := r.pdbs().byName[b.Object], b.Message != pdbBlocker(b.Object).Message
		return r.Pods == nil && (r.PodDisruptionBudgets == nil || pdb != nil && (pdb.exhausted || overlap))
	}
	return true
}

// namespacedName finds "namespace/name", but not an annotation's key, whose prefix has dots.
var namespacedName = regexp.MustCompile(`(?:^|[\s"=\[,])([a-z0-9-]+/[a-z0-9.-]*[a-z0-9])`)

// parseBlocked reads a DisruptionBlocked message in any wording from Karpenter 1.0 to 1.15.
func parseBlocked(message, node string) []Blocker {
	lower := strings.ToLower(message)
	var names []string
	for _, match := range namespacedName.FindAllStringSubmatch(message, 8) {
		names = append(names, match[1])
	}
	switch {
	case strings.Contains(lower, "not all pods would schedule"), strings.Contains(lower, "failed to schedule all pods"):
		return []Blocker{{
			Kind: BlockerUnschedulable, Object: append(names, node)[0], Message: kube.Shorten(message),
			Remedy: "let some NodePool fit its pods: check their selectors, and the pools' requirements and limits",
		}}
	case strings.Contains(lower, "nominated for a pending pod"):
		return []Blocker{{
			Kind: BlockerNominated, Object: node, Message: "a pending pod was expected to land on the node",
			Remedy: "wait; if it lasts, find out why that pod does not bind",
		}}
	case strings.Contains(lower, "blocked through the"):
		return []Blocker{nodeBlocker(node)}
	case len(names) == 0:
	case strings.Contains(lower, v1.DoNotDisruptAnnotationKey):
		return []Blocker{podBlocker(names[0])}
	case strings.Contains(lower, "prevents pod evictions"):
		return []Blocker{pdbBlocker(names[0])}
	case strings.Contains(lower, "multiple pdbs"):
		slices.Sort(names)
		var out []Blocker
		for _, name := range names {
			out = append(out, overlapBlocker(name, names))
		}
		return out
	}
	return nil
}
