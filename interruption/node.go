package interruption

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	handlerPrefix       = "aws-node-termination-handler/"
	gcpTerminationTaint = "cloud.google.com/impending-node-termination"
	gcpMaintenanceLabel = "cloud.google.com/active-node-maintenance"
)

func (q *inquiry) readNode() {
	if q.Node == nil {
		return
	}
	for i := range q.Node.Spec.Taints {
		q.readTaint(&q.Node.Spec.Taints[i])
	}
	for i := range q.Node.Status.Conditions {
		q.readNodeCondition(&q.Node.Status.Conditions[i])
	}
}

func (q *inquiry) readTaint(taint *corev1.Taint) {
	var at time.Time
	if taint.TimeAdded != nil {
		at = taint.TimeAdded.Time
	}
	var cause Cause
	switch taint.Key {
	case v1.DisruptedTaintKey:
		q.add(fromDeletion, unknown(noEvidence))
		return
	case handlerPrefix + "spot-itn":
		cause = SpotInterrupt
	case handlerPrefix + "rebalance-recommendation":
		cause = RebalanceRecommendation
	case handlerPrefix + "scheduled-maintenance":
		cause = ScheduledChange
	case handlerPrefix + "asg-lifecycle-termination":
		cause = InstanceTerminated
	case gcpTerminationTaint:
		if q.Node.Labels[gcpMaintenanceLabel] != "ONGOING" {
			q.add(fromObject, unknown("The Node has the taint "+gcpTerminationTaint+", which does not tell preemption from maintenance."))
			return
		}
		cause = ScheduledChange
	default:
		return
	}
	q.add(fromObject, observed(cause, at, "The Node has the taint "+taint.Key+"."))
}

func (q *inquiry) readNodeCondition(c *corev1.NodeCondition) {
	at := c.LastTransitionTime.Time
	switch c.Type {
	case "PreemptionScheduled", "VMEventScheduled":
		if c.Status != corev1.ConditionTrue {
			return
		}
		witness := "The Node's " + string(c.Type) + " condition"
		if t, ok := azureMessage(c.Message, at, witness); ok {
			q.signals = append(q.signals, signal{Termination: t, source: fromObject, mayBeEcho: t.Cause.generic()})
		} else if c.Type == "PreemptionScheduled" {
			q.add(fromObject, inferred(SpotInterrupt, at, witness+" is True, with a message that this version does not know."))
		}
	case corev1.NodeReady:
		// Any graceful shutdown looks like this, a reboot too. Only on GCP does Karpenter end the node for it.
		if c.Status != corev1.ConditionTrue && c.Reason == "KubeletNotReady" && c.Message == "node is shutting down" && (q.onInterruption || q.onGCP()) {
			t := inferred(InstanceTerminated, at, "The kubelet reports that the node is shutting down, which does not tell preemption from any other shutdown.")
			q.signals = append(q.signals, signal{Termination: t, source: fromObject, mayBeEcho: true})
		}
	}
}

func (q *inquiry) onGCP() bool {
	if c := q.NodeClaim; c != nil && c.Spec.NodeClassRef != nil && c.Spec.NodeClassRef.Kind == "GCENodeClass" {
		return true
	}
	return strings.HasPrefix(q.providerID(), "gce://")
}

// azureMessage reads messages such as "Preempt Scheduled: Fri, 25 Dec 2026 10:00:30 GMT. …".
// The condition's reason is no help: it is SpotEvictionIncoming even for advice.
func azureMessage(message string, at time.Time, witness string) (Termination, bool) {
	head, rest, _ := strings.Cut(message, ":")
	eventType, _, _ := strings.Cut(strings.TrimSpace(head), " ")
	t, ok := azureEvent(eventType, at, witness)
	date, _, _ := strings.Cut(rest, ".")
	if deadline, err := parseTime(strings.TrimSpace(date)); err == nil && t.Cause != RebalanceRecommendation {
		t.Deadline = deadline
	}
	return t, ok
}

// azureEvent classifies one type of Azure Scheduled Event.
func azureEvent(eventType string, at time.Time, witness string) (Termination, bool) {
	var cause Cause
	switch eventType {
	case "Preempt":
		cause = SpotInterrupt
	case "Terminate":
		cause = InstanceTerminated
	case "Reboot", "Redeploy", "Freeze":
		cause = ScheduledChange
	case "SpotRebalanceRecommendation":
		cause = RebalanceRecommendation
	default:
		return Termination{}, false
	}
	t := observed(cause, at, witness+" announces "+eventType+".")
	// A freeze pauses the machine for seconds, and its pods stay.
	t.Advisory = t.Advisory || eventType == "Freeze"
	return t, true
}
