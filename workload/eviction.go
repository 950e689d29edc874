package workload

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// Drain is what Karpenter does about a pod when it drains the pod's node.
type Drain string

const (
	// Ignored pods go with the node: those that have finished, mirror pods, those that tolerate the
	// disruption taint, and those that are a minute overdue in terminating.
	Ignored Drain = "Ignored"
	// Evicted pods go through the eviction API, where a PodDisruptionBudget may refuse.
	Evicted Drain = "Evicted"
	// Awaited pods hold the drain until they end: those that are terminating, and those that are
	// annotated do-not-disrupt.
	Awaited Drain = "Awaited"
)

// InDrain returns what a drain that ran now would do about a pod.
func InDrain(pod *corev1.Pod, now time.Time) Drain {
	if podutil.IsTerminal(pod) || isMirror(pod) || toleratesDisruption(pod) {
		return Ignored
	}
	if podutil.IsTerminating(pod) {
		if podutil.IsStuckTerminating(pod, kube.ClockAt(now)) {
			return Ignored
		}
		return Awaited
	}
	if active, _ := DoNotDisrupt(pod, now); active {
		return Awaited
	}
	return Evicted
}

// DoNotDisrupt reports whether a pod's annotation keeps Karpenter from choosing its node, which it
// does even if a drain would ignore the pod. until is zero unless the protection ends at a known time.
func DoNotDisrupt(pod *corev1.Pod, now time.Time) (active bool, until time.Time) {
	value, annotated := pod.Annotations[v1.DoNotDisruptAnnotationKey]
	if !annotated || podutil.IsDisruptable(pod, kube.ClockAt(now), nil) {
		return false, time.Time{}
	}
	if d, err := time.ParseDuration(value); err == nil && pod.Status.StartTime != nil {
		until = pod.Status.StartTime.Add(d).UTC()
	}
	return true, until
}

// Karpenter's functions for the next three allocate on each call, and we ask them of every pod.

func isMirror(pod *corev1.Pod) bool { return ownedBy(pod, "v1", "Node") }

func isDaemon(pod *corev1.Pod) bool { return ownedBy(pod, "apps/v1", "DaemonSet") }

func toleratesDisruption(pod *corev1.Pod) bool { return tolerates(pod, &v1.DisruptedNoScheduleTaint) }

func ownedBy(pod *corev1.Pod, apiVersion, kind string) bool {
	for i := range pod.OwnerReferences {
		if owner := &pod.OwnerReferences[i]; owner.Kind == kind && owner.APIVersion == apiVersion {
			return true
		}
	}
	return false
}

func tolerates(pod *corev1.Pod, taint *corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Logger{}, taint, true)
	})
}
