package rollup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// blockers lists everything that keeps Karpenter from replacing a claim, or from finishing.
func (r *rollout) blockers(m *claimState) []Blocker {
	out := []Blocker{}
	if m.leaving {
		// A drain meets PDBs as a matter of course. They are news only when it does not end.
		if r.drainIsStuck(m.claim) {
			out = append(append(out, drainStuckBlocker(m)), r.podBlockers(m)...)
		}
		return out
	}
	if !m.initialized {
		out = append(out, notInitializedBlocker(m))
	}
	if doNotDisrupt(m) {
		out = append(out, nodeBlocker(m.name()))
	}
	held := r.podBlockers(m)
	if m.claim.Spec.TerminationGracePeriod == nil {
		out = append(out, held...)
	} else {
		for _, b := range held {
			if b.Kind == BlockerPDB {
				r.overriddenPDBs[b.Object] = true
			}
		}
	}
	return append(append(out, r.reportedBlockers(m)...), r.poolBlockers...)
}

func (r *rollout) drainIsStuck(claim *v1.NodeClaim) bool {
	if claim.DeletionTimestamp == nil || r.Now.Sub(claim.DeletionTimestamp.Time) <= r.Options.DrainStuckAfter {
		return false
	}
	deadline, err := time.Parse(time.RFC3339, claim.Annotations[v1.NodeClaimTerminationTimestampAnnotationKey])
	if period := claim.Spec.TerminationGracePeriod; err != nil && period != nil {
		deadline = claim.DeletionTimestamp.Add(period.Duration)
	}
	return !deadline.After(r.Now)
}

func drainStuckBlocker(m *claimState) Blocker {
	message := "the node is being deleted and has not gone, with no termination deadline ahead"
	remedy := "evict or delete the pods left on it, and check their finalizers and volumes"
	if kube.IsTrue(m.claim, v1.ConditionTypeInstanceTerminating) {
		remedy = "the drain is over and the cloud has not ended the instance: look at it there, and at Karpenter's log"
	}
	for _, step := range []string{v1.ConditionTypeDrained, v1.ConditionTypeVolumesDetached} {
		if c := kube.Condition(m.claim, step); c != nil && !kube.IsTrue(m.claim, step) {
			message += "; it is waiting on " + step
			break
		}
	}
	return Blocker{Kind: BlockerDrainStuck, Object: m.name(), Since: m.claim.DeletionTimestamp.UTC(), Message: message, Remedy: remedy}
}

func notInitializedBlocker(m *claimState) Blocker {
	b := Blocker{
		Kind: BlockerNotInitialized, Object: m.name(), Message: "the node has not initialized",
		Remedy: "wait, or look at its readiness, startup taints and extended resources",
	}
	c := kube.Condition(m.claim, v1.ConditionTypeInitialized)
	switch {
	case !kube.IsTrue(m.claim, v1.ConditionTypeInitialized):
		b.Since = m.claim.CreationTimestamp.UTC()
		if c != nil && c.Message != "" {
			b.Message += ": " + c.Message
		}
	case m.node == nil:
		b.Message, b.Remedy = "the claim's Node is not in the input", "include the Node, or delete the claim if the Node is gone"
	}
	return b
}

// doNotDisrupt reads the claim's annotation only until the Node has registered and taken a copy.
func doNotDisrupt(m *claimState) bool {
	if m.node != nil && m.node.Labels[v1.NodeRegisteredLabelKey] == "true" {
		return m.node.Annotations[v1.DoNotDisruptAnnotationKey] == "true"
	}
	if m.node == nil && kube.IsTrue(m.claim, v1.ConditionTypeRegistered) {
		return false
	}
	return m.claim.Annotations[v1.DoNotDisruptAnnotationKey] == "true"
}

func nodeBlocker(node string) Blocker {
	return Blocker{
		Kind: BlockerNodeDoNotDisrupt, Object: node,
		Message: "the node is annotated " + v1.DoNotDisruptAnnotationKey,
		Remedy:  "remove the annotation from the Node",
	}
}

