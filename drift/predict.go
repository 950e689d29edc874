package drift

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

// Effect is what an edit would do to one claim.
type Effect string

// The effects of an edit. A claim that is drifted and would stay so has none.
const (
	WillDrift Effect = "WillDrift"
	// MayDrift means that only the cloud, or a Karpenter that we do not know, can tell.
	MayDrift      Effect = "MayDrift"
	WillRecover   Effect = "WillRecover"
	WillBeDeleted Effect = "WillBeDeleted"
)

// Proposal is a NodePool and its class as they would be after an apply.
type Proposal struct {
	// NodePool is the proposed pool, with its defaults. It is nil if only the class is edited.
	NodePool *v1.NodePool
	// RawNodePool is optional: the same pool with any fields that its Go type lacks.
	RawNodePool *unstructured.Unstructured
	// NodeClass is the manifest of the class that the proposed pool refers to, or nil if there is none.
	NodeClass *unstructured.Unstructured
	// LiveNodeClass is that class as it stands. It is needed only when the pool moves to another class.
	LiveNodeClass *unstructured.Unstructured
}

// Forecast is what a [Proposal] would do to a pool's claims.
type Forecast struct {
	// Outcomes has one entry for each of the input's claims, in their order.
	Outcomes []Outcome
	// Changes are the edits that drift nodes or may, and Harmless the rest.
	Changes, Harmless []Change
	// Revert says that the proposal restores what some drifted claims were launched from, and drifts
	// only claims that were launched since.
	Revert   bool
	Warnings []Warning
}

// Outcome is what would happen to one claim. Effect is empty if nothing would.
type Outcome struct {
	Effect  Effect   `json:"effect"`
	Reason  string   `json:"reason,omitempty"`
	Changes []Change `json:"changes"`
}

type predictor struct {
	*evaluator
	// after judges claims by the proposed pool and the class as it stands.
	after           *evaluator
	class           classEdit
	templateChanged bool
	poolEdits       []snapshot.Change
	// decisive holds the keys of the requirements that drift or recover some claim.
	decisive map[string]bool
}

// Predict says which of a pool's claims a proposal would drift or recover. in.NodePool must not be
// nil. Claims that are being deleted are past affecting.
func Predict(in Input, proposal Proposal) Forecast {
	p := newPredictor(in, proposal)
	forecast := Forecast{Outcomes: make([]Outcome, len(in.NodeClaims))}
	var evidence revertEvidence
	for i, claim := range in.NodeClaims {
		t := p.tally(claim)
		if claim.DeletionTimestamp == nil {
			forecast.Outcomes[i] = t.outcome()
		}
		evidence.add(claim, &t, forecast.Outcomes[i].Effect)
	}
	forecast.Revert = p.isRevert(evidence)
	forecast.Changes, forecast.Harmless = p.sortEdits()
	forecast.Warnings = p.sortedWarnings()
	return forecast
}

func newPredictor(in Input, proposal Proposal) *predictor {
	p := &predictor{evaluator: newEvaluator(in), decisive: map[string]bool{}}
	next := in
	next.NodePool, next.RawNodePool = new(*cmp.Or(proposal.NodePool, in.NodePool)), nil
	next.NodePool.Annotations, next.NodePool.Status = nil, v1.NodePoolStatus{}
	if ref, old := next.NodePool.Spec.Template.Spec.NodeClassRef, in.NodePool.Spec.Template.Spec.NodeClassRef; ref != nil && (old == nil || *ref != *old) {
		next.NodeClass = proposal.LiveNodeClass
		if next.NodeClass == nil && proposal.NodeClass != nil && old != nil && ref.GroupKind() == old.GroupKind() {
			// A class that the manifests create is judged as an edit of the one that it takes over from.
			next.NodeClass = in.NodeClass
		}
	}
	p.after = newEvaluator(next)
	p.templateChanged = p.after.pool.hash != in.NodePool.Hash()
	if proposal.NodePool != nil {
		p.poolEdits = p.diff(withRawSpec(in.NodePool, in.RawNodePool), withRawSpec(proposal.NodePool, proposal.RawNodePool))
	}
	p.class = p.compareClass(proposal.NodeClass)
	for object, edits := range map[string][]snapshot.Change{p.poolName: p.poolEdits, p.after.className: p.class.edits} {
		for _, c := range edits {
			switch {
			case c.Path == wholeSpec:
				p.warn("NothingToCompare", object, "its manifest has nothing to be compared with, so every node may drift")
			case c.Effect != provider.EffectUnknown:
			case c.To == nil:
				p.warn("UnknownField", object, "nodedrift does not know what removing "+c.Path+" does: if the API server fills it in, spell it out in the manifest")
			default:
				p.warn("UnknownField", object, "nodedrift does not know what changing "+c.Path+" does: it is misspelt, or from a Karpenter or provider without rules")
			}
		}
	}
	return p
}

