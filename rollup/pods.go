package rollup

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// podIndex finds the pods of a claim's node. They are chained by position, counted from one, which
// spares a growing slice for each node.
type podIndex struct {
	pods        []*corev1.Pod
	slot        map[string]int // by node
	first, next []int32        // by slot, and by pod
}

func newPodIndex(pods []*corev1.Pod, claims []*v1.NodeClaim) podIndex {
	if len(pods) == 0 {
		return podIndex{}
	}
	x := podIndex{pods: pods, slot: make(map[string]int, len(claims)), first: make([]int32, len(claims)), next: make([]int32, len(pods))}
	for i, claim := range claims {
		if claim.Status.NodeName != "" {
			x.slot[claim.Status.NodeName] = i
		}
	}
	for i, pod := range pods {
		if slot, ok := x.slot[pod.Spec.NodeName]; ok {
			x.first[slot], x.next[i] = int32(i+1), x.first[slot]
		}
	}
	return x
}

func (x podIndex) on(node string) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		slot, ok := x.slot[node]
		if !ok {
			return
		}
		for at := x.first[slot]; at > 0; at = x.next[at-1] {
			if !yield(x.pods[at-1]) {
				return
			}
		}
	}
}
