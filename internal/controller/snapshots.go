package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/snapshot"
)

type snapshotReconciler struct {
	*cluster
	writer  writer
	options options
	stdout  io.Writer

	poolHistory, classHistory *history
	queue                     queue[string]
}

func newSnapshotReconciler(c *cluster, w writer, o options, stdout io.Writer) *snapshotReconciler {
	return &snapshotReconciler{
		cluster: c, writer: w, options: o, stdout: stdout,
		poolHistory: newHistory(c.providers), classHistory: newHistory(c.providers),
	}
}

func (r *snapshotReconciler) addTo(mgr manager.Manager) error {
	r.pools.onChange(func(pool *unstructured.Unstructured, gone bool) {
		if r.observePool(pool, gone, time.Now()) {
			r.wakeUnrecorded(r.claims.by(byPool, pool.GetName()))
		}
	})
	r.classes.onChange(func(class *unstructured.Unstructured, gone bool) {
		if r.observeClass(class, gone, time.Now()) {
			r.wakeUnrecorded(r.claims.all())
		}
	})
	r.claims.onChange(func(claim *v1.NodeClaim, _ bool) { r.wakeUnrecorded([]*v1.NodeClaim{claim}) })
	r.configMaps.onChange(func(configMap *corev1.ConfigMap, gone bool) {
		if !gone {
			return
		}
		for _, claim := range r.claims.all() {
			if configMapOf(claim) == client.ObjectKeyFromObject(configMap).String() {
				r.queue.add(claim.Name, 0)
			}
		}
	})
	return r.queue.serve(mgr, r.cluster, work[string]{name: "snapshots", workers: 1, keys: r.claims.keys, do: r.reconcile})
}

func (r *snapshotReconciler) wakeUnrecorded(claims []*v1.NodeClaim) {
	for _, claim := range claims {
		if _, recorded := claim.Annotations[snapshot.RecordAnnotation]; !recorded {
			r.queue.add(claim.Name, 0)
		}
	}
}

func (r *snapshotReconciler) observePool(raw *unstructured.Unstructured, gone bool, now time.Time) bool {
	var captured *snapshot.Object
	if pool, err := decodePool(raw); err == nil && !gone {
		if s, err := snapshot.Capture(pool, nil, snapshot.Options{Providers: r.providers}); err == nil {
			captured = &s.NodePool
		}
	}
	return r.poolHistory.observe(raw.GetName(), raw, captured, nil, now)
}

// observeClass captures the class apart from any pool. A claim has its pool's revision from when it
// was created and its class's from when it launched, and the two may never have stood side by side.
func (r *snapshotReconciler) observeClass(class *unstructured.Unstructured, gone bool, now time.Time) bool {
	s, err := snapshot.Capture(&v1.NodePool{}, class, snapshot.Options{Providers: r.providers, Sensitive: r.options.sensitive})
	if err != nil || gone {
		s = &snapshot.Snapshot{}
	}
	return r.classHistory.observe(classKey(referenceTo(class)), class, s.NodeClass, s.Secrets, now)
}

// launchOf pairs the revisions whose hashes a launched claim carries. It returns nil if either was never seen.
func (r *snapshotReconciler) launchOf(claim *v1.NodeClaim, launched time.Time) (s *snapshot.Snapshot, certain bool, notBefore time.Time) {
	created := claim.CreationTimestamp.Time
	pool, found := r.poolHistory.choose(poolOfClaim(claim), created, created, func(o *snapshot.Object) bool {
		return (&snapshot.Snapshot{NodePool: *o}).Matches(claim)
	})
	if !found {
		return nil, false, time.Time{}
	}
	class, found := r.classHistory.choose(classKey(*claim.Spec.NodeClassRef), created, launched, func(o *snapshot.Object) bool {
		return (&snapshot.Snapshot{NodePool: *pool.object, NodeClass: o}).Matches(claim)
	})
	if !found {
		return nil, false, time.Time{}
	}
	return &snapshot.Snapshot{NodePool: *pool.object, NodeClass: class.object, Secrets: class.secrets},
		pool.certain && class.certain, later(pool.notBefore, class.notBefore)
}