func withRawSpec(pool *v1.NodePool, raw *unstructured.Unstructured) snapshot.Object {
	o := snapshot.PoolObject(pool)
	if raw != nil {
		o.Spec, _ = raw.Object["spec"].(map[string]any)
	}
	return o
}

// tally is the evidence on one claim after the edit.
type tally struct {
	will, may, lifted Outcome
	// persists says that some cause of today's drift remains, and editPersists that an edit is among those.
	persists, editPersists bool
	// classRestored says that the class goes back to the hashed fields that the claim was launched from.
	classRestored bool
	// launchedAlike says that the claim's snapshot has the proposed selectors.
	launchedAlike bool
	// doubted says that something besides those selectors may drift it.
	doubted bool
	// hashWillDiffer and newlyFailed, the keys of requirements, are the causes behind will.
	hashWillDiffer bool
	newlyFailed    []string
	// uncompared says that an edit passes the claim by, so that it is no witness of what the edit restores.
	uncompared bool
}

func (o *Outcome) note(reason string, changes ...Change) {
	o.Reason, o.Changes = cmp.Or(o.Reason, reason), append(o.Changes, changes...)
}

func (t *tally) doubt(reason string, changes ...Change) {
	t.doubted = true
	t.may.note(reason, changes...)
}

// settle files one cause by whether it holds now and would hold afterwards.
func (t *tally) settle(now, afterwards bool, reason string, changes ...Change) {
	switch {
	case now && afterwards:
		t.persists, t.editPersists = true, t.editPersists || fromEdit(reason)
	case now:
		t.lifted.note(reason, changes...)
	case afterwards:
		t.will.note(reason, changes...)
		t.hashWillDiffer = t.hashWillDiffer || reason == ReasonNodePool || reason == ReasonNodeClass
	}
}

func fromEdit(reason string) bool {
	return reason == ReasonNodePool || reason == ReasonRequirements || reason == ReasonNodeClass
}

func (p *predictor) tally(claim *v1.NodeClaim) tally {
	now := p.causes(claim)
	t := tally{uncompared: now.launched == nil && len(p.class.edits) > 0}
	p.tallyTemplate(claim, &now, &t)
	if now.launched != nil {
		p.tallyRequirements(claim, &now, &t)
		p.tallyClass(claim, &now, &t)
	}
	// Karpenter's word stands, unless the objects show that it is about to take it back.
	if m := now.marked; m != nil && t.lifted.Reason != m.Reason {
		stands := !fromEdit(m.Reason) || now.doubt != ""
		t.settle(stands, stands, m.Reason)
	}
	return t
}

// restored allows for an image released meanwhile, which keeps the claim drifted but does not make a
// revert any less of one.
func (t *tally) restored() bool {
	return t.lifted.Reason != "" && !t.editPersists && t.will.Reason == "" && !t.doubted
}

func (t *tally) outcome() (outcome Outcome) {
	switch {
	case t.persists:
	case t.lifted.Reason != "":
		if t.restored() && t.may.Reason == "" {
			outcome, outcome.Effect = t.lifted, WillRecover
		}
	case t.will.Reason != "":
		outcome, outcome.Effect = t.will, WillDrift
	case t.may.Reason != "":
		outcome, outcome.Effect = t.may, MayDrift
	}
	if outcome.Effect != "" && outcome.Changes == nil {
		outcome.Changes = []Change{}
	}
	return outcome
}

