package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

// How long changes are gathered before their pool is evaluated.
const (
	afterEdit     = 50 * time.Millisecond
	afterClaim    = 500 * time.Millisecond
	afterWorkload = 2 * time.Second
	// afterNothing catches what time alone changes: Events lapse, drains get stuck, rollouts stall.
	afterNothing = 30 * time.Second
)

type poolReconciler struct {
	*cluster
	writer  writer
	options options
	results *evaluations
	news    *announcer

	queue      queue[string]
	classQueue queue[v1.NodeClassReference]
}

func (r *poolReconciler) addTo(mgr manager.Manager) error {
	r.pools.onChange(func(pool *unstructured.Unstructured, _ bool) { r.queue.add(pool.GetName(), afterEdit) })
	r.classes.onChange(func(class *unstructured.Unstructured, _ bool) {
		for _, pool := range r.pools.by(byClass, classKey(referenceTo(class))) {
			r.queue.add(pool.GetName(), afterEdit)
		}
	})
	r.onClaimChange(func(claim *v1.NodeClaim) { r.queue.add(poolOfClaim(claim), afterClaim) })
	// Pods and their budgets can only block drift that there is.
	r.pods.onChange(func(pod *corev1.Pod, _ bool) {
		for _, claim := range r.claims.by(byNode, pod.Spec.NodeName) {
			if pool := poolOfClaim(claim); r.results.get(pool).row.Counts.Drifted > 0 {
				r.queue.add(pool, afterWorkload)
			}
		}
	})
	r.budgets.onChange(func(*policyv1.PodDisruptionBudget, bool) {
		for _, pool := range r.results.drifting() {
			r.queue.add(pool, afterWorkload)
		}
	})
	return r.queue.serve(mgr, r.cluster, work[string]{name: "pools", workers: 2, keys: r.pools.keys, do: r.reconcile})
}

func (r *poolReconciler) reconcile(ctx context.Context, name string) (time.Duration, error) {
	now, pool, previous := time.Now(), r.pools.get(name), r.results.get(name)
	if previous.uid != "" {
		// The pool may have been deleted, or have moved to another class.
		defer r.classQueue.add(previous.class, 0)
	}
	if pool == nil || pool.GetUID() != previous.uid {
		r.results.forget(name)
		if pool == nil {
			return 0, nil
		}
		previous = evaluation{progress: storedProgress(pool)}
	}
	class := r.classes.view(classOfPool(pool), now)
	// The queues start one by one, and an Event sent before its own has would be lost.
	if !class.known || !r.current() || r.options.snapshots && !r.news.queue.serving() {
		return shortly, nil
	}
	result, claims, err := r.evaluate(pool, class, previous, now)
	if err != nil {
		return 0, err
	}
	for _, warning := range result.warnings {
		if !slices.Contains(previous.warnings, warning) {
			logr.FromContextOrDiscard(ctx).Info(warning, "nodePool", name)
		}
	}
	if r.options.snapshots {
		result.announced = r.announceDrift(claims, previous.announced, now)
	}
	var due time.Time
	if r.options.conditions {
		due, err = publish(ctx, r.writer, pool, &result, now)
	}
	r.results.put(name, result)
	r.classQueue.add(result.class, 0)
	stalls := result.progress.Since.Add(r.options.stalledAfter)
	return soonest(now, due, stalls, result.row.SettlingUntil, result.row.Budget.NextChange), err
}

func (r *poolReconciler) evaluate(pool *unstructured.Unstructured, class classView, previous evaluation, now time.Time) (evaluation, []rollup.NodeClaim, error) {
	ref := classOfPool(pool)
	in, err := r.input(pool, class.object)
	if err != nil {
		return evaluation{}, nil, err
	}
	in.Now, in.Options.Tolerance = now, rollup.Tolerance(r.options.tolerance)
	in.Options.SettlingUntil = map[string]time.Time{ref.Kind + "/" + ref.Name: class.changedAt.Add(r.options.settle)}
	report, err := rollup.Summarize(in)
	if err != nil {
		return evaluation{}, nil, fmt.Errorf("evaluating NodePool %s: %w", pool.GetName(), err)
	}
	result := evaluation{
		uid: pool.GetUID(), class: ref, classVersion: class.version(),
		row: report.NodePools[0], warnings: report.Warnings, written: previous.written,
	}
	if class.unreadable != nil {
		result.warnings = append(result.warnings, fmt.Sprintf("cannot read %s: install its CRD, or allow listing and watching it: %v", kindOf(ref), class.unreadable))
	}
	result.progress = result.row.Track(previous.progress, now)
	result.condition = result.row.Condition(rollup.ConditionOptions{Now: now, StalledAfter: r.options.stalledAfter, Progress: result.progress})
	result.reasons, result.blocked = tally(report.NodeClaims)
	return result, report.NodeClaims, nil
}

// announceDrift returns the names of the Events that the pool's drift has had.
func (r *poolReconciler) announceDrift(rows []rollup.NodeClaim, before map[string]bool, now time.Time) map[string]bool {
	announced := map[string]bool{}
	for i := range rows {
		// Older drift has had its Event, which has expired.
		if !rows[i].Confirmed || now.Sub(rows[i].Since) > eventLife {
			continue
		}
		if claim := r.claims.get(rows[i].Name); claim != nil {
			name := eventName(claim, reasonDrift, rows[i].Since)
			if announced[name] = true; !before[name] {
				r.news.send(claim, reasonDrift, describeDrift(rows[i].Verdict), rows[i].Since)
			}
		}
	}
	return announced
}

// soonest returns the time to the first of the moments that lies ahead, at most afterNothing.
func soonest(now time.Time, moments ...time.Time) time.Duration {
	wait := afterNothing
	for _, moment := range moments {
		if moment.After(now) {
			wait = min(wait, moment.Sub(now))
		}
	}
	return wait
}
