package stack

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// ebsZoneLabel is what the EBS driver labels a node with, and pins its volumes by.
const ebsZoneLabel = "topology.ebs.csi.aws.com/zone"

// bootInstances registers a Node for each instance that Karpenter launches, once, as its kubelet would.
// KWOK takes over from there.
func (s *Stack) bootInstances(ctx context.Context) {
	booted := sets.New[string]()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.watchLaunches(ctx, booted); err != nil && ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "registering nodes, will try again:", err)
		}
	}, time.Second)
}

// watchLaunches begins with the claims that exist, so nothing is missed between two calls.
func (s *Stack) watchLaunches(ctx context.Context, booted sets.Set[string]) error {
	claims, err := s.Client.Watch(ctx, &v1.NodeClaimList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	if err != nil {
		return err
	}
	defer claims.Stop()
	for event := range claims.ResultChan() {
		claim, ok := event.Object.(*v1.NodeClaim)
		if !ok || event.Type == watch.Deleted || claim.DeletionTimestamp != nil || claim.Status.ProviderID == "" || booted.Has(claim.Status.ProviderID) {
			continue
		}
		if err := client.IgnoreAlreadyExists(s.Client.Create(ctx, newNode(claim))); err != nil {
			return err
		}
		booted.Insert(claim.Status.ProviderID)
	}
	return nil
}

func newNode(claim *v1.NodeClaim) *corev1.Node {
	name := path.Base(claim.Status.ProviderID) + "." + AWSAccount().Region + ".compute.internal"
	labels := map[string]string{corev1.LabelHostname: name, ebsZoneLabel: claim.Labels[corev1.LabelTopologyZone]}
	maps.Copy(labels, claim.Labels)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: []corev1.Taint{v1.UnregisteredNoExecuteTaint}},
		Status:     corev1.NodeStatus{Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable},
	}
}
