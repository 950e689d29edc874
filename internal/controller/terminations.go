package controller

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/interruption"
)

type terminationReconciler struct {
	*cluster
	writer  writer
	options options
	results *evaluations
	news    *announcer
	queue   queue[string]

	mutex sync.Mutex
	// goneNodes holds, by claim, a Node that went first and so took its evidence with it.
	goneNodes map[string]*corev1.Node
}

func newTerminationReconciler(c *cluster, w writer, o options, results *evaluations, news *announcer) *terminationReconciler {
	return &terminationReconciler{cluster: c, writer: w, options: o, results: results, news: news, goneNodes: map[string]*corev1.Node{}}
}

func (r *terminationReconciler) addTo(mgr manager.Manager) error {
	r.nodes.onChange(func(node *corev1.Node, gone bool) {
		if !gone {
			return
		}
		r.mutex.Lock()
		defer r.mutex.Unlock()
		for _, claim := range r.claims.by(byNode, node.Name) {
			r.goneNodes[claim.Name] = node
		}
	})
	r.claims.onChange(func(claim *v1.NodeClaim, gone bool) {
		if gone {
			r.departed(claim)
		}
	})
	if !r.options.interruptions {
		return nil
	}
	r.onClaimChange(func(claim *v1.NodeClaim) { r.queue.add(claim.Name, 0) })
	if r.options.annotatePods {
		r.pods.onChange(func(pod *corev1.Pod, _ bool) {
			for _, claim := range r.claims.by(byNode, pod.Spec.NodeName) {
				r.queue.add(claim.Name, 0)
			}
		})
	}
	return r.queue.serve(mgr, r.cluster, work[string]{name: "terminations", workers: 4, keys: r.claims.keys, do: r.reconcile})
}

func (r *terminationReconciler) classify(claim *v1.NodeClaim) *interruption.Termination {
	r.mutex.Lock()
	node := cmp.Or(r.nodes.get(claim.Status.NodeName), r.goneNodes[claim.Name])
	r.mutex.Unlock()
	return interruption.Classify(interruption.Input{
		NodeClaim: claim, Node: node, Events: r.eventsAbout(claim), Providers: r.providers, Now: time.Now(),
	})
}

// departed counts and announces a claim that has gone.
func (r *terminationReconciler) departed(claim *v1.NodeClaim) {
	t := r.classify(claim)
	r.mutex.Lock()
	delete(r.goneNodes, claim.Name)
	r.mutex.Unlock()
	if t == nil || t.Advisory {
		t = &interruption.Termination{Cause: interruption.Unknown, Evidence: interruption.None, Message: "The NodeClaim was gone before its deletion was seen."}
	}
	r.results.countTermination(poolOfClaim(claim), t.Cause)
	r.news.send(claim, reasonTermination, describeTermination(*t), time.Now())
}

func (r *terminationReconciler) reconcile(ctx context.Context, name string) (time.Duration, error) {
	claim := r.claims.get(name)
	if claim == nil {
		return 0, nil
	}
	var label, annotation string
	var condition *metav1.Condition
	var again time.Duration
	if t := r.classify(claim); t != nil {
		label, _ = t.Label()
		annotation, _ = t.Annotation()
		if c, interrupted := t.Condition(); interrupted {
			c.ObservedGeneration, c.LastTransitionTime = claim.Generation, metav1.Now()
			condition = &c
		}
		again = afterNothing // The signal may lapse.
	}
	errs := []error{r.markClaim(ctx, claim, condition)}
	node := r.nodes.get(claim.Status.NodeName)
	if node != nil && !interruption.SameInstance(claim, node) {
		return again, errs[0]
	}
	if node != nil {
		labels := changeOf(node.Labels, interruption.LabelCause, label)
		annotations := changeOf(node.Annotations, interruption.AnnotationTermination, annotation)
		if labels != nil || annotations != nil {
			errs = append(errs, r.writer.on(node).patchMetadata(ctx, labels, annotations))
		}
	}
	if r.options.annotatePods {
		for _, pod := range r.pods.by(byNode, claim.Status.NodeName) {
			if change := changeOf(pod.Annotations, interruption.AnnotationTermination, annotation); change != nil {
				errs = append(errs, r.writer.on(pod).patchMetadata(ctx, nil, change))
			}
		}
	}
	return again, errors.Join(errs...)
}

// markClaim removes the condition if want is nil.
func (r *terminationReconciler) markClaim(ctx context.Context, claim *v1.NodeClaim, want *metav1.Condition) error {
	if want == nil && trueCondition(claim, interruption.ConditionInterrupted) == nil {
		return nil
	}
	var conditions []any
	for _, c := range claim.GetConditions() {
		members, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&c)
		if err != nil {
			return err
		}
		conditions = append(conditions, members)
	}
	if conditions, changed := withCondition(conditions, interruption.ConditionInterrupted, want); changed {
		return r.writer.on(claim).patchConditions(ctx, conditions)
	}
	return nil
}
