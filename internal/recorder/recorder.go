// Package recorder writes the history of a cluster's nodes to ConfigMaps. Package history decides what to write.
package recorder

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodedrift/nodedrift/history"
	"github.com/nodedrift/nodedrift/rollup"
)

// View returns the cluster as it is now and its latest Report, which may be nil. ok is false while the objects may be stale.
type View func() (in rollup.Input, report *rollup.Report, ok bool)

// Recorder runs on the leader. Every replica tells it of changes, so that a new leader knows what has just gone.
type Recorder struct {
	api  client.Client
	view View

	record   history.Recorder
	restored bool

	// changes wait here, so that a watch never waits for a write.
	mutex   sync.Mutex
	changes []change
	leading bool
}

type change struct {
	object metav1.Object
	gone   bool
	at     time.Time
}

// New returns a recorder that keeps its ConfigMaps in a namespace.
func New(api client.Client, namespace string, retention time.Duration, view View) *Recorder {
	return &Recorder{api: api, view: view, record: history.Recorder{Namespace: namespace, Retention: retention}}
}

// Changed takes any object that has changed or, if gone, its last state.
func (r *Recorder) Changed(object client.Object, gone bool) {
	if !gone && object.GetDeletionTimestamp() == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.leading {
		r.changes = append(r.changes, change{object, gone, time.Now()})
	} else {
		r.record.Notice(object, gone, time.Now())
	}
}

// Start records until the context ends.
func (r *Recorder) Start(ctx context.Context) error {
	r.mutex.Lock()
	r.leading = true
	r.mutex.Unlock()
	for {
		// The last step saves what has happened since the one before.
		stopping := ctx.Err() != nil
		stepCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), history.WriteInterval)
		if err := r.step(stepCtx); err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "The history was not recorded, and will be tried again")
		}
		cancel()
		if stopping {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(history.WriteInterval):
		}
	}
}

func (r *Recorder) step(ctx context.Context) error {
	objects, report, ok := r.view()
	r.mutex.Lock()
	changes := r.changes
	r.changes = nil
	r.mutex.Unlock()
	for _, c := range changes {
		r.record.Notice(c.object, c.gone, c.at)
	}
	if !ok {
		return nil
	}
	objects.Now = time.Now()
	in := rollup.HistoryInput(objects, report)
	if !r.restored {
		evictions, err := r.restore(ctx, in.Now)
		if err != nil {
			return err
		}
		in.Events = append(in.Events, evictions...)
	}
	err := r.record.Next(in, objects.Pods, func(w history.Write) error { return r.write(ctx, w) })
	r.restored = err == nil
	return err
}

// restore also returns the Events of the evictions that no recorder may have seen. They are too many to watch.
func (r *Recorder) restore(ctx context.Context, now time.Time) ([]*corev1.Event, error) {
	var stored corev1.ConfigMapList
	if err := r.api.List(ctx, &stored, client.InNamespace(r.record.Namespace), client.HasLabels{history.ConfigMapLabel}); err != nil {
		return nil, fmt.Errorf("listing the history's ConfigMaps: %w", err)
	}
	if err := r.record.Restore(pointers(stored.Items), now); err != nil {
		return nil, err
	}
	var evictions corev1.EventList
	if err := r.api.List(ctx, &evictions, client.MatchingFields{"reason": "Evicted"}, client.Limit(5000)); err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "The pods of nodes that went before now will be missing from the history")
	}
	return pointers(evictions.Items), nil
}

func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for i := range items {
		out[i] = &items[i]
	}
	return out
}

func (r *Recorder) write(ctx context.Context, w history.Write) (err error) {
	const owner = client.FieldOwner("nodedrift")
	switch c := w.ConfigMap; {
	case w.Delete:
		err = client.IgnoreNotFound(r.api.Delete(ctx, c))
	case c.ResourceVersion == "":
		err = r.api.Create(ctx, c, owner)
	default:
		patch, _ := json.Marshal(c) // A ConfigMap always encodes. Its resourceVersion makes the patch conditional.
		err = r.api.Patch(ctx, c, client.RawPatch(types.MergePatchType, patch), owner)
	}
	if err != nil {
		return fmt.Errorf("writing ConfigMap %s/%s: %w", w.ConfigMap.Namespace, w.ConfigMap.Name, err)
	}
	return nil
}
