package rollup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
)

const (
	// launchCall is how long the cloud may take to accept a launch.
	launchCall = time.Minute
	// slowLaunch is how long a replacement may take to become Ready before its pool's row lists it.
	slowLaunch = 5 * time.Minute
)

// start is where a claim that has not initialized stands.
type start struct {
	claim *v1.NodeClaim
	// step is the condition that it waits for, and since when the step before it ended.
	step  string
	since time.Time
	// reason and message are empty unless Karpenter has something to say.
	reason, message string
	failed          bool
}

// startOf returns nil for a claim that has initialized.
func startOf(claim *v1.NodeClaim) *start {
	if kube.IsTrue(claim, v1.ConditionTypeInitialized) {
		return nil
	}
	s := &start{claim: claim, since: claim.CreationTimestamp.UTC()}
	for _, s.step = range []string{v1.ConditionTypeLaunched, v1.ConditionTypeRegistered, v1.ConditionTypeInitialized} {
		c := kube.Condition(claim, s.step)
		if c != nil && c.Status == metav1.ConditionTrue {
			s.since = kube.Latest(s.since, c.LastTransitionTime.UTC())
			continue
		}
		if c != nil && c.Reason != "AwaitingReconciliation" {
			s.reason, s.message = c.Reason, kube.Shorten(c.Message)
			// Karpenter leaves a failed launch Unknown, with a reason, and tries again.
			s.failed = c.Status == metav1.ConditionFalse || s.step == v1.ConditionTypeLaunched && c.Reason != ""
		}
		break
	}
	return s
}

// overdue comes well before Karpenter gives up, which is after 5 minutes for a launch and 15 for registration.
func (s *start) overdue(now time.Time) bool {
	limit := 10 * time.Minute
	slowToBoot := s.claim.Labels[corev1.LabelOSStable] == string(corev1.Windows) || strings.Contains(s.claim.Labels[corev1.LabelInstanceTypeStable], "metal")
	switch {
	case s.step == v1.ConditionTypeLaunched:
		limit = launchCall + launchCall/2
	case s.step == v1.ConditionTypeRegistered && !slowToBoot:
		limit = slowLaunch
	}
	return !s.since.IsZero() && now.Sub(s.since) > limit
}

func (s *start) String() string {
	return strings.TrimSuffix("not "+strings.ToLower(s.step)+": "+s.message, ": ")
}

const joinRemedy = "read the instance's boot and kubelet logs, and check that its role may join the cluster and its network reaches the API server"

func (s *start) remedy() string {
	switch {
	case s.step == v1.ConditionTypeLaunched && s.failed:
		return "remove the cause of the cloud's error, such as a quota or a permission; until then Karpenter disrupts no node"
	case s.step == v1.ConditionTypeLaunched:
		return "check that Karpenter is running, and its log for this claim"
	case s.reason == "MultipleNodesFound":
		return "delete the Node that is not this instance's"
	case s.reason == "RegistrationHookPending":
		return "look at Karpenter's log for the hook that it waits for"
	case s.step == v1.ConditionTypeRegistered:
		return joinRemedy
	}
	return cmp.Or(map[string]string{
		"StartupTaintsExist":         "find out why the agent that should remove this taint has not done so on the node",
		"KnownEphemeralTaintsExist":  "look at the node's kubelet and the cloud controller, which remove this taint",
		"ResourceNotRegistered":      "check that the device plugin for this resource runs on the node, and tolerates its taints",
		"DRADriverPoolsNotPublished": "check that this driver runs on the node",
	}[s.reason], "look at the node's conditions, its kubelet and its network plugin") + ", or delete the NodeClaim to get another"
}

func (r *rollout) unreadyReplacements(rows []NodeClaim) []UnreadyReplacement {
	var out []UnreadyReplacement
	for i := range r.states {
		m := &r.states[i]
		if rows[i].State == drift.Drifted || !isLive(m.claim) || m.rebooting {
			continue
		}
		if s := startOf(m.claim); s != nil && (s.failed || r.Now.Sub(m.claim.CreationTimestamp.Time) > slowLaunch) {
			out = append(out, UnreadyReplacement{m.claim.Name, m.claim.CreationTimestamp.UTC(), s.String()})
		}
	}
	for _, gone := range slices.Backward(r.goneClaims()) {
		if gone.refusal != "" && r.Now.Sub(gone.last) <= eventTrust && !r.launchedSince(gone.last) {
			out = append(out, UnreadyReplacement{gone.name, gone.first, "failed to launch: " + gone.refusal})
		}
	}
	return out
}

// launchedSince reports whether the cloud has accepted a later launch, which ends a run of refusals.
func (r *rollout) launchedSince(refused time.Time) bool {
	return slices.ContainsFunc(r.claims[r.name], func(claim *v1.NodeClaim) bool {
		return claim.CreationTimestamp.After(refused) && kube.IsTrue(claim, v1.ConditionTypeLaunched)
	})
}

