package drift

import (
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

// wholeSpec is the path of the one edit of a class that there is nothing to compare with.
const wholeSpec = "spec"

// classEdit is how a NodeClass manifest differs from the class as it stands.
type classEdit struct {
	proposed snapshot.Object
	// defaults are the seeming removals, left out of edits, of what the API server fills in.
	edits, defaults []snapshot.Change
	// hashed, unknown and selectors are edits by their effect, the last for each of the provider's checks.
	hashed, unknown []Change
	selectors       map[*provider.Check][]Change

	hashChanged bool
	// key is the hash annotation, and hash its value after the apply. A wrong hash equals no claim's.
	key, hash string
	// sinceLaunch is how the manifest differs from each snapshot.
	sinceLaunch map[*launch][]snapshot.Change
}

func (p *predictor) compareClass(manifest *unstructured.Unstructured) classEdit {
	after := p.after
	edit := classEdit{key: after.class.key, sinceLaunch: map[*launch][]snapshot.Change{}, selectors: map[*provider.Check][]Change{}}
	if manifest == nil {
		return edit
	}
	edit.proposed = snapshot.ClassObject(manifest, p.Providers)
	if after.NodeClass == nil {
		if !p.movesClass() {
			edit.edits = []snapshot.Change{{Path: wholeSpec, Effect: provider.EffectUnknown}}
			edit.unknown = changesOf(after.className, BasisObserved, edit.edits, provider.EffectUnknown)
		}
		return edit
	}
	live := snapshot.ClassObject(after.NodeClass, p.Providers)
	edit.proposed.HashVersion = live.HashVersion
	// A redacted dump has digests where the manifest has text.
	live, edit.proposed = live.RevealFrom(edit.proposed, p.Providers), edit.proposed.RevealFrom(live, p.Providers)
	edit.edits, edit.defaults = p.splitServerDefaults(p.diff(live, edit.proposed), edit.proposed)

	edit.hashed = changesOf(after.className, BasisReconstructed, edit.edits, provider.EffectDrift)
	edit.unknown = changesOf(after.className, BasisObserved, edit.edits, provider.EffectUnknown)
	for i := range after.rules.Checks {
		check := &after.rules.Checks[i]
		edit.selectors[check] = changesOf(after.className, BasisObserved, under(edit.edits, check.Selector), provider.EffectSelector)
	}

	// The annotation may hold a term that no object shows. XOR carries it over.
	spec := after.rules.SpecAt(live.HashVersion)
	hash := func(o snapshot.Object) uint64 {
		return after.rules.Hash(spec.WithDefaults(o.Spec).(map[string]any), live.HashVersion)
	}
	delta := hash(live) ^ hash(edit.proposed)
	edit.hashChanged = delta != 0 && len(edit.hashed) > 0
	if annotated, err := strconv.ParseUint(live.Hash, 10, 64); err == nil {
		edit.hash = strconv.FormatUint(annotated^delta, 10)
	}
	return edit
}

func (p *predictor) movesClass() bool { return p.after.className != p.className }

func (p *predictor) tallyClass(claim *v1.NodeClaim, now *causes, t *tally) {
	if len(p.class.unknown) > 0 && !p.restoresSnapshot(claim, now) {
		t.doubt(ReasonNodeClass, p.class.unknown...)
	}
	differs, doubt := p.after.classDiffers(claim)
	hash := claim.Annotations[p.class.key]
	switch {
	case hash != "" && hash == p.class.hash && doubt == "", p.restoresSnapshot(claim, now):
		t.classRestored = now.class
		t.settle(now.class, false, ReasonNodeClass, slices.Concat(p.class.hashed, p.class.unknown)...)
	case !p.class.hashChanged:
		t.settle(now.class, differs || now.class && doubt != "", ReasonNodeClass)
		if doubt != "" && p.movesClass() {
			t.doubt(ReasonNodeClass)
		} else if doubt != "" && t.lifted.Reason != "" {
			t.may.note(ReasonNodeClass)
			p.warn("RecoveryUnknown", p.className, "it could not be compared with some claims, so whether they recover is unknown: 'nodedrift status' says why")
		}
	case doubt != "" || p.class.key == "":
		t.settle(now.class, now.class, ReasonNodeClass)
		t.doubt(ReasonNodeClass, p.class.hashed...)
	default:
		// Karpenter passes over a claim without a hash, or with one of another version.
		compared := hash != "" && claim.Annotations[p.after.class.versionKey] == p.after.class.version
		t.settle(now.class, compared, ReasonNodeClass, p.class.hashed...)
		t.uncompared = !compared
	}
	for i := range p.after.rules.Checks {
		p.tallyCheck(claim, &p.after.rules.Checks[i], now, t)
	}
}

func (p *predictor) tallyCheck(claim *v1.NodeClaim, check *provider.Check, now *causes, t *tally) {
	drifted := slices.ContainsFunc(now.mismatches, func(m mismatch) bool { return m.check.Reason == check.Reason }) ||
		now.marked != nil && names(check, now.marked.Reason)
	edits := p.class.selectors[check]
	if len(edits) == 0 && t.classRestored && len(under(p.class.edits, check.Selector)) > 0 {
		// The field that chooses is hashed, so the hash has proved it back to what the claim was launched from.
		t.settle(drifted, false, check.Reason)
		if check.Resolved != "" {
			t.may.note(check.Reason) // It may resolve to something else by now.
		}
		return
	}
	if len(edits) == 0 {
		if p.movesClass() && (drifted || t.lifted.Reason != "") {
			// It will be judged by what another class resolves to, perhaps the one that it was launched from.
			drifted = slices.ContainsFunc(p.after.tests, func(c classTest) bool {
				_, fails := c.test(claim, p.Nodes[claim.Status.NodeName])
				return fails && c.check.Reason == check.Reason
			})
		}
		t.settle(drifted, drifted, check.Reason)
		if t.lifted.Reason != "" {
			p.tallyMasked(claim, check, drifted, t)
		}
		return
	}
	since, known := p.sinceLaunch(claim)
	if !known || len(under(since, check.Selector)) > 0 || !p.launchedBySnapshotSelector(claim, check) {
		t.settle(drifted, drifted, check.Reason)
		t.doubt(check.Reason, edits...)
		return
	}
	t.launchedAlike = true
	t.settle(drifted, false, check.Reason, edits...)
	if !check.Pinned(p.class.proposed.Spec) {
		t.may.note(check.Reason, edits...) // The same selector may find something else by now.
	}
}

// tallyMasked looks in the snapshot for drift that stays when another cause is lifted. Karpenter's
// mark shows only its first reason.
func (p *predictor) tallyMasked(claim *v1.NodeClaim, check *provider.Check, drifted bool, t *tally) {
	l, _ := p.after.launchOf(claim)
	if l == nil || !l.sameClassKind {
		return
	}
	moved := l.resolution(check).drifts()
	if moved {
		t.may.note(check.Reason)
	}
	if (drifted || moved) && editsASelector(under(l.classChanges, check.Selector)) {
		t.editPersists = true
	}
}

// launchedBySnapshotSelector doubts a snapshot taken after launch, whose selector may already have
// been edited, unless it resolved to the very image that the claim runs.
func (p *predictor) launchedBySnapshotSelector(claim *v1.NodeClaim, check *provider.Check) bool {
	l, taken := p.launchOf(claim)
	if taken.AtLaunch {
		return true
	}
	if check.Selector != p.after.rules.ImageTerms || check.Prove == nil || claim.Status.ImageID == "" {
		return false
	}
	test := check.Prove(&unstructured.Unstructured{Object: map[string]any{"spec": l.NodeClass.Spec, "status": l.NodeClass.Resolved}})
	if test == nil {
		return false
	}
	_, fails := test(claim, nil)
	return !fails
}

// restoresSnapshot reports whether the manifest undoes the edit that drifted the claim's hash.
func (p *predictor) restoresSnapshot(claim *v1.NodeClaim, now *causes) bool {
	if !now.class || !p.class.hashChanged && len(p.class.unknown) == 0 {
		return false
	}
	// After an upgrade a drifted claim has the new hash version and its old hash, and can never recover.
	if l, _ := p.launchOf(claim); l == nil || l.NodeClass == nil || l.NodeClass.HashVersion != p.after.class.version {
		return false
	}
	since, known := p.sinceLaunch(claim)
	return known && !slices.ContainsFunc(since, func(c snapshot.Change) bool {
		return c.Effect == provider.EffectDrift || c.Effect == provider.EffectUnknown
	})
}

func (p *predictor) sinceLaunch(claim *v1.NodeClaim) (changes []snapshot.Change, known bool) {
	l, _ := p.launchOf(claim)
	if l == nil || l.NodeClass == nil || l.NodeClass.Kind != p.class.proposed.Kind {
		return nil, false
	}
	changes, known = p.class.sinceLaunch[l]
	if !known {
		changes = slices.DeleteFunc(p.diff(*l.NodeClass, p.class.proposed), func(c snapshot.Change) bool {
			return slices.ContainsFunc(p.class.defaults, func(d snapshot.Change) bool { return reflect.DeepEqual(c, d) })
		})
		p.class.sinceLaunch[l] = changes
	}
	return changes, true
}
