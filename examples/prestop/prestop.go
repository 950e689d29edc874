// Package prestop shows how an application finds out for itself why its node is going away. Copy [Why],
// call it on SIGTERM with the pod's spec.nodeName, and log the answer. It needs the rights in rbac.yaml.
package prestop

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/interruption"
)

// Why returns nil if the node is staying. The cause's Event can come just after the deletion, so ask
// again in a second or two if the cause is Unknown.
func Why(ctx context.Context, c client.Reader, nodeName string) (*interruption.Termination, error) {
	in := interruption.Input{Node: &corev1.Node{}, Now: time.Now()}
	if err := c.Get(ctx, client.ObjectKey{Name: nodeName}, in.Node); err != nil {
		return nil, err
	}
	names := []string{nodeName}
	for _, owner := range in.Node.OwnerReferences {
		if owner.Kind == "NodeClaim" {
			in.NodeClaim, names = &v1.NodeClaim{}, append(names, owner.Name)
			if err := c.Get(ctx, client.ObjectKey{Name: owner.Name}, in.NodeClaim); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range names {
		var events corev1.EventList
		if err := c.List(ctx, &events, client.InNamespace("default"), client.MatchingFields{"involvedObject.name": name}); err != nil {
			return nil, err
		}
		for i := range events.Items {
			in.Events = append(in.Events, &events.Items[i])
		}
	}
	return interruption.Classify(in), nil
}
