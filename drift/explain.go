package drift

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

const (
	requirementsPath = "spec.template.spec.requirements"
	kubeletHash      = "compatibility.karpenter.k8s.aws/kubelet-drift-hash"
)

// explanation gathers every cause of one claim's drift into its verdict.
type explanation struct {
	*evaluator
	claim   *v1.NodeClaim
	launch  *launch
	taken   snapshot.Taken
	verdict *Verdict
}

func (e *evaluator) explain(claim *v1.NodeClaim, c *causes, v *Verdict) {
	x := explanation{evaluator: e, claim: claim, verdict: v}
	if e.NodePool == nil {
		v.Origin, v.Partial, v.Message = OriginUnknown, true, c.doubt
		return
	}
	x.launch, x.taken = e.launchOf(claim)
	if c.pool {
		x.template()
	}
	for _, r := range c.requirements {
		x.add(requirementOrigin(r, claim), requirementChange(e.poolName, r, claim))
	}
	if c.class {
		x.classHash()
	}
	explained := v.Reason == ReasonNodePool && c.pool || v.Reason == ReasonRequirements && len(c.requirements) > 0 ||
		v.Reason == ReasonNodeClass && c.class
	for _, m := range c.mismatches {
		x.resolved(m.check, Change{Object: e.className, Path: m.Path, From: orAbsent(m.Has), To: orAbsent(m.Wants), Basis: BasisObserved, Message: m.Sentence})
		explained = explained || names(m.check, v.Reason)
	}
	if !explained {
		x.unseen(c.doubt)
	}
	if x.launch != nil {
		x.masked(c)
	}
	v.Origin = cmp.Or(v.Origin, OriginUnknown)
}

func (x *explanation) add(origin Origin, changes ...Change) {
	// Drift from the cloud may be tolerated, and must not hide an edit behind it.
	if x.verdict.Origin == "" || x.verdict.Origin == OriginCloud {
		x.verdict.Origin = origin
	}
	x.verdict.Changes = append(x.verdict.Changes, changes...)
}

func (x *explanation) say(sentence string) {
	x.verdict.Message = strings.TrimSpace(x.verdict.Message + " " + sentence)
}

func (x *explanation) template() {
	changes, complete := x.templateChanges(x.claim, x.launch)
	x.add(OriginNodePool, changes...)
	if !complete || len(changes) == 0 {
		x.verdict.Partial = true
		x.say("The old template could not be proved by its hash: only what the claim itself shows is listed, and there may be more.")
	}
}

func requirementChange(pool string, r *provider.Requirement, claim *v1.NodeClaim) Change {
	c := Change{Object: pool, Path: requirementsPath + "[" + r.Key + "]", To: r.Text, Basis: BasisObserved, Message: "the label is absent from the node"}
	if value, present := r.Value(claim.Labels); present {
		c.From, c.Message = value, "the node's label does not meet the requirement"
	}
	return c
}

// requirementOrigin allows for a lapsed reservation, which relabels a node that nobody touched.
func requirementOrigin(r *provider.Requirement, claim *v1.NodeClaim) Origin {
	if !relabelled(r.Key) || !failsOwnSpec(new(provider.Rules), claim, r.Key) {
		return OriginNodePool
	}
	// The lapse is the cause only if the pool would still take the node as it was launched.
	for _, own := range claim.Spec.Requirements {
		if own.Key == r.Key && own.Operator == corev1.NodeSelectorOpIn &&
			!slices.ContainsFunc(own.Values, func(value string) bool { return r.Allows(map[string]string{r.Key: value}) }) {
			return OriginNodePool
		}
	}
	return OriginCloud
}

func (x *explanation) classHash() {
	if x.launch == nil || !x.launch.sameClassKind {
		if x.classUneditedSince(x.claim) {
			x.hashMovedAlone()
			return
		}
		x.add(OriginNodeClass)
		x.verdict.Partial = true
		if ref := x.claim.Spec.NodeClassRef; ref != nil && ref.Name != x.NodeClass.GetName() {
			x.say(fmt.Sprintf("%s differs from %s/%s, which the claim was launched from.", x.className, ref.Kind, ref.Name))
		} else {
			x.say(fmt.Sprintf("The hash of %s went from %s to %s.", x.className, x.claim.Annotations[x.class.key], x.class.hash))
		}
		x.say("Naming the fields takes a snapshot, which nodedrift's controller stores at launch.")
		return
	}
	hashed := changesOf(x.className, BasisSnapshot, x.launch.classChanges, provider.EffectDrift)
	unknown := changesOf(x.className, BasisSnapshot, x.launch.classChanges, provider.EffectUnknown)
	for i := range unknown {
		unknown[i].Message = "nodedrift does not know whether this field is hashed"
	}
	switch {
	case len(hashed)+len(unknown) > 0:
		x.add(OriginNodeClass, slices.Concat(hashed, unknown)...)
	case x.class.doubt != "":
		x.add(OriginNodeClass)
		x.say(fmt.Sprintf("%s is back to what the claim was launched from, and Karpenter has yet to observe that.", x.className))
	default:
		x.hashMovedAlone()
	}
}

