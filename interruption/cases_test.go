package interruption_test

import "github.com/nodedrift/nodedrift/interruption"

const handler = "aws-node-termination-handler/"

func preemption(message string) change {
	return nodeCondition("PreemptionScheduled", "True", "SpotEvictionIncoming", message, -1)
}

func notReady(since int) change {
	return nodeCondition("Ready", "Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.", since)
}

func shuttingDown(since int) change {
	return nodeCondition("Ready", "False", "KubeletNotReady", "node is shutting down", since)
}

type classifyCase struct {
	name string
	in   interruption.Input
	want *interruption.Termination
}

// classifyCases are synthetic. Their reasons and messages are those in the source of Karpenter and its providers.
func classifyCases() []classifyCase {
	return []classifyCase{
		// Staying.
		{"a healthy spot node", input(), nil},
		{"a claim that has merely drifted", input(condition("Drifted", "NodePoolDrifted", "NodePoolDrifted", -60)), nil},
		{"past its expiry but not deleted", input(expireAfter("1h")), nil},
		{"an abandoned disruption's Event", input(announced("Drifted", -10)), nil},
		{"an old Event with a reason we do not know", input(announced("Cheaper", -10)), nil},
		{"another node's Event", input(event("Node", "other", "other-uid", "SpotInterrupted", "", 0)), nil},
		{"a pod of the node's name", input(event("Pod", nodeName, "", "SpotInterrupted", "", 0)), nil},
		{"another instance's notice", input(notice(instance+"1", interruption.SpotInterrupt, 0)), nil},
		{"maintenance that the handler called off", input(nodeEvent("ScheduledEvent", -600), nodeEvent("Uncordon", -300)), nil},
		{"maintenance announced over an hour ago", input(nodeEvent("ScheduledEvent", -2*hour)), nil},
		{"maintenance announced again", input(nodeEvent("Uncordon", -600), nodeEvent("ScheduledEvent", -300)), seen(interruption.ScheduledChange, -300)},

		// Situations that operators report.
		{"the pod says Forceful Termination and the node SpotInterrupted", input(deleted, event("Pod", "app", "pod-uid", "Evicted", "Evicted pod: Forceful Termination", 1), nodeEvent("SpotInterrupted", 0)), spot(0)},
		{"a rebalance recommendation", input(claimEvent("SpotRebalanceRecommendation", -60)), advice(seen(interruption.RebalanceRecommendation, -60))},
		{"Azure preemption carried out by repair", input(azure, deleted, deadline(0), preemption("Preempt Scheduled: Fri, 25 Dec 2026 10:00:29 GMT.")), by(0, seen(interruption.SpotInterrupt, -1))},
		{"Azure preemption", input(azure, preemption("Preempt Scheduled: Fri, 25 Dec 2026 10:00:29 GMT.")), by(29, seen(interruption.SpotInterrupt, -1))},
		{"terminated follows a drift", input(disrupting("Drifted"), deleted, notice(instance, interruption.InstanceTerminated, 40), claimEvent("InstanceTerminating", 41)), seen(interruption.Drifted, -300)},
		{"terminated overtakes a drift", input(disrupting("Drifted"), deleted, claimEvent("InstanceTerminating", 0), claimEvent("TerminatingOnInterruption", 0)), seen(interruption.Drifted, -300)},
		{"terminated follows a spot notice", input(deleted, claimEvent("SpotInterrupted", 0), claimEvent("TerminatingOnInterruption", 0), notice(instance, interruption.InstanceTerminated, 120), claimEvent("InstanceTerminating", 121)), spot(0)},

		// Karpenter's decisions.
		{"marked and waiting for its replacement", input(disrupting("Underutilized")), seen(interruption.Underutilized, -300)},
		{"the condition of 1.2 and 1.3", input(deleted, condition("DisruptionReason", "DisruptionReason", "Empty", -5)), seen(interruption.Empty, -5)},
		{"the repair of 1.15", input(deleted, disrupting("Unhealthy")), seen(interruption.NodeRepair, -300)},
		{"a reboot keeps the node", input(disrupting("Unhealthy"), condition("Rebooting", "Rebooting", "", -300), announced("Unhealthy", -300)), nil},
		{"a reboot that failed", input(deleted, disrupting("Unhealthy"), condition("Rebooting", "Rebooting", "", -300)), seen(interruption.NodeRepair, -300)},
		{"a reason from the future", input(deleted, disrupting("Cheaper")), unknown()},
		{"the Event of 1.0 and 1.1", input(deleted, announced("Underutilized/Replace", 0)), seen(interruption.Underutilized, 0)},
		{"the condition beats an earlier attempt", input(deleted, disrupting("Empty"), announced("Drifted", -20)), seen(interruption.Empty, -300)},
		{"the later of two Events", input(deleted, announced("Underutilized", -20), announced("Drifted", 0)), seen(interruption.Drifted, 0)},
		{"deleted by hand after an abandoned disruption", input(deleted, announced("Drifted", -900)), unknown()},
		{"only the disruption taint", input(taint("karpenter.sh/disrupted")), unknown()},
		{"a disruption with a grace period", input(deleted, disrupting("Drifted"), deadline(hour)), by(hour, seen(interruption.Drifted, -300))},
		{"expired", input(deleted, expireAfter("24h")), guessed(interruption.Expired, 0)},
		{"deleted just before expiry", input(deleted, expireAfter("24h1s")), unknown()},
		{"never expires", input(deleted, expireAfter("Never")), unknown()},
		{"expired while a replacement launched", input(deleted, expireAfter("24h"), disrupting("Drifted")), seen(interruption.Drifted, -300)},
		{"expired, then terminated", input(deleted, expireAfter("24h"), claimEvent("InstanceTerminating", 30)), guessed(interruption.Expired, 0)},
		{"interrupted at its expiry", input(deleted, expireAfter("24h"), claimEvent("TerminatingOnInterruption", 0)), unknown()},
		{"repaired", input(deleted, deadline(0), notReady(-1800)), by(0, guessed(interruption.NodeRepair, 0))},
		{"not unhealthy for long enough on AWS", input(deleted, deadline(0), notReady(-900)), by(0, unknown())},
		{"unhealthy for long enough on Azure", input(azure, deleted, deadline(0), notReady(-900)), by(0, guessed(interruption.NodeRepair, 0))},
		{"repaired by a provider we do not know", input(class("example.com", "MetalClass", "metal://7"), deleted, deadline(0), notReady(-900)), by(0, guessed(interruption.NodeRepair, 0))},
		{"an unhealthy node deleted by hand", input(deleted, notReady(-hour)), unknown()},
		{"an unhealthy node deleted with a grace period", input(deleted, deadline(600), notReady(-hour)), by(600, unknown())},

		// No evidence.
		{"a spot claim deleted by hand", input(deleted), unknown()},
		{"the Node deleted by hand", input(nodeDeleted, noClaim), unknown()},
		{"advice, then a manual delete", input(deleted, claimEvent("SpotRebalanceRecommendation", -60)), unknown()},
		{"advice as a taint, then a manual delete", input(deleted, taint(handler+"rebalance-recommendation")), unknown()},

		// State changes.
		{"terminated after a manual delete", input(deleted, claimEvent("InstanceTerminating", 20)), unknown()},
		{"stopping after a manual delete", input(deleted, notice(instance, interruption.InstanceStopped, 20)), unknown()},
		{"terminated before the deletion", input(deleted, claimEvent("InstanceTerminating", -1)), seen(interruption.InstanceTerminated, -1)},
		{"terminated in the deletion's second", input(deleted, claimEvent("InstanceTerminating", 0)), seen(interruption.InstanceTerminated, 0)},
		{"released by Karpenter in the deletion's second", input(deleted, condition("InstanceTerminating", "InstanceTerminating", "", 0), claimEvent("InstanceTerminating", 0)), unknown()},
		{"stopping, stamped late, and acted on", input(deleted, claimEvent("InstanceStopping", 1), claimEvent("TerminatingOnInterruption", 1), claimEvent("InstanceTerminating", 50)), seen(interruption.InstanceStopped, 1)},
		{"the instance vanished", input(nodeDeleted, nodeEvent("DeletingNode", 0)), seen(interruption.InstanceTerminated, 0)},
		{"the cloud controller notices a manual delete", input(deleted, nodeEvent("DeletingNode", 40)), unknown()},
		{"stopping and not yet deleted", input(nodeEvent("InstanceStopping", 0)), seen(interruption.InstanceStopped, 0)},
		{"Karpenter's condition of the same name", input(deleted, event("NodeClaim", claimName, "claim-uid", "InstanceTerminating", "Status condition transitioned, Type: InstanceTerminating, Status: Unknown -> True, Reason: InstanceTerminating", 0)), unknown()},

		// AWS.
		{"the spot Event just after the deletion", input(deleted, claimEvent("SpotInterrupted", 1)), spot(1)},
		{"a spot warning during a drift", input(deleted, disrupting("Drifted"), deadline(hour), claimEvent("SpotInterrupted", 20)), spot(20)},
		{"a capacity reservation", input(deleted, claimEvent("CapacityReservationInstanceInterrupted", 0)), seen(interruption.CapacityReservationInterrupt, 0)},
		{"a scheduled change by Event alone", input(deleted, claimEvent("InstanceUnhealthy", 0)), seen(interruption.InstanceUnhealthy, 0)},
		{"a scheduled change with its message", input(deleted, claimEvent("InstanceUnhealthy", 0), notice(instance, interruption.ScheduledChange, -2)), seen(interruption.ScheduledChange, -2)},
		{"a metadata document", input(notice("", interruption.SpotInterrupt, 0)), seen(interruption.SpotInterrupt, 0)},
		{"the handler's spot taint", input(taint(handler+"spot-itn"), taint(handler+"rebalance-recommendation")), undated(interruption.SpotInterrupt)},
		{"the handler's maintenance taint", input(taint(handler + "scheduled-maintenance")), undated(interruption.ScheduledChange)},
		{"the handler's Auto Scaling taint", input(deleted, taint(handler+"asg-lifecycle-termination")), undated(interruption.InstanceTerminated)},
		{"the handler's rebalance taint", input(taint(handler + "rebalance-recommendation")), advice(undated(interruption.RebalanceRecommendation))},
		{"the handler's Event", input(nodeEvent("SpotInterruption", 0)), spot(0)},

		// Azure and GCP.
		{"Azure advice under the eviction's reason", input(azure, preemption("SpotRebalanceRecommendation Advisory: Fri, 25 Dec 2026 10:00:29 GMT.")), advice(seen(interruption.RebalanceRecommendation, -1))},
		{"Azure advice carried out by repair", input(azure, deleted, deadline(0), preemption("SpotRebalanceRecommendation Advisory: Fri, 25 Dec 2026 10:00:29 GMT.")), by(0, guessed(interruption.NodeRepair, 0))},
		{"Azure preemption under way", input(azure, preemption("Preempt Started")), seen(interruption.SpotInterrupt, -1)},
		{"Azure preemption in other words", input(azure, preemption("Eviction is near")), guessed(interruption.SpotInterrupt, -1)},
		{"Azure with nothing scheduled", input(azure, nodeCondition("PreemptionScheduled", "False", "NoPreempt", "Preempt Started", -1)), nil},
		{"Azure redeploy", input(azure, nodeCondition("VMEventScheduled", "True", "VMEventScheduled", "Redeploy Scheduled: Fri, 25 Dec 2026 10:10:00 GMT. More: example.com", 0)), by(600, seen(interruption.ScheduledChange, 0))},
		{"Azure freeze", input(azure, nodeCondition("VMEventScheduled", "True", "VMEventScheduled", "Freeze Started", 0)), advice(seen(interruption.ScheduledChange, 0))},
		{"GCP shutdown is not taken for spot", input(gcp, deleted, shuttingDown(-1)), guessed(interruption.InstanceTerminated, -1)},
		{"GCP shutdown after a manual delete", input(gcp, deleted, shuttingDown(25)), unknown()},
		{"a reboot on AWS", input(shuttingDown(-1)), nil},
		{"GCP's taint alone", input(gcp, taint("cloud.google.com/impending-node-termination")), unknown()},
		{"GCP maintenance", input(gcp, taint("cloud.google.com/impending-node-termination"), label("cloud.google.com/active-node-maintenance", "ONGOING")), undated(interruption.ScheduledChange)},

		// Whose Event it is.
		{"an earlier node of the same name", input(deleted, event("Node", nodeName, "old-uid", "SpotInterrupted", "", -5)), unknown()},
		{"the name in place of the uid", input(event("Node", nodeName, nodeName, "SpotInterrupted", "", 0)), spot(0)},
		{"the name in place of an earlier node's uid", input(event("Node", nodeName, nodeName, "SpotInterrupted", "", -25*hour)), nil},
		{"the node's Event once the Node has gone", input(deleted, nodeEvent("SpotInterrupted", 0), noNode), spot(0)},
		{"an earlier node's Event before the Node exists", input(event("Node", nodeName, "old-uid", "SpotInterrupted", "", -25*hour), noNode), nil},
		{"the owner's Event once the claim has gone", input(nodeDeleted, claimEvent("SpotInterrupted", 0), noClaim), spot(0)},

		// Events alone.
		{"a name that nothing mentions", input(claimEvent("SpotInterrupted", 0), gone("other")), nil},
		{"gone after a spot warning", input(nodeEvent("SpotInterrupted", 0), nodeEvent("RemovingNode", 90), gone(nodeName), now(hour)), spot(0)},
		{"gone after a drift long ago", input(announced("Drifted", 0), nodeEvent("FailedDraining", 0), nodeEvent("RemovingNode", 900), gone(nodeName), now(hour)), seen(interruption.Drifted, 0)},
		{"gone after advice", input(nodeEvent("SpotRebalanceRecommendation", -60), nodeEvent("RemovingNode", 90), gone(nodeName)), unknown()},
		{"gone with only the generic Event", input(nodeEvent("InstanceTerminating", 0), nodeEvent("RemovingNode", 90), gone(nodeName)), unknown()},
		{"gone because it was terminated", input(claimEvent("InstanceTerminating", 0), claimEvent("TerminatingOnInterruption", 0), gone(claimName)), seen(interruption.InstanceTerminated, 0)},
		{"gone, and explained by the controller", input(event("NodeClaim", claimName, "claim-uid", "TerminationExplained", "SpotInterrupt (evidence: Observed). EC2 said so.", 0), gone(claimName)), undated(interruption.SpotInterrupt)},
		{"gone, and explained in other words", input(event("NodeClaim", claimName, "claim-uid", "TerminationExplained", "Stolen (evidence: Observed).", 0), gone(claimName)), unknown()},
		{"gone with a deadline", input(event("NodeClaim", claimName, "claim-uid", "TerminationGracePeriodExpiring", "All pods will be deleted by 2026-12-25T11:00:00Z", 0), gone(claimName)), by(hour, unknown())},
		{"gone twice under one name", input(event("Node", nodeName, "old-uid", "SpotInterrupted", "", -900), event("Node", nodeName, nodeName, "SpotInterruption", "", -900), announced("Empty", 0), gone(nodeName)), seen(interruption.Empty, 0)},
		{"the name has passed to a new node", input(event("Node", nodeName, "old-uid", "SpotInterrupted", "", -900), nodeEvent("RegisteredNode", 0), gone(nodeName)), nil},
	}
}
