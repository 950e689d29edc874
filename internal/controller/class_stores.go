package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/rollup"
)

// rediscover is how often a kind whose CRD is absent is looked for again.
const rediscover = 30 * time.Second

// knownClassKinds are followed before any pool refers to them. Otherwise a sync that creates a class
// in one wave and its first pool in the next would wait for ever for the class's condition.
func knownClassKinds() []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, rules := range provider.Set(nil).WithBuiltin() {
		kinds = append(kinds, rules.NodeClass)
	}
	return kinds
}

// classStores has a store for each kind of NodeClass. The trouble of one kind is no other's.
type classStores struct {
	ctx       context.Context
	api       client.WithWatch
	providers provider.Set
	// handlers are all added before the first kind is followed.
	handlers []func(class *unstructured.Unstructured, gone bool)

	mutex  sync.Mutex
	kinds  map[schema.GroupKind]*classKind
	states map[v1.NodeClassReference]rollup.ClassState
}

// classKind has no store until discovery finds the kind.
type classKind struct {
	store   *store[*unstructured.Unstructured]
	failure error
}

func newClassStores(ctx context.Context, api client.WithWatch, providers provider.Set) *classStores {
	return &classStores{
		ctx: ctx, api: api, providers: providers,
		kinds: map[schema.GroupKind]*classKind{}, states: map[v1.NodeClassReference]rollup.ClassState{},
	}
}

func (s *classStores) onChange(handle func(class *unstructured.Unstructured, gone bool)) {
	s.handlers = append(s.handlers, handle)
}

func (s *classStores) follow(gk schema.GroupKind) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.kinds[gk] == nil {
		s.kinds[gk] = &classKind{failure: errors.New("not discovered yet")}
		go s.run(gk, s.kinds[gk])
	}
}

func (s *classStores) run(gk schema.GroupKind, k *classKind) {
	for {
		mapping, err := s.api.RESTMapper().RESTMapping(gk)
		var found *store[*unstructured.Unstructured]
		if err == nil {
			found = newStore(s.api, unstructuredKind(mapping.Resource.Resource, mapping.GroupVersionKind))
			found.onChange(s.changed)
		}
		s.mutex.Lock()
		k.store, k.failure = found, err
		s.mutex.Unlock()
		if found != nil {
			found.run(s.ctx)
			return
		}
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(rediscover):
		}
	}
}

func (s *classStores) changed(class *unstructured.Unstructured, gone bool) {
	if gone {
		s.mutex.Lock()
		delete(s.states, referenceTo(class))
		s.mutex.Unlock()
	}
	for _, handle := range s.handlers {
		handle(class, gone)
	}
}

// classView is what is known of one class. The zero value means that it is too early to say.
type classView struct {
	known bool
	// object is nil if there is no such class, or if its kind is unreadable.
	object     *unstructured.Unstructured
	unreadable error

	changedAt, watchingSince time.Time
}

// version is empty for a class that is not at hand.
func (v classView) version() string {
	if v.object == nil {
		return ""
	}
	return v.object.GetResourceVersion()
}

func (s *classStores) view(ref v1.NodeClassReference, now time.Time) classView {
	s.follow(kindOf(ref))
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var view classView
	k := s.kinds[kindOf(ref)]
	err := k.failure
	if err == nil {
		view.watchingSince, err = k.store.watching()
	}
	switch {
	case k.store != nil && k.store.justBroke(now):
		return classView{}
	case meta.IsNoMatchError(err), apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		return classView{known: true, unreadable: err}
	case err != nil:
		return classView{}
	}
	view.known, view.object = true, k.store.get(ref.Name)
	if view.object != nil {
		s.states[ref] = rollup.TrackClass(s.states[ref], view.object, s.providers, now)
		view.changedAt = s.states[ref].ChangedAt
	}
	return view
}

func (s *classStores) keys() []v1.NodeClassReference {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var refs []v1.NodeClassReference
	for _, k := range s.kinds {
		if k.store != nil {
			for _, class := range k.store.all() {
				refs = append(refs, referenceTo(class))
			}
		}
	}
	return refs
}

func referenceTo(class *unstructured.Unstructured) v1.NodeClassReference {
	return v1.NodeClassReference{Group: class.GroupVersionKind().Group, Kind: class.GetKind(), Name: class.GetName()}
}

func kindOf(ref v1.NodeClassReference) schema.GroupKind { return ref.GroupKind() }

func classKey(ref v1.NodeClassReference) string { return kindOf(ref).String() + "/" + ref.Name }