// goneClaim is a claim of which only Events are left, and whose start they show.
type goneClaim struct {
	name        string
	first, last time.Time
	// initialized is zero if it never did.
	initialized time.Time
	// refusal is the cloud's, when Karpenter deleted the claim at once.
	refusal string
}

// goneClaims returns the pool's, oldest first.
func (r *rollout) goneClaims() []goneClaim {
	var out []goneClaim
	for _, name := range r.events.startedIn[r.name] {
		if _, present := slices.BinarySearchFunc(r.claims[r.name], name, func(c *v1.NodeClaim, name string) int { return cmp.Compare(c.Name, name) }); present {
			continue
		}
		gone := goneClaim{name: name}
		for _, e := range slices.SortedFunc(slices.Values(r.events.byClaim[name]), newestFirst) {
			gone.first, gone.last = kube.Earliest(gone.first, kube.FirstSeen(e)), kube.Latest(gone.last, kube.LastSeen(e))
			switch e.Reason {
			case reasonNoCapacity:
				gone.refusal = cmp.Or(gone.refusal, kube.Shorten(e.Message))
			case v1.ConditionTypeInitialized, reasonTerminating: // Karpenter disrupts only what has initialized.
				gone.initialized = kube.FirstSeen(e)
			}
		}
		// Events are listed after claims, so those of a new claim can come without it.
		if gone.refusal != "" || r.Now.Sub(gone.first) > launchCall {
			out = append(out, gone)
		}
	}
	slices.SortFunc(out, func(a, b goneClaim) int { return cmp.Or(a.first.Compare(b.first), cmp.Compare(a.name, b.name)) })
	return out
}

// findLaunchLoop looks for failed claims since the last that initialized.
func (r *rollout) findLaunchLoop() {
	const enough = 3
	failures := r.goneClaims()
	health := kube.Condition(r.pool, v1.ConditionTypeNodeRegistrationHealthy)
	unhealthy := health != nil && health.Status == metav1.ConditionFalse
	if len(failures) < enough && !unhealthy {
		return
	}
	var lastGood time.Time
	starting := false
	for i := range r.states {
		if c := kube.TrueCondition(r.states[i].claim, v1.ConditionTypeInitialized); c != nil {
			lastGood = kube.Latest(lastGood, c.LastTransitionTime.Time)
		} else {
			starting = true
		}
	}
	for _, gone := range failures {
		lastGood = kube.Latest(lastGood, gone.initialized)
	}
	failures = slices.DeleteFunc(failures, func(gone goneClaim) bool {
		return !gone.initialized.IsZero() || gone.last.Before(lastGood) || gone.refusal != "" && r.launchedSince(gone.last)
	})
	// The condition stays False while nothing is launched.
	unhealthy = unhealthy && (starting || len(failures) > 0 || !r.lasted(health.LastTransitionTime.Time, 24*time.Hour))

	p := Problem{Kind: ProblemLaunchLoop, Object: "NodePool/" + r.name, Message: "its new claims keep being removed before they initialize", Remedy: joinRemedy}
	if unhealthy && !health.LastTransitionTime.Time.Before(lastGood) {
		p.Since = health.LastTransitionTime.UTC()
		p.Message += ": " + kube.Shorten(cmp.Or(health.Message, health.Reason))
		if health.Reason != "RegistrationFailed" {
			p.Remedy = "remove the cause of the cloud's error, such as a quota or a permission"
		}
		r.report(p)
		return
	}
	if len(failures) < enough {
		return
	}
	// A burst of refusals is how Karpenter learns where capacity is.
	first, last := failures[0], failures[len(failures)-1]
	if last.first.Sub(first.first) < 2*launchCall || !starting && r.Now.Sub(last.last) > eventTrust {
		return
	}
	p.Since = first.first
	p.Message += fmt.Sprintf(": %d in a row, the last %s", len(failures), last.name)
	if last.refusal != "" {
		p.Message += ", of which the cloud said: " + last.refusal
		p.Remedy = "allow more instance types, zones or capacity types in its requirements, or raise the quota"
	}
	r.report(p)
}

// unlaunchedClaims returns the claims that keep Karpenter's view of the cluster from syncing. It disrupts
// nothing while any claim of its own, in any pool, lacks a provider id, and says so only in its log.
func unlaunchedClaims(claims []*v1.NodeClaim, now time.Time) []*v1.NodeClaim {
	var out []*v1.NodeClaim
	for _, claim := range claims {
		if claim.Status.ProviderID == "" && !kube.IsTrue(claim, v1.ConditionTypeLaunched) &&
			!claim.CreationTimestamp.IsZero() && now.Sub(claim.CreationTimestamp.Time) > launchCall {
			out = append(out, claim)
		}
	}
	return out
}

// unlaunchedNames leaves out the claims of another Karpenter, such as Auto Mode's beside one's own.
func (r *rollout) unlaunchedNames() []string {
	var names []string
	for _, claim := range r.unlaunched() {
		if ref, own := claim.Spec.NodeClassRef, kube.ClassOf(r.pool); ref == nil || ref.GroupKind() == own.GroupKind() {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return names
}
