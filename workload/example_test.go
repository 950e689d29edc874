package workload_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/workload"
)

// The node of a pod that selects team=shop is replaced, by a pool that does not have that label.
func ExampleAssess() {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "general"}}
	claim := &v1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "general-x1", Labels: map[string]string{v1.NodePoolLabelKey: "general", "team": "shop"}},
		Status:     v1.NodeClaimStatus{NodeName: "node-1"},
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "db-0",
			OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: "node-1", NodeSelector: map[string]string{"team": "shop"}, Containers: []corev1.Container{{Name: "db"}}},
	}

	found := workload.Assess(workload.Input{
		Pools: []workload.Pool{{NodePool: pool, AtOnce: 1}},
		Nodes: []workload.Node{{NodeClaim: claim, Fate: workload.Replaced}},
		Pods:  workload.NewPodsByNode([]*corev1.Pod{pod}),
	})
	for _, w := range found.Workloads {
		for _, risk := range w.Risks {
			fmt.Printf("%s is %s: %s\n", w, risk.Kind, risk.Message)
		}
	}
	// Output: shop/db is Stranded: it needs team=shop, which general does not have
}
