package rollup

import (
	"cmp"
	"slices"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// blockers lists everything that keeps Karpenter from replacing a claim, or from finishing.
func (r *rollout) blockers(m *claimState) []Blocker {
	out := []Blocker{}
	if m.leaving {
		return append(out, r.drainBlockers(m)...)
	}
	if !m.initialized {
		out = append(out, r.notInitializedBlocker(m))
	}
	if doNotDisrupt(m) {
		out = append(out, nodeBlocker(m.name()))
	}
	held := r.podBlockers(m)
	if m.claim.Spec.TerminationGracePeriod == nil {
		out = append(out, held...)
	} else {
		for _, b := range held {
			if b.Kind == BlockerPDB && b.stands() {
				r.overriddenPDBs[b.Object] = true
			}
		}
	}
	return append(append(out, r.reportedBlockers(m)...), r.poolBlockers...)
}

func (b Blocker) stands() bool { return !b.Passing }

func (r *rollout) notInitializedBlocker(m *claimState) Blocker {
	b := Blocker{
		Kind: BlockerNotInitialized, Object: m.name(), Message: "the node has not initialized",
		Remedy: "wait, or look at its readiness, startup taints and extended resources",
	}
	if s := startOf(m.claim); s != nil {
		b.Since, b.Passing, b.Remedy = m.claim.CreationTimestamp.UTC(), !s.overdue(r.Now), s.remedy()
		if s.message != "" {
			b.Message += ": " + s.message
		}
	} else if m.node == nil {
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
		g.groups[i].Passing = g.groups[i].Passing && b.Passing
		g.groups[i].Since = kube.Earliest(g.groups[i].Since, b.Since)
	}
}

func (g *blockerGroups) sorted() []BlockerGroup {
	slices.SortFunc(g.groups, func(a, b BlockerGroup) int {
		return cmp.Or(cmp.Compare(len(b.NodeClaims), len(a.NodeClaims)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Object, b.Object))
	})
	return g.groups
}
