package rollup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/interruption"
)

// slowLaunch is how long a new claim may take to become Ready before it is reported.
const slowLaunch = 5 * time.Minute

// launchCall is how long the cloud may take to accept a launch before it is said to hold Karpenter up.
const launchCall = time.Minute

const gracePeriodWarning = "terminationGracePeriod is new: every node is replaced for it, and later drains override PodDisruptionBudgets and do-not-disrupt once it runs out"

// rollout is one pool's claims as Karpenter's disruption controller sees them.
type rollout struct {
	*evaluation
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
}

// name prefers the node's name, which is what people look for.
func (m *claimState) name() string { return cmp.Or(m.claim.Status.NodeName, m.claim.Name) }

// newRollout takes the pool apart from its name so that a plan can pass the proposed one.
func (c *evaluation) newRollout(name string, pool *v1.NodePool) *rollout {
	r := &rollout{evaluation: c, pool: pool, states: make([]claimState, len(c.claims[name])), overriddenPDBs: map[string]bool{}}
	for i, claim := range c.claims[name] {
		m := claimState{claim: claim, node: c.nodes[claim.Status.NodeName]}
		if m.node != nil && !interruption.SameInstance(claim, m.node) {
			m.node, m.nodeWithSameName = nil, m.node
		}
		m.events = c.events.about(claim)
		m.leaving = claim.DeletionTimestamp != nil || kube.IsTrue(claim, v1.ConditionTypeDisruptionReason) ||
			kube.IsTrue(claim, v1.ConditionTypeInstanceTerminating) || kube.HasTaint(m.node, v1.DisruptedTaintKey)
		if c.nodes != nil {
			m.initialized = m.node != nil && m.node.Labels[v1.NodeInitializedLabelKey] == "true"
		} else {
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

// risks must follow the calls of blockers, which find the overridden PDBs.
func (r *rollout) risks(class *unstructured.Unstructured) Risks {
	risks := Risks{UnlimitedOutsideSchedule: r.budget.unlimitedAtTimes, OverriddenPDBs: slices.Sorted(maps.Keys(r.overriddenPDBs))}
	if risks.UnlimitedOutsideSchedule {
		r.warn("UnlimitedDrift", "NodePool/"+r.pool.Name, "drift is unlimited outside the schedule of its budgets: add a budget without a schedule")
	}
	if period := r.pool.Spec.Template.Spec.TerminationGracePeriod; period != nil {
		risks.TerminationGracePeriod = period.Duration.String()
	}
	if class != nil {
		spec, _ := class.Object["spec"].(map[string]any)
		risks.UnpinnedImage = r.Options.Providers.For(class.GroupVersionKind().GroupKind()).UnpinnedImage(spec)
	}
	return risks
}

func addsGracePeriod(changes []drift.Change) bool {
	return slices.ContainsFunc(changes, func(c drift.Change) bool {
		return c.From == nil && c.Path == "spec.template.spec.terminationGracePeriod"
	})
}

func (r *rollout) unreadyReplacements(rows []NodeClaim) []UnreadyReplacement {
	var out []UnreadyReplacement
	present := map[string]bool{}
	for i := range r.states {
		claim := r.states[i].claim
		if len(r.events.failedLaunches) > 0 {
			present[claim.Name] = true
		}
		if rows[i].State == drift.Drifted || claim.DeletionTimestamp != nil || kube.IsTrue(claim, v1.ConditionTypeInitialized) {
			continue
		}
		for _, step := range []string{v1.ConditionTypeLaunched, v1.ConditionTypeRegistered, v1.ConditionTypeInitialized} {
			c := kube.Condition(claim, step)
			if c != nil && c.Status == metav1.ConditionTrue {
				continue
			}
			// Karpenter leaves a failed launch Unknown, with a reason, and tries again.
			failed := c != nil && (c.Status == metav1.ConditionFalse || step == v1.ConditionTypeLaunched && c.Reason != "" && c.Reason != "AwaitingReconciliation")
			if failed || r.Now.Sub(claim.CreationTimestamp.Time) > slowLaunch {
				message := "not " + strings.ToLower(step)
				if c != nil && c.Message != "" {
					message += ": " + c.Message
				}
				out = append(out, UnreadyReplacement{claim.Name, claim.CreationTimestamp.UTC(), message})
			}
			break
		}
	}
	// Karpenter deletes a claim that cannot launch at once, and only an Event is left.
	for _, e := range r.events.failedLaunches {
		name := e.InvolvedObject.Name
		if dash := strings.LastIndex(name, "-"); dash > 0 && name[:dash] == r.pool.Name && !present[name] && r.Now.Sub(kube.LastSeen(e)) <= eventTrust {
			present[name] = true
			out = append(out, UnreadyReplacement{name, kube.FirstSeen(e), fmt.Sprintf("failed to launch: %s", e.Message)})
		}
	}
	return out
}

// unlaunchedClaims names the claims that keep Karpenter's view of the cluster from syncing. It disrupts
// nothing while any claim, of any pool, lacks a provider id, and says so only in its log.
func unlaunchedClaims(claims []*v1.NodeClaim, now time.Time) []string {
	var names []string
	for _, claim := range claims {
		if claim.Status.ProviderID == "" && !kube.IsTrue(claim, v1.ConditionTypeLaunched) &&
			!claim.CreationTimestamp.IsZero() && now.Sub(claim.CreationTimestamp.Time) > launchCall {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return names
}
