package interruption

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Notice is what one cloud message says about one instance. In JSON it is a
// [Termination] with an added instanceID.
type Notice struct {
	// InstanceID is an EC2 instance id or an Azure machine name. It is empty
	// for EC2 metadata documents, which are about the instance that read them.
	InstanceID string `json:"instanceID,omitempty"`
	Termination
}

// Matches reports whether the notice names the instance with this Kubernetes provider id.
func (n Notice) Matches(providerID string) bool {
	if n.InstanceID == "" {
		return false
	}
	// Azure varies the case of its ids, and calls a scale set's machine "<set>_<index>".
	id := strings.ToLower(providerID)
	if _, member, ok := strings.Cut(id, "/virtualmachinescalesets/"); ok {
		id = strings.Replace(member, "/virtualmachines/", "_", 1)
	}
	return strings.EqualFold(id[strings.LastIndexByte(id, '/')+1:], n.InstanceID)
}

func (cl *classifier) readNotices() {
	for _, n := range cl.Notices {
		if n.Cause != "" && (n.InstanceID == "" || n.Matches(cl.providerID())) {
			cl.signals = append(cl.signals, signal{Termination: n.Termination, origin: fromNotice, mayFollowDeletion: n.Cause.generic()})
		}
	}
}

// SameInstance reports whether a Node can be the claim's. Their names do not settle it: on AWS a
// node's name is its address, which passes to another instance while the old claim may linger.
func SameInstance(claim *v1.NodeClaim, node *corev1.Node) bool {
	ours, theirs := claim.Status.ProviderID, node.Spec.ProviderID
	return ours == "" || theirs == "" || strings.EqualFold(ours, theirs) ||
		slices.ContainsFunc(node.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == kindNodeClaim && o.Name == claim.Name })
}