func (x *explanation) hashMovedAlone() {
	x.add(OriginUnknown)
	x.say(fmt.Sprintf("The hash of %s moved without a change to its spec. "+
		"A candidate is the cluster CA, which the AWS provider hashes too; another is an upgrade of Karpenter.", x.className))
}

// resolved explains drift from what the class resolves to, and says whether an edit caused it.
func (x *explanation) resolved(check *provider.Check, seen ...Change) {
	var edits []snapshot.Change
	if x.launch != nil && x.launch.sameClassKind {
		edits = under(x.launch.classChanges, check.Selector)
	}
	spec, _ := x.NodeClass.Object["spec"].(map[string]any)
	origin := OriginUnknown
	switch {
	case len(edits) > 0:
		origin = OriginNodeClass
		if !x.taken.AtLaunch && !strings.Contains(x.verdict.Message, lateSnapshot) {
			x.say(lateSnapshot)
		}
	case check.Selector == "", x.launch != nil && x.launch.sameClassKind && x.taken.AtLaunch, x.classUneditedSince(x.claim):
		origin = OriginCloud
	case check.ByID(spec) && len(seen) > 0:
		origin = OriginNodeClass
	}
	x.add(origin, changesOf(x.className, BasisSnapshot, edits, provider.EffectSelector)...)
	x.add(origin, seen...)
}

// masked adds the causes that only the snapshot shows, which Karpenter's first reason hides.
func (x *explanation) masked(c *causes) {
	for i := range x.rules.Checks {
		check := &x.rules.Checks[i]
		told := names(check, x.verdict.Reason) || slices.ContainsFunc(c.mismatches, func(m mismatch) bool { return m.check == check })
		if r := x.launch.resolution(check); !told && r.drifts() {
			changes := r.changes(x.className)
			if check.Uses == provider.UsesOne {
				changes[0].Message = "this drifts the node only if it has one of those that are gone"
			}
			x.resolved(check, changes...)
		}
	}
}

// classUneditedSince reports whether the objects prove that the class has the spec that a claim was launched from.
func (e *evaluator) classUneditedSince(claim *v1.NodeClaim) bool {
	if claim.Spec.NodeClassRef == nil || claim.Spec.NodeClassRef.Name != e.NodeClass.GetName() {
		return false
	}
	generation, launched := e.NodeClass.GetGeneration(), claim.CreationTimestamp
	if created := e.NodeClass.GetCreationTimestamp(); generation == 1 && !launched.Before(&created) {
		return true
	}
	// Karpenter resets this condition at every edit of the pool or its class.
	for _, c := range e.NodePool.GetConditions() {
		if c.Type == v1.ConditionTypeNodeRegistrationHealthy && c.Status == metav1.ConditionTrue {
			return e.NodePool.Status.NodeClassObservedGeneration == generation && c.LastTransitionTime.Before(&launched)
		}
	}
	return false
}

// unseen passes on a reason of Karpenter's that the objects do not bear out.
func (x *explanation) unseen(doubt string) {
	reason := x.verdict.Reason
	x.verdict.Partial = true
	check := x.check(reason)
	switch {
	case reason == ReasonNodePool || reason == ReasonRequirements:
		x.add(OriginNodePool)
		x.say(cmp.Or(doubt, "The NodePool no longer differs in that way. If it was reverted, Karpenter is about to clear the mark."))
	case reason == ReasonNodeClass && doubt == "" && x.claim.Annotations[kubeletHash] != "":
		x.add(OriginNodeClass)
		x.say("The class's hash shows no difference. This release of the AWS provider hashes spec.kubelet apart, so look there.")
	case reason == ReasonNodeClass:
		x.add(OriginNodeClass)
		x.say(cmp.Or(doubt, "The hash annotations show no difference. If the NodeClass was reverted, Karpenter is about to clear the mark."))
	case reason == reasonInstanceType:
		x.add(OriginCloud)
		x.say("The cloud no longer offers this instance type in this zone and capacity type. Its catalogue is not visible in Kubernetes.")
	case check != nil && x.NodeClass != nil:
		x.resolved(check, x.launch.resolution(check).changes(x.className)...)
		if check.Unseen != nil {
			x.say(check.Unseen(x.NodeClass, x.claim))
		}
	default:
		x.add(OriginUnknown)
		x.say(cmp.Or(doubt, "Karpenter gave this reason, and the objects show nothing more about it."))
	}
}

func (e *evaluator) check(reason string) *provider.Check {
	for i := range e.rules.Checks {
		if names(&e.rules.Checks[i], reason) {
			return &e.rules.Checks[i]
		}
	}
	return nil
}

func names(check *provider.Check, reason string) bool {
	return reason != "" && (check.Reason == reason || check.FormerReason == reason)
}

func orAbsent(text string) any {
	if text == "" {
		return nil
	}
	return text
}
