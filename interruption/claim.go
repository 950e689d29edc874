package interruption

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/provider"
)

const noEvidence = "Nothing shows why, as after a manual delete or once the Events have expired."

func (cl *classifier) readDeletion() {
	if c := cl.NodeClaim; c != nil && c.DeletionTimestamp != nil {
		cl.deleted = c.DeletionTimestamp.Time
	}
	if n := cl.Node; n != nil && n.DeletionTimestamp != nil {
		cl.deleted = kube.Earliest(cl.deleted, n.DeletionTimestamp.Time)
	}
	if !cl.deleted.IsZero() {
		cl.add(fromDeletion, unknown(noEvidence))
	}
}

func (cl *classifier) readClaim() {
	claim := cl.NodeClaim
	if claim == nil {
		return
	}
	for i := range claim.Status.Conditions {
		c := &claim.Status.Conditions[i]
		if c.Status != metav1.ConditionTrue {
			continue
		}
		switch c.Type {
		case v1.ConditionTypeDisruptionReason:
			if cl.rebooting() {
				continue
			}
			// Only the message holds the value in every Karpenter version.
			reason := c.Message
			if disruptionCause(reason) == Unknown && c.Reason != v1.ConditionTypeDisruptionReason {
				reason = c.Reason
			}
			cl.add(fromObject, disruption(reason, c.LastTransitionTime.Time, "The NodeClaim's DisruptionReason condition"))
		case v1.ConditionTypeInstanceTerminating:
			cl.released = kube.Earliest(cl.released, c.LastTransitionTime.Time)
			cl.add(fromDeletion, unknown(noEvidence))
		case ConditionInterrupted:
			cl.readCondition(c.Reason, c.Message, c.LastTransitionTime.Time)
		}
	}
	if cl.deleted.IsZero() {
		return
	}
	if after := claim.Spec.ExpireAfter.Duration; after != nil && !claim.CreationTimestamp.IsZero() {
		if expiry := claim.CreationTimestamp.Add(*after).Truncate(time.Second); !cl.deleted.Before(expiry) {
			cl.add(fromObject, inferred(Expired, cl.deleted, fmt.Sprintf("The NodeClaim was deleted once it had reached its expireAfter of %s.", *after)))
		}
	}
	if deadline, err := time.Parse(time.RFC3339, claim.Annotations[v1.NodeClaimTerminationTimestampAnnotationKey]); err == nil {
		// The annotation supersedes Events, which may hold an earlier value of it.
		cl.grace = deadline
		cl.inferRepair()
	}
}

// rebooting reports a repair that keeps the node, which Karpenter 1.15 gives a DisruptionReason too.
// If the reboot fails, the claim is deleted.
func (cl *classifier) rebooting() bool {
	return cl.NodeClaim != nil && cl.deleted.IsZero() && slices.ContainsFunc(cl.NodeClaim.Status.Conditions, func(c status.Condition) bool {
		return c.Type == "Rebooting" && c.Status == metav1.ConditionTrue
	})
}

// disruptionCause maps Karpenter's reason, which through 1.5 may end in /Replace or /Delete.
func disruptionCause(reason string) Cause {
	reason, _, _ = strings.Cut(reason, "/")
	switch strings.ToLower(strings.TrimSpace(reason)) {
	case "drifted":
		return Drifted
	case "underutilized":
		return Underutilized
	case "empty":
		return Empty
	case "unhealthy":
		return NodeRepair
	}
	return Unknown
}

func disruption(reason string, at time.Time, source string) Termination {
	cause := disruptionCause(reason)
	if cause == Unknown {
		return unknown(fmt.Sprintf("%s gives the reason %.63q, which this version does not know.", source, reason))
	}
	return observed(cause, at, fmt.Sprintf("%s says %.63q.", source, reason))
}

// repairSkew allows for Karpenter's clock, which sets the deadline, running ahead of the API server's.
const repairSkew = 2 * time.Second

// inferRepair recognises repair through Karpenter 1.14, which leaves no reason behind. An unhealthy
// node alone is no proof, since repair is off by default: the sign is a deadline of "now".
func (cl *classifier) inferRepair() {
	if cl.Node == nil || cl.grace.After(cl.deleted.Add(repairSkew)) {
		return
	}
	for _, r := range cl.repairs() {
		for _, c := range cl.Node.Status.Conditions {
			if c.Type == r.Condition && c.Status == r.Status && !c.LastTransitionTime.Add(r.After).After(cl.deleted.Add(repairSkew)) {
				cl.add(fromObject, inferred(NodeRepair, cl.deleted,
					fmt.Sprintf("The NodeClaim was deleted with no time to drain while the Node's %s condition was %s.", r.Condition, r.Status)))
			}
		}
	}
}

func (cl *classifier) repairs() []provider.Repair {
	if ref := cl.NodeClaim.Spec.NodeClassRef; ref != nil {
		if repairs := cl.Providers.For(ref.GroupKind()).Repairs; len(repairs) > 0 {
			return repairs
		}
	}
	if repairs := cl.Providers.ForProviderID(cl.providerID()).Repairs; len(repairs) > 0 {
		return repairs
	}
	// Every known provider repairs a node that is not Ready, and none sooner than this.
	return []provider.Repair{
		{Condition: corev1.NodeReady, Status: corev1.ConditionFalse, After: 10 * time.Minute},
		{Condition: corev1.NodeReady, Status: corev1.ConditionUnknown, After: 10 * time.Minute},
	}
}

func (cl *classifier) providerID() string {
	if cl.NodeClaim != nil && cl.NodeClaim.Status.ProviderID != "" {
		return cl.NodeClaim.Status.ProviderID
	}
	if cl.Node != nil {
		return cl.Node.Spec.ProviderID
	}
	return ""
}
