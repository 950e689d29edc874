package drift

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

// revertEvidence holds the claims that a proposal restores, and those that it hurts.
type revertEvidence struct {
	restored []*v1.NodeClaim
	hurt     []hurtClaim
}

type hurtClaim struct {
	*v1.NodeClaim
	// onlyBy has the keys of the requirements that it will fail, if no hash drifts it as well.
	onlyBy []string
}

func (e *revertEvidence) add(claim *v1.NodeClaim, t *tally, effect Effect) {
	if t.restored() && !t.uncompared {
		e.restored = append(e.restored, claim)
	}
	switch {
	case effect == WillDrift && !t.hashWillDiffer:
		e.hurt = append(e.hurt, hurtClaim{claim, t.newlyFailed})
	case effect == WillDrift, effect == MayDrift && (!t.launchedAlike || t.doubted):
		e.hurt = append(e.hurt, hurtClaim{NodeClaim: claim})
	}
}

// isRevert wants every claim that is hurt to come from the rollout that is being undone, and to be
// hurt by something that the restored claims were launched from.
func (p *predictor) isRevert(e revertEvidence) bool {
	if len(e.restored) == 0 {
		return false
	}
	type hashes struct{ pool, class string }
	of := func(claim *v1.NodeClaim) hashes {
		return hashes{claim.Annotations[v1.NodePoolHashAnnotationKey], claim.Annotations[p.class.key]}
	}
	old, began := map[hashes]bool{}, p.Now
	for _, claim := range e.restored {
		old[of(claim)] = true
		if marked := kube.TrueCondition(claim, v1.ConditionTypeDrifted); marked != nil && marked.LastTransitionTime.Time.Before(began) {
			began = marked.LastTransitionTime.Time
		}
	}
	proofs := map[string]bool{}
	proved := func(key string) bool {
		if _, tried := proofs[key]; !tried {
			proofs[key] = slices.ContainsFunc(e.restored, func(claim *v1.NodeClaim) bool { return p.launchedWithProposed(claim, key) })
		}
		return proofs[key]
	}
	return !slices.ContainsFunc(e.hurt, func(c hurtClaim) bool {
		predates := old[of(c.NodeClaim)] && (began.Equal(p.Now) || c.CreationTimestamp.Time.Before(began))
		return predates || len(c.onlyBy) > 0 && !slices.ContainsFunc(c.onlyBy, proved)
	})
}

// launchedWithProposed reports whether a claim's snapshot, or else its own spec, has the very
// requirement that is proposed for a key. No hash covers requirements, and that the claim meets the
// proposed one would be true of many that the pool never had.
func (p *predictor) launchedWithProposed(claim *v1.NodeClaim, key string) bool {
	if l, taken := p.after.launchOf(claim); l != nil {
		if same := !slices.ContainsFunc(l.poolChanges, func(c snapshot.Change) bool { return p.requirementKey(c) == key }); same || taken.AtLaunch {
			return same
		}
	}
	// Karpenter itself narrows these two in a claim's spec.
	if key == v1.CapacityTypeLabelKey || key == corev1.LabelInstanceTypeStable {
		return false
	}
	own := ownRequirement(p.rules, claim, key)
	return own != nil && slices.ContainsFunc(p.after.requirements, func(r provider.Requirement) bool { return r.Equal(own) })
}
