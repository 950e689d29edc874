package differential_test

import (
	"reflect"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
)

// finding is how the plan for one claim compares with what Karpenter then did.
type finding string

const (
	agreed finding = "agreed"
	// undecidable is a MayDrift that the objects leave no way round.
	undecidable finding = "undecidable"
	// selectsNothing is a class that names what does not exist. Karpenter stops judging until it resolves
	// again, but passes over a security group that is only one of several.
	selectsNothing finding = "selects nothing"
	// recoveredUnsaid is a drifted claim that a selector's edit brought back. A plan has no "may recover".
	recoveredUnsaid finding = "recovered unsaid"
	// secondCause is a WillRecover for a claim whose subnet or groups had meanwhile left the class, which
	// no object shows while Karpenter gives another reason.
	secondCause finding = "second cause"

	disagreed     finding = "DISAGREED"
	needlessDoubt finding = "NEEDLESS DOUBT"
)

// trial is one claim under one edit.
type trial struct {
	*walk
	// age is the index of the specs that the claim was launched from.
	age                     int
	classBefore, classAfter *awsv1.EC2NodeClass
	claim                   *v1.NodeClaim
	// before and after are Karpenter's reasons.
	before, after string
	planned       drift.Outcome
}

func (t trial) happened() drift.Effect {
	switch {
	case t.before == "" && t.after != "":
		return drift.WillDrift
	case t.before != "" && t.after == "":
		return drift.WillRecover
	}
	return ""
}

// open reports whether the objects leave open that the claim drifts for a reason.
func (t trial) open(reason string) bool {
	s, ok := selectors[reason]
	return ok && t.AWS && (!resolved(t.classBefore) || !s.decided(t.classBefore, &t.classAfter.Spec, t.claim))
}

func differ(a, b specs, reason string) bool {
	field := selectors[reason].field
	return !reflect.DeepEqual(a.Class[field], b.Class[field])
}

func (t trial) judge() finding {
	reasons, stopped := lo.Keys(selectors), !resolved(t.classAfter)
	switch planned, happened := t.planned.Effect, t.happened(); {
	case planned == drift.MayDrift:
		if t.open(t.after) || (t.after == "" || stopped) && slices.ContainsFunc(reasons, t.open) {
			return undecidable
		}
		return needlessDoubt
	case planned == happened:
		// Karpenter gives the first reason only, which may be one that we could not know. A zone that has
		// lost its subnets has no offerings, which it notices once a claim is an hour old.
		if planned != drift.WillDrift || t.planned.Reason == t.after || t.open(t.after) || t.after == "InstanceTypeNotFound" {
			return agreed
		}
		if stopped && t.saysIfItExists() {
			return selectsNothing
		}
	case stopped && (planned == drift.WillRecover || planned == drift.WillDrift && t.saysIfItExists()):
		return selectsNothing
	case planned == drift.WillDrift && t.planned.Reason == "SecurityGroupDrift" && t.after == "":
		if t.hasCaveat() && t.addsMissingGroup() {
			return selectsNothing
		}
	case planned == drift.WillDrift && t.before != "" && t.after == t.planned.Reason && !resolved(t.classBefore):
		return selectsNothing // The old mark was only still there because Karpenter had stopped judging.
	case planned == "" && happened == drift.WillRecover:
		if slices.ContainsFunc(reasons, func(reason string) bool { return differ(t.previous, t.current, reason) }) {
			return recoveredUnsaid
		}
	case planned == drift.WillRecover && t.after != "AMIDrift" && differ(t.launched[t.age], t.previous, t.after):
		return secondCause
	}
	return disagreed
}

// saysIfItExists reports whether a WillDrift rests on a selector, and warned if that is the one to fail.
func (t trial) saysIfItExists() bool {
	s, ok := selectors[t.planned.Reason]
	return ok && (s.resolved(t.classAfter) || t.hasCaveat())
}

func (t trial) hasCaveat() bool {
	return slices.ContainsFunc(t.planned.Changes, func(c drift.Change) bool { return c.Message != "" })
}

func (t trial) addsMissingGroup() bool {
	added := missing(t.classAfter.Spec.SecurityGroupSelectorTerms, t.classBefore.Spec.SecurityGroupSelectorTerms)
	return slices.ContainsFunc(added, func(term awsv1.SecurityGroupSelectorTerm) bool {
		return term.ID != "" && !slices.ContainsFunc(t.classAfter.Status.SecurityGroups, func(g awsv1.SecurityGroup) bool { return g.ID == term.ID })
	})
}
