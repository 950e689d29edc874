package controller

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

type classReconciler struct {
	*cluster
	writer  writer
	options options
	results *evaluations
	// queue is also woken by every evaluation of a pool.
	queue *queue[v1.NodeClassReference]
}

func (r *classReconciler) addTo(mgr manager.Manager) error {
	r.classes.onChange(func(class *unstructured.Unstructured, _ bool) { r.queue.add(referenceTo(class), 0) })
	return r.queue.serve(mgr, r.cluster, work[v1.NodeClassReference]{name: "classes", workers: 1, keys: r.classes.keys, do: r.reconcile})
}

func (r *classReconciler) reconcile(ctx context.Context, ref v1.NodeClassReference) (time.Duration, error) {
	now := time.Now()
	class := r.classes.view(ref, now)
	if !class.known || !r.current() {
		return shortly, nil
	}
	if class.object == nil {
		return 0, nil
	}
	pools, complete := r.results.against(ref, class.version(), r.pools.by(byClass, classKey(ref)))
	if !complete {
		return afterNothing, nil
	}
	settlingUntil := class.changedAt.Add(r.options.settle)
	condition := rollup.ClassCondition(class.object, pools, settlingUntil, now)
	if conditions, changed := withCondition(conditionsOf(class.object), rollup.ConditionType, &condition); changed {
		if err := r.writer.on(class.object).patchConditions(ctx, conditions); err != nil {
			return 0, err
		}
	}
	return soonest(now, settlingUntil), nil
}

// against returns the pools' conditions, if each pool as it is now was evaluated against this version of the class.
func (e *evaluations) against(class v1.NodeClassReference, version string, pools []*unstructured.Unstructured) (map[string]metav1.Condition, bool) {
	conditions := make(map[string]metav1.Condition, len(pools))
	for _, pool := range pools {
		result := e.get(pool.GetName())
		if result.uid != pool.GetUID() || result.row.Generation != pool.GetGeneration() || result.class != class || result.classVersion != version {
			return nil, false
		}
		conditions[pool.GetName()] = result.condition
	}
	return conditions, true
}