func (r *snapshotReconciler) reconcile(ctx context.Context, name string) (time.Duration, error) {
	claim := r.claims.get(name)
	if claim == nil || claim.Spec.NodeClassRef == nil {
		return 0, nil
	}
	_, recorded := claim.Annotations[snapshot.RecordAnnotation]
	stored := configMapOf(claim)
	lost := r.options.home == homeConfigMap && stored != "" && r.configMaps.get(stored) == nil
	launched := trueCondition(claim, v1.ConditionTypeLaunched)
	// Karpenter copies a claim's annotations to its Node as that registers, and many more can read Nodes.
	wouldSpread := r.options.home == homeAnnotation && trueCondition(claim, v1.ConditionTypeRegistered) == nil
	if recorded && !lost || launched == nil || wouldSpread {
		return 0, nil
	}

	now := time.Now()
	class := r.classes.view(*claim.Spec.NodeClassRef, now)
	poolsSince, poolsErr := r.pools.watching()
	if watching := class.known && poolsErr == nil; !watching {
		return hashLag, nil
	}
	s, certain, notBefore := r.launchOf(claim, launched.LastTransitionTime.Time)
	switch {
	case s == nil:
		return 0, nil
	case notBefore.After(now):
		return notBefore.Sub(now), nil
	case lost:
		return 0, r.restore(ctx, s, stored)
	}
	// An edit may have gone unseen, or been seen late, unless both were being watched all along.
	watched := class.unreadable == nil && claim.CreationTimestamp.After(later(poolsSince, class.watchingSince))
	return 0, r.attach(ctx, claim, s, snapshot.Taken{At: now, AtLaunch: certain && watched})
}

func (r *snapshotReconciler) attach(ctx context.Context, claim *v1.NodeClaim, s *snapshot.Snapshot, taken snapshot.Taken) error {
	annotations, err := r.store(ctx, claim, s, taken)
	if _, tooLarge := errors.AsType[*snapshot.TooLargeError](err); tooLarge {
		logr.FromContextOrDiscard(ctx).Error(err, "The NodeClaim gets no snapshot", "nodeClaim", claim.Name)
		return nil
	}
	if err != nil {
		return fmt.Errorf("storing the snapshot of NodeClaim %s: %w", claim.Name, err)
	}
	patch := map[string]*string{}
	for key, value := range annotations {
		patch[key] = &value
	}
	return r.writer.on(claim).patchMetadata(ctx, nil, patch)
}

// store puts a snapshot in its home, and returns the annotations for the claim.
func (r *snapshotReconciler) store(ctx context.Context, claim *v1.NodeClaim, s *snapshot.Snapshot, taken snapshot.Taken) (map[string]string, error) {
	switch r.options.home {
	case homeAnnotation:
		return s.ToAnnotations(taken)
	case homeLog:
		line, record, err := s.ToLog(claim.Name, taken)
		if err == nil {
			_, err = r.stdout.Write(append(line, '\n'))
		}
		return record.Annotations(), err
	}
	configMap, record, err := s.ToConfigMap(r.options.namespace, taken)
	if err != nil {
		return nil, err
	}
	if existing := r.configMaps.get(record.ConfigMap); existing != nil {
		return record.Annotations(), markUnused(ctx, r.writer, existing, "")
	}
	return record.Annotations(), r.create(ctx, configMap)
}

// restore brings back a ConfigMap that someone deleted, if the revisions still give the same snapshot.
func (r *snapshotReconciler) restore(ctx context.Context, s *snapshot.Snapshot, stored string) error {
	configMap, record, err := s.ToConfigMap(r.options.namespace, snapshot.Taken{})
	if err != nil || record.ConfigMap != stored {
		return err
	}
	return r.create(ctx, configMap)
}

func (r *snapshotReconciler) create(ctx context.Context, configMap *corev1.ConfigMap) error {
	err := r.writer.api.Create(ctx, configMap, client.FieldOwner(component))
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: create it, or choose another --namespace or --snapshot-store", err)
	}
	return client.IgnoreAlreadyExists(err)
}

// configMapOf returns "namespace/name", or "" if the claim refers to no ConfigMap.
func configMapOf(claim *v1.NodeClaim) string {
	if record, _ := snapshot.ReadRecord(claim.Annotations); record != nil {
		return record.ConfigMap
	}
	return ""
}

func trueCondition(claim *v1.NodeClaim, conditionType string) *status.Condition {
	conditions := claim.GetConditions()
	if i := slices.IndexFunc(conditions, func(c status.Condition) bool { return c.Type == conditionType && c.IsTrue() }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
