package interruption

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

func (cl *classifier) readNode() {
	if cl.Node == nil {
		return
	}
	for i := range cl.Node.Spec.Taints {
		cl.readTaint(&cl.Node.Spec.Taints[i])
	}
	for i := range cl.Node.Status.Conditions {
		cl.readNodeCondition(&cl.Node.Status.Conditions[i])
	}
}

func (cl *classifier) readTaint(taint *corev1.Taint) {
	if taint.Key == v1.DisruptedTaintKey && !cl.rebooting() {
		cl.add(fromDeletion, unknown(noEvidence))
	}
	mark, ok := cl.Providers.Signal(taint.Key)
	if !ok || mark.Taint == "" {
		return
	}
	var at time.Time
	if taint.TimeAdded != nil {
		at = taint.TimeAdded.Time
	}
	if mark.Cause == "" || cl.Node.Labels[mark.Label] != mark.LabelValue {
		cl.add(fromObject, unknown("The Node has the taint "+taint.Key+", which alone does not tell preemption from maintenance."))
	} else {
		cl.add(fromObject, observed(Cause(mark.Cause), at, "The Node has the taint "+taint.Key+"."))
	}
}

func (cl *classifier) readNodeCondition(c *corev1.NodeCondition) {
	at := c.LastTransitionTime.Time
	if c.Type == corev1.NodeReady {
		// Any graceful shutdown looks like this, a reboot too. Only some providers end the node for it.
		if c.Status != corev1.ConditionTrue && c.Reason == "KubeletNotReady" && c.Message == "node is shutting down" && (cl.onInterruption || cl.deletesOnShutdown()) {
			t := inferred(InstanceTerminated, at, "The kubelet reports that the node is shutting down, which does not tell preemption from any other shutdown.")
			cl.signals = append(cl.signals, signal{Termination: t, origin: fromObject, mayFollowDeletion: true})
		}
		return
	}
	if c.Status != corev1.ConditionTrue {
		return
	}
	mark, ok := cl.Providers.Signal(string(c.Type))
	if !ok || mark.Condition == "" {
		return
	}
	source := "The Node's " + string(c.Type) + " condition"
	if t, ok := azureMessage(c.Message, at, source); ok {
		cl.signals = append(cl.signals, signal{Termination: t, origin: fromObject, mayFollowDeletion: t.Cause.generic()})
	} else if mark.Cause != "" {
		cl.add(fromObject, inferred(Cause(mark.Cause), at, source+" is True, with a message that this version does not know."))
	}
}

func (cl *classifier) deletesOnShutdown() bool {
	if c := cl.NodeClaim; c != nil && c.Spec.NodeClassRef != nil && cl.Providers.For(c.Spec.NodeClassRef.GroupKind()).DeletesOnShutdown {
		return true
	}
	return cl.Providers.ForProviderID(cl.providerID()).DeletesOnShutdown
}

// azureMessage reads messages such as "Preempt Scheduled: Fri, 25 Dec 2026 10:00:30 GMT. …".
// The condition's reason is no help: it is SpotEvictionIncoming even for advice.
func azureMessage(message string, at time.Time, source string) (Termination, bool) {
	head, rest, _ := strings.Cut(message, ":")
	eventType, _, _ := strings.Cut(strings.TrimSpace(head), " ")
	t, ok := azureEvent(eventType, at, source)
	date, _, _ := strings.Cut(rest, ".")
	if deadline, err := parseTime(strings.TrimSpace(date)); err == nil && t.Cause != RebalanceRecommendation {
		t.Deadline = deadline
	}
	return t, ok
}

// azureEvent classifies one type of Azure Scheduled Event.
func azureEvent(eventType string, at time.Time, source string) (Termination, bool) {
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
	t := observed(cause, at, source+" announces "+eventType+".")
	// A freeze pauses the machine for seconds, and its pods stay.
	t.Advisory = t.Advisory || eventType == "Freeze"
	return t, true
}
