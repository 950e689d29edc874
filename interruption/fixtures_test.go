package interruption_test

import (
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/interruption"
)

const (
	claimName = "web-abcde"
	nodeName  = "ip-10-0-1-7.ec2.internal"
	instance  = "i-0123456789abcdef0"
	hour      = 3600
)

// at counts seconds from 10:00:00, the moment at which most cases delete the claim.
func at(seconds int) time.Time {
	return time.Date(2026, 12, 25, 10, 0, seconds, 0, time.UTC)
}

// stamp is in another zone, as decoded Kubernetes times are.
func stamp(seconds int) metav1.Time {
	return metav1.NewTime(at(seconds).In(time.FixedZone("east", 2*hour)))
}

type change func(*interruption.Input)

// input is a healthy spot node on AWS, a day old, with the changes applied.
func input(changes ...change) interruption.Input {
	in := interruption.Input{
		Now: at(30),
		NodeClaim: &v1.NodeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Name: claimName, UID: "claim-uid", CreationTimestamp: stamp(-24 * hour),
				Labels: map[string]string{v1.CapacityTypeLabelKey: v1.CapacityTypeSpot},
			},
			Spec: v1.NodeClaimSpec{
				NodeClassRef: &v1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"},
				ExpireAfter:  v1.MustParseNillableDuration("720h"),
			},
			Status: v1.NodeClaimStatus{NodeName: nodeName, ProviderID: "aws:///us-east-1a/" + instance},
		},
		Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: nodeName, UID: "node-uid", CreationTimestamp: stamp(-24*hour + 40),
			Labels:          map[string]string{v1.CapacityTypeLabelKey: v1.CapacityTypeSpot},
			Annotations:     map[string]string{"node.alpha.kubernetes.io/ttl": "0"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "NodeClaim", Name: claimName, UID: "claim-uid"}},
		}},
	}
	for _, c := range changes {
		c(&in)
	}
	return in
}

func deleted(in *interruption.Input)     { in.NodeClaim.DeletionTimestamp = new(stamp(0)) }
func nodeDeleted(in *interruption.Input) { in.Node.DeletionTimestamp = new(stamp(0)) }
func noClaim(in *interruption.Input)     { in.NodeClaim = nil }
func noNode(in *interruption.Input)      { in.Node = nil }

func gone(name string) change {
	return func(in *interruption.Input) { in.NodeClaim, in.Node, in.Name = nil, nil, name }
}

func now(seconds int) change { return func(in *interruption.Input) { in.Now = at(seconds) } }

func class(group, kind, providerID string) change {
	return func(in *interruption.Input) {
		in.NodeClaim.Spec.NodeClassRef = &v1.NodeClassReference{Group: group, Kind: kind, Name: "default"}
		in.NodeClaim.Status.ProviderID = providerID
	}
}

func azure(in *interruption.Input) {
	class("karpenter.azure.com", "AKSNodeClass", "azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/aks-web-abcde")(in)
}

func gcp(in *interruption.Input) {
	class("karpenter.k8s.gcp", "GCENodeClass", "gce://p/us-central1-a/web")(in)
}

func expireAfter(d string) change {
	return func(in *interruption.Input) { in.NodeClaim.Spec.ExpireAfter = v1.MustParseNillableDuration(d) }
}

func deadline(seconds int) change {
	return func(in *interruption.Input) {
		in.NodeClaim.Annotations = map[string]string{v1.NodeClaimTerminationTimestampAnnotationKey: stamp(seconds).Format(time.RFC3339)}
	}
}

func condition(kind, reason, message string, seconds int) change {
	return func(in *interruption.Input) {
		in.NodeClaim.Status.Conditions = append(in.NodeClaim.Status.Conditions,
			status.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: stamp(seconds)})
	}
}

func disrupting(reason string) change { return condition("DisruptionReason", reason, reason, -300) }

func nodeCondition(kind, value, reason, message string, seconds int) change {
	return func(in *interruption.Input) {
		in.Node.Status.Conditions = append(in.Node.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeConditionType(kind), Status: corev1.ConditionStatus(value), Reason: reason, Message: message, LastTransitionTime: stamp(seconds),
		})
	}
}

func taint(key string) change {
	return func(in *interruption.Input) {
		in.Node.Spec.Taints = append(in.Node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func label(key, value string) change {
	return func(in *interruption.Input) { in.Node.Labels[key] = value }
}

func annotation(value string) change {
	return func(in *interruption.Input) { in.Node.Annotations[interruption.AnnotationTermination] = value }
}

func event(kind, name string, uid types.UID, reason, message string, seconds int) change {
	return func(in *interruption.Input) {
		in.Events = append(in.Events, &corev1.Event{
			InvolvedObject: corev1.ObjectReference{Kind: kind, Name: name, UID: uid},
			Reason:         reason, Message: message, FirstTimestamp: stamp(seconds), LastTimestamp: stamp(seconds),
		})
	}
}

func claimEvent(reason string, seconds int) change {
	return event("NodeClaim", claimName, "claim-uid", reason, "", seconds)
}

func nodeEvent(reason string, seconds int) change {
	return event("Node", nodeName, "node-uid", reason, "", seconds)
}

func announced(reason string, seconds int) change {
	return event("Node", nodeName, "node-uid", "DisruptionTerminating", "Disrupting Node: "+reason, seconds)
}

func notice(id string, cause interruption.Cause, seconds int) change {
	return func(in *interruption.Input) {
		n := interruption.Notice{InstanceID: id, Termination: *seen(cause, seconds)}
		n.Message = "The cloud sent a message."
		in.Notices = append(in.Notices, n)
	}
}

func seen(cause interruption.Cause, seconds int) *interruption.Termination {
	return &interruption.Termination{Cause: cause, Evidence: interruption.Observed, NoticeTime: at(seconds)}
}

func undated(cause interruption.Cause) *interruption.Termination {
	return &interruption.Termination{Cause: cause, Evidence: interruption.Observed}
}

func guessed(cause interruption.Cause, seconds int) *interruption.Termination {
	return &interruption.Termination{Cause: cause, Evidence: interruption.Inferred, NoticeTime: at(seconds)}
}

func unknown() *interruption.Termination {
	return &interruption.Termination{Cause: interruption.Unknown, Evidence: interruption.None}
}

func by(seconds int, t *interruption.Termination) *interruption.Termination {
	t.Deadline = at(seconds)
	return t
}

func advice(t *interruption.Termination) *interruption.Termination {
	t.Advisory = true
	return t
}

func spot(seconds int) *interruption.Termination {
	return by(seconds+120, seen(interruption.SpotInterrupt, seconds))
}