func (p *predictor) tallyTemplate(claim *v1.NodeClaim, now *causes, t *tally) {
	if unknown := changesOf(p.poolName, BasisObserved, p.poolEdits, provider.EffectUnknown); len(unknown) > 0 {
		t.doubt(ReasonNodePool, unknown...)
	}
	hash, version := poolStamp(claim)
	if !p.templateChanged || hash == "" || version == "" {
		t.settle(now.pool, now.pool, ReasonNodePool)
		return
	}
	differs := hash != p.after.pool.hash
	if understood := p.pool.fromSpec && p.pool.doubt == "" && !p.needsProof && version == p.pool.version; understood || !differs {
		t.settle(now.pool, differs, ReasonNodePool, changesOf(p.poolName, BasisReconstructed, p.poolEdits, provider.EffectDrift)...)
		return
	}
	t.settle(now.pool, now.pool, ReasonNodePool)
	t.doubt(ReasonNodePool, changesOf(p.poolName, BasisObserved, p.poolEdits, provider.EffectDrift)...)
}

func (p *predictor) tallyRequirements(claim *v1.NodeClaim, now *causes, t *tally) {
	if p.after.requirementsDoubt != "" {
		t.doubt(ReasonRequirements)
		return
	}
	afterwards := failing(p.after.requirements, claim)
	among := func(list []*provider.Requirement, key string) bool {
		return slices.ContainsFunc(list, func(r *provider.Requirement) bool { return r.Key == key })
	}
	for _, r := range afterwards {
		already := among(now.requirements, r.Key)
		if !already {
			p.decisive[r.Key], t.newlyFailed = true, append(t.newlyFailed, r.Key)
		}
		t.settle(already, true, ReasonRequirements, requirementChange(p.poolName, r, claim))
	}
	for _, r := range now.requirements {
		if !among(afterwards, r.Key) {
			p.decisive[r.Key] = true
			edits := slices.DeleteFunc(slices.Clone(p.poolEdits), func(c snapshot.Change) bool { return p.requirementKey(c) != r.Key })
			t.settle(true, false, ReasonRequirements, changesOf(p.poolName, BasisObserved, edits, provider.EffectSelector)...)
		}
	}
}

// requirementKey returns the label that an edit is about, or "" if it is not to a requirement.
func (p *predictor) requirementKey(c snapshot.Change) string {
	rest, ok := strings.CutPrefix(c.Path, requirementsPath+"[")
	if end := strings.IndexAny(rest, "#]"); ok && end >= 0 {
		return p.rules.LabelKey(rest[:end])
	}
	return ""
}

func (p *predictor) sortEdits() (changes, harmless []Change) {
	changes, harmless = []Change{}, []Change{}
	file := func(object string, c snapshot.Change, isHarmless bool, message string) {
		change := Change{Object: object, Path: c.Path, From: c.From, To: c.To, Basis: BasisObserved}
		if c.Path == wholeSpec {
			message = "the class as it stands is not in the input"
		} else if c.Effect == provider.EffectUnknown {
			message = "nodedrift does not know this field"
		}
		if isHarmless || c.Effect == provider.EffectNone {
			harmless = append(harmless, change)
		} else {
			change.Message = message
			changes = append(changes, change)
		}
	}
	for _, c := range p.poolEdits {
		file(p.poolName, c, c.Effect == provider.EffectSelector && !p.decisive[p.requirementKey(c)] || c.Effect == provider.EffectDrift && !p.templateChanged, "")
	}
	for _, c := range p.class.edits {
		message := ""
		if c.Effect == provider.EffectSelector {
			message = "only the cloud knows what this selects"
		}
		file(p.after.className, c, c.Effect == provider.EffectDrift && !p.class.hashChanged, message)
	}
	return changes, harmless
}
