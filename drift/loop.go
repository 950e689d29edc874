package drift

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/provider"
)

const (
	// flap is how long a claim may look drifted while Karpenter is still filling it in.
	flap = 10 * time.Second
	// youth is how soon after its creation a claim must drift to suggest a loop.
	youth = 5 * time.Minute
)

// loopFinder looks through a pool's drifted claims for a sign that replacing them cannot help.
type loopFinder struct {
	proof   *Loop
	witness *v1.NodeClaim // the newest claim that bears the proof out
	young   map[launchKey]*generations
}

// launchKey groups claims that were launched alike and drifted alike. Two edits in quick
// succession also drift young claims twice, but those were launched differently.
type launchKey struct{ reason, poolHash, classHash, image string }

type generations struct {
	count      int
	firstDrift time.Time
	newest     *v1.NodeClaim
}

// newer breaks ties by name, so that the order of the input does not matter.
func newer(claim, than *v1.NodeClaim) bool {
	return than == nil || cmp.Or(claim.CreationTimestamp.Compare(than.CreationTimestamp.Time), cmp.Compare(than.Name, claim.Name)) > 0
}

// endedAfter reports whether a later claim came up current, which a loop would not allow.
func endedAfter(last *v1.NodeClaim, claims []*v1.NodeClaim, verdicts []Verdict) bool {
	for i, claim := range claims {
		if verdicts[i].State == Current && claim.CreationTimestamp.After(last.CreationTimestamp.Time) &&
			kube.TrueCondition(claim, v1.ConditionTypeInitialized) != nil {
			return true
		}
	}
	return false
}

func (f *loopFinder) consider(e *evaluator, claim *v1.NodeClaim, c *causes) {
	if c.launched == nil {
		return
	}
	if !c.pool && !c.class && e.Now.Sub(c.launched.LastTransitionTime.Time).Abs() >= flap && newer(claim, f.witness) {
		if i := slices.IndexFunc(c.requirements, func(r *provider.Requirement) bool {
			return !relabelled(r.Key) && failsOwnSpec(e.rules, claim, r.Key)
		}); i >= 0 {
			f.proof, f.witness = provedLoop(c.requirements[i], claim), claim
		}
	}

	if c.marked == nil || c.marked.Reason == ReasonRequirements {
		return
	}
	// An edit since the launch may be the very fix. It also changes the mark's reason, and keeps its time.
	if c.pool || e.class.doubt != "" || c.class && !e.classUneditedSince(claim) {
		return
	}
	created, drifted := claim.CreationTimestamp.Time, c.marked.LastTransitionTime.Time
	initialized := kube.TrueCondition(claim, v1.ConditionTypeInitialized)
	young := drifted.Sub(created) <= youth || initialized != nil && drifted.Before(initialized.LastTransitionTime.Time)
	if !young || e.Now.Sub(drifted).Abs() < flap {
		return
	}
	if l, _ := e.launchOf(claim); l != nil && editsASelector(l.classChanges) {
		return
	}
	hash, _ := poolStamp(claim)
	key := launchKey{c.marked.Reason, hash, claim.Annotations[e.class.key], claim.Status.ImageID}
	if f.young == nil {
		f.young = map[launchKey]*generations{}
	}
	g := f.young[key]
	if g == nil {
		g = &generations{firstDrift: drifted}
		f.young[key] = g
	}
	g.count++
	if drifted.Before(g.firstDrift) {
		g.firstDrift = drifted
	}
	if newer(claim, g.newest) {
		g.newest = claim
	}
}

func (f *loopFinder) result(in Input, verdicts []Verdict) *Loop {
	if f.proof != nil && !endedAfter(f.witness, in.NodeClaims, verdicts) {
		return f.proof
	}
	var found *generations
	for _, g := range f.young {
		// A claim created just after another drifted may have raced the same edit.
		again := g.count > 1 && g.newest.CreationTimestamp.Sub(g.firstDrift) >= flap
		if again && (found == nil || newer(g.newest, found.newest)) {
			found = g
		}
	}
	if found == nil || endedAfter(found.newest, in.NodeClaims, verdicts) {
		return nil
	}
	newest := verdicts[slices.Index(in.NodeClaims, found.newest)]
	message := fmt.Sprintf("Inferred: %d claims, one after another, drifted with %s soon after they were created.", found.count, newest.Reason)
	for _, c := range newest.Changes {
		if c.Basis == BasisObserved && c.From != nil && c.To != nil {
			message += fmt.Sprintf(" The newest has %v where %s of %s has %v.", c.From, c.Path, c.Object, c.To)
		}
	}
	return &Loop{Reason: newest.Reason, Inferred: true, Message: message}
}

func provedLoop(r *provider.Requirement, claim *v1.NodeClaim) *Loop {
	got := "the provider does not set that label"
	if value, present := r.Value(claim.Labels); present {
		got = "the provider sets it to " + value
	}
	return &Loop{Reason: ReasonRequirements, Label: r.Key, Message: fmt.Sprintf(
		"The pool requires %s %s and %s, so every replacement drifts too. Change or remove the requirement.", r.Key, r.Text, got)}
}

// failsOwnSpec reports whether a claim fails the requirement that it was itself launched with.
func failsOwnSpec(rules *provider.Rules, claim *v1.NodeClaim, key string) bool {
	own := ownRequirement(rules, claim, key)
	return own != nil && !own.Allows(claim.Labels)
}

// ownRequirement returns what a claim's spec demands of a label, or nil.
func ownRequirement(rules *provider.Rules, claim *v1.NodeClaim, key string) *provider.Requirement {
	var own []v1.NodeSelectorRequirementWithMinValues
	for _, r := range claim.Spec.Requirements {
		if rules.LabelKey(r.Key) == key {
			own = append(own, r)
		}
	}
	if merged, _ := rules.Requirements(own); len(merged) > 0 { // One that cannot be read proves nothing.
		return &merged[0]
	}
	return nil
}

// relabelled finds the labels that change on a running node when its reservation lapses.
func relabelled(key string) bool {
	return key == v1.CapacityTypeLabelKey || strings.Contains(key, "reservation")
}