func podBlocker(pod string) Blocker {
	return Blocker{
		Kind: BlockerPodDoNotDisrupt, Object: pod,
		Message: "the pod is annotated " + v1.DoNotDisruptAnnotationKey,
		Remedy:  "remove the annotation, or let the pod finish",
	}
}

func pdbBlocker(pdb string) Blocker {
	return Blocker{
		Kind: BlockerPDB, Object: pdb, Message: "it allows no disruption",
		Remedy: "relax the PodDisruptionBudget, or bring more of its pods to health",
	}
}

func overlapBlocker(pdb string, all []string) Blocker {
	return Blocker{
		Kind: BlockerPDB, Object: pdb,
		Message: fmt.Sprintf("a pod under more than one PodDisruptionBudget cannot be evicted (%s)", kube.SomeOf(all)),
		Remedy:  "change their selectors so that each pod has one",
	}
}

// podBlockers does not stop at a pod's annotation, as Karpenter does: the pod's PDB would be next.
func (r *rollout) podBlockers(m *claimState) []Blocker {
	if m.nodeWithSameName != nil {
		return nil
	}
	var out []Blocker
	for pod := range r.pods().on(m.claim.Status.NodeName) {
		if !podutil.IsActive(pod) {
			continue
		}
		if podutil.IsDoNotDisruptActive(pod, r.clock, nil) {
			b := podBlocker(pod.Namespace + "/" + pod.Name)
			if d, err := time.ParseDuration(pod.Annotations[v1.DoNotDisruptAnnotationKey]); err == nil && pod.Status.StartTime != nil {
				b.Until = pod.Status.StartTime.Add(d).UTC()
				b.Message += " until " + b.Until.Format(time.RFC3339)
			}
			out = append(out, b)
		}
		if blockers := r.pdbBlockers(pod); len(blockers) > 0 && !podutil.IsOwnedByNode(pod) && !podutil.ToleratesDisruptedNoScheduleTaint(pod) {
			out = append(out, blockers...)
		}
	}
	slices.SortFunc(out, func(a, b Blocker) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(out, func(a, b Blocker) bool { return a.Kind == b.Kind && a.Object == b.Object })
}

func (r *rollout) pdbBlockers(pod *corev1.Pod) []Blocker {
	matches := r.pdbs().matching(pod)
	if len(matches) == 1 {
		unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
		})
		if pdb := matches[0]; pdb.exhausted && (!pdb.evictsUnready || !unready) {
			return []Blocker{pdbBlocker(pdb.name)}
		}
		return nil
	}
	names := make([]string, len(matches))
	for i, pdb := range matches {
		names[i] = pdb.name
	}
	slices.Sort(names)
	var out []Blocker
	for _, name := range names {
		out = append(out, overlapBlocker(name, names))
	}
	return out
}

type blockerKey struct {
	kind   BlockerKind
	object string
}

// blockerGroups gathers claims' blockers by the object to look at.
type blockerGroups struct {
	position map[blockerKey]int
	groups   []BlockerGroup
}

func (g *blockerGroups) add(claim string, blockers []Blocker) {
	for _, b := range blockers {
		key := blockerKey{b.Kind, b.Object}
		i, seen := g.position[key]
		if !seen {
			if g.position == nil {
				g.position = map[blockerKey]int{}
			}
			i, g.position[key] = len(g.groups), len(g.groups)
			g.groups = append(g.groups, BlockerGroup{Blocker: b})
		}
		g.groups[i].NodeClaims = append(g.groups[i].NodeClaims, claim)
		g.groups[i].Since = kube.Earliest(g.groups[i].Since, b.Since)
	}
}

func (g *blockerGroups) sorted() []BlockerGroup {
	slices.SortFunc(g.groups, func(a, b BlockerGroup) int {
		return cmp.Or(cmp.Compare(len(b.NodeClaims), len(a.NodeClaims)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Object, b.Object))
	})
	return g.groups
}
