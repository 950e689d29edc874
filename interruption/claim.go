package interruption

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
)

const noEvidence = "The node is going away and nothing shows why, as after a manual delete or once its Events have expired."

func (q *inquiry) readDeletion() {
	if c := q.NodeClaim; c != nil && c.DeletionTimestamp != nil {
		q.deleted = c.DeletionTimestamp.Time
	}
	if n := q.Node; n != nil && n.DeletionTimestamp != nil {
		q.deleted = earliest(q.deleted, n.DeletionTimestamp.Time)
	}
	if !q.deleted.IsZero() {
		q.add(fromDeletion, unknown(noEvidence))
	}
}

func (q *inquiry) readClaim() {
	claim := q.NodeClaim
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
			// Only the message holds the value in every Karpenter version.
			reason := c.Message
			if disruptionCause(reason) == Unknown && c.Reason != v1.ConditionTypeDisruptionReason {
				reason = c.Reason
			}
			q.add(fromObject, disruption(reason, c.LastTransitionTime.Time, "The NodeClaim's DisruptionReason condition"))
		case v1.ConditionTypeInstanceTerminating:
			q.released = earliest(q.released, c.LastTransitionTime.Time)
			q.add(fromDeletion, unknown(noEvidence))
		case ConditionInterrupted:
			q.readCondition(c.Reason, c.Message, c.LastTransitionTime.Time)
		}
	}
	if q.deleted.IsZero() {
		return
	}
	if after := claim.Spec.ExpireAfter.Duration; after != nil && !claim.CreationTimestamp.IsZero() {
		if expiry := claim.CreationTimestamp.Add(*after).Truncate(time.Second); !q.deleted.Before(expiry) {
			q.add(fromObject, inferred(Expired, q.deleted, fmt.Sprintf("The NodeClaim was deleted once it had reached its expireAfter of %s.", *after)))
		}
	}
	if deadline, err := time.Parse(time.RFC3339, claim.Annotations[v1.NodeClaimTerminationTimestampAnnotationKey]); err == nil {
		// The annotation supersedes Events, which may hold an earlier value of it.
		q.grace = deadline
		q.inferRepair()
	}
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

func disruption(reason string, at time.Time, witness string) Termination {
	cause := disruptionCause(reason)
	if cause == Unknown {
		return unknown(fmt.Sprintf("%s gives the reason %.63q, which this version does not know.", witness, reason))
	}
	return observed(cause, at, fmt.Sprintf("%s says %.63q.", witness, reason))
}

// repairSkew allows for Karpenter's clock, which sets the deadline, running ahead of the API server's.
const repairSkew = 2 * time.Second

// inferRepair recognises repair through Karpenter 1.14, which leaves no reason behind. An unhealthy
// node alone is no proof, since repair is off by default: the sign is a deadline of "now".
func (q *inquiry) inferRepair() {
	if q.Node == nil || q.grace.After(q.deleted.Add(repairSkew)) {
		return
	}
	for _, r := range q.repairs() {
		for _, c := range q.Node.Status.Conditions {
			if c.Type == r.Condition && c.Status == r.Status && !c.LastTransitionTime.Add(r.After).After(q.deleted.Add(repairSkew)) {
				q.add(fromObject, inferred(NodeRepair, q.deleted,
					fmt.Sprintf("The NodeClaim was deleted with no time to drain while the Node's %s condition was %s.", r.Condition, r.Status)))
			}
		}
	}
}

func (q *inquiry) repairs() []provider.Repair {
	if ref := q.NodeClaim.Spec.NodeClassRef; ref != nil {
		if repairs := q.Providers.For(ref.GroupKind()).Repairs; len(repairs) > 0 {
			return repairs
		}
	}
	if repairs := q.Providers.ForProviderID(q.providerID()).Repairs; len(repairs) > 0 {
		return repairs
	}
	// Every known provider repairs a node that is not Ready, and none sooner than this.
	return []provider.Repair{
		{Condition: corev1.NodeReady, Status: corev1.ConditionFalse, After: 10 * time.Minute},
		{Condition: corev1.NodeReady, Status: corev1.ConditionUnknown, After: 10 * time.Minute},
	}
}

func (q *inquiry) providerID() string {
	if q.NodeClaim != nil && q.NodeClaim.Status.ProviderID != "" {
		return q.NodeClaim.Status.ProviderID
	}
	if q.Node != nil {
		return q.Node.Spec.ProviderID
	}
	return ""
}
