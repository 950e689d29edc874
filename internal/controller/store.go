package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pageSize = 250

// kind says what a store holds.
type kind[T client.Object] struct {
	plural    string
	example   T
	emptyList client.ObjectList
	selectors []client.ListOption
	// trim drops the fields that nothing reads. It returns false to drop the object.
	trim func(T) bool
	// indexes give an object's key in each index, or "" to leave it out.
	indexes map[string]func(T) string
}

// store is an informer that trims each page as it arrives. The manager's own cache trims only once
// it has decoded a whole list, which takes many times the memory that is needed afterwards.
// The objects that a store returns are shared, and must not be modified.
type store[T client.Object] struct {
	kind[T]
	api      client.WithWatch
	informer cache.SharedIndexInformer

	mutex sync.Mutex
	// failure is nil while changes arrive as they happen, which they have done since watchingSince.
	failure       error
	watchingSince time.Time
	// brokenAt is when a watch that had worked last failed.
	brokenAt time.Time
}

func newStore[T client.Object](api client.WithWatch, k kind[T]) *store[T] {
	s := &store[T]{kind: k, api: api, failure: errors.New("not read yet")}
	indexers := cache.Indexers{}
	for name, keyOf := range k.indexes {
		indexers[name] = func(object any) ([]string, error) {
			if key := keyOf(object.(T)); key != "" {
				return []string{key}, nil
			}
			return nil, nil
		}
	}
	source := pagedLister{&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}}
	s.informer = cache.NewSharedIndexInformer(source, k.example, 0, indexers)
	return s
}

// pagedLister opts out of streaming lists, which hang on servers whose etcd is too old for them.
type pagedLister struct{ *cache.ListWatch }

func (pagedLister) IsWatchListSemanticsUnSupported() bool { return true }

func (s *store[T]) page(ctx context.Context, opts ...client.ListOption) (client.ObjectList, error) {
	page := s.emptyList.DeepCopyObject().(client.ObjectList)
	return page, s.api.List(ctx, page, slices.Concat(s.selectors, opts)...)
}

func (s *store[T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &internalversion.List{}
	for token := ""; ; {
		page, err := s.page(ctx, client.Limit(pageSize), client.Continue(token))
		if err == nil {
			err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
				if s.trim(object.(T)) {
					all.Items = append(all.Items, object)
				}
				return nil
			})
		}
		if err != nil {
			s.note(err)
			return nil, err
		}
		if token = page.GetContinue(); token == "" {
			all.ResourceVersion = page.GetResourceVersion()
			return all, nil
		}
	}
}

func (s *store[T]) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	list := s.emptyList.DeepCopyObject().(client.ObjectList)
	w, err := s.api.Watch(ctx, list, append([]client.ListOption{&client.ListOptions{Raw: &opts}}, s.selectors...)...)
	if s.note(err); err != nil {
		return nil, err
	}
	return watch.Filter(w, func(e watch.Event) (watch.Event, bool) {
		if e.Type == watch.Error {
			s.note(apierrors.FromObject(e.Object))
		} else if object, ok := e.Object.(T); ok && e.Type != watch.Bookmark {
			return e, s.trim(object)
		}
		return e, true
	}), nil
}

func (s *store[T]) note(err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.failure != nil && err == nil {
		s.watchingSince = time.Now()
	} else if s.failure == nil && err != nil {
		s.brokenAt = time.Now()
	}
	s.failure = err
}

// watching returns since when the store has seen every change as it happened, or why it does not.
func (s *store[T]) watching() (time.Time, error) {
	synced := s.synced()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.failure == nil && !synced {
		return time.Time{}, errors.New("not read yet")
	}
	return s.watchingSince, s.failure
}

// justBroke reports a failure that may be only that of a server which is starting, and refuses
// everything for a moment. The informer tries again within half that time.
func (s *store[T]) justBroke(now time.Time) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.failure != nil && now.Sub(s.brokenAt) < 2*time.Minute
}

func (s *store[T]) checkAccess(ctx context.Context) error {
	_, err := s.page(ctx, client.Limit(1))
	switch {
	case meta.IsNoMatchError(err):
		return fmt.Errorf("the cluster has no %s: install Karpenter 1.0 or later, or choose another --context", s.plural)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("cannot list %s: grant the roles in deploy/: %w", s.plural, err)
	case err != nil:
		return fmt.Errorf("cannot list %s: %w", s.plural, err)
	}
	return nil
}

func (s *store[T]) run(ctx context.Context) { s.informer.RunWithContext(ctx) }

func (s *store[T]) synced() bool { return s.informer.HasSynced() }

// onChange calls handle with every version of every object, in order.
func (s *store[T]) onChange(handle func(object T, gone bool)) {
	_, _ = s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{ // Only a stopped informer refuses.
		AddFunc:    func(object any) { handle(object.(T), false) },
		UpdateFunc: func(_, object any) { handle(object.(T), false) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			if last, ok := object.(T); ok {
				handle(last, true)
			}
		},
	})
}

// get takes "name" or "namespace/name", and returns nil if there is no such object.
func (s *store[T]) get(key string) T {
	item, _, _ := s.informer.GetIndexer().GetByKey(key) // An in-memory lookup does not fail.
	object, _ := item.(T)
	return object
}

func (s *store[T]) keys() []string { return s.informer.GetIndexer().ListKeys() }

func (s *store[T]) all() []T { return typed[T](s.informer.GetIndexer().List()) }

func (s *store[T]) by(index, key string) []T {
	items, _ := s.informer.GetIndexer().ByIndex(index, key) // The indexes are fixed.
	return typed[T](items)
}

func typed[T any](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	return objects
}
