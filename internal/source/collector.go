package source

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// Objects holds what was read. A nil slice means that the kind was not in the
// input, and an empty one that it was read and there are none.
type Objects struct {
	NodePools            []*v1.NodePool
	RawNodePools         []*unstructured.Unstructured // NodePools in the same order, with their unknown fields
	NodeClaims           []*v1.NodeClaim
	NodeClasses          []*unstructured.Unstructured
	Nodes                []*corev1.Node
	Pods                 []*corev1.Pod
	PodDisruptionBudgets []*policyv1.PodDisruptionBudget
	Events               []*corev1.Event     // about Nodes, NodeClaims and NodePools, and evictions
	ConfigMaps           []*corev1.ConfigMap // those that hold snapshots
}

// Raw holds the same objects as [Objects], each of them whole.
type Raw struct {
	Objects []*unstructured.Unstructured // by kind, group, namespace and name
	Kinds   []string                     // the kinds that were read, sorted
}

// Collector gathers objects from any number of streams, keeping the newest copy
// of each. It is not safe for concurrent use.
type Collector struct {
	raw     bool
	scanner *jsonscan.Scanner
	decoder decoder
	stores  map[schema.GroupKind]*store
	read    map[string]bool // kinds
	classes classFinder
	checked map[typeMeta]bool // types that passed checkType
}

// NewCollector returns a Collector for [Collector.Objects].
func NewCollector() *Collector {
	return &Collector{
		scanner: jsonscan.New(nil),
		stores:  map[schema.GroupKind]*store{},
		read:    map[string]bool{},
		classes: newClassFinder(),
		checked: map[typeMeta]bool{},
	}
}

// NewRawCollector returns a Collector for [Collector.Raw].
func NewRawCollector() *Collector {
	c := NewCollector()
	c.raw = true
	return c
}

// Read adds the objects in r, reading to its end; name is for errors. A DELETED
// watch event removes its object. The results are those of the last list, or the
// resource version of the last watch event.
func (c *Collector) Read(name string, r io.Reader) (continueToken, resourceVersion string, err error) {
	w := walker{sink: c, paged: true}
	if err := w.read(name, r, c.scanner); err != nil {
		return "", "", err
	}
	return w.continueToken, w.resourceVersion, nil
}

// MarkRead records that a kind, such as "Pod", was read, even if there are none.
func (c *Collector) MarkRead(kind string) { c.read[kind] = true }

// Objects returns what has been read so far. Later reads do not change it.
func (c *Collector) Objects() *Objects {
	o := &Objects{
		NodePools:            typed[*v1.NodePool](c, karpenterGroup, kindNodePool),
		NodeClaims:           typed[*v1.NodeClaim](c, karpenterGroup, kindNodeClaim),
		Nodes:                typed[*corev1.Node](c, "", kindNode),
		Pods:                 typed[*corev1.Pod](c, "", kindPod),
		PodDisruptionBudgets: typed[*policyv1.PodDisruptionBudget](c, "policy", kindPDB),
		Events:               typed[*corev1.Event](c, "", kindEvent),
		ConfigMaps:           typed[*corev1.ConfigMap](c, "", kindConfigMap),
	}
	if c.read[kindNodePool] {
		o.RawNodePools = []*unstructured.Unstructured{}
	}
	for kind := range c.read {
		if namedNodeClass(kind) || c.classes.refersToKind(kind) {
			o.NodeClasses = []*unstructured.Unstructured{}
		}
	}
	for _, gk := range c.storedKinds() {
		if !isKnown(gk) {
			o.NodeClasses = append(o.NodeClasses, c.stores[gk].whole()...)
		} else if gk.Kind == kindNodePool {
			o.RawNodePools = append(o.RawNodePools, c.stores[gk].whole()...)
		}
	}
	return o
}

func typed[T metav1.Object](c *Collector, group, kind string) []T {
	if !c.read[kind] {
		return nil
	}
	var entries []entry
	if st := c.stores[schema.GroupKind{Group: group, Kind: kind}]; st != nil {
		entries = st.entries
	}
	objects := make([]T, 0, len(entries))
	for _, e := range entries {
		if object, ok := e.object.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// Raw returns what a Collector from [NewRawCollector] has read so far.
func (c *Collector) Raw() *Raw {
	raw := &Raw{Kinds: slices.Sorted(maps.Keys(c.read))}
	for _, gk := range c.storedKinds() {
		objects := c.stores[gk].whole()
		slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int {
			return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
		})
		raw.Objects = append(raw.Objects, objects...)
	}
	return raw
}

func (c *Collector) storedKinds() []schema.GroupKind {
	return slices.SortedFunc(maps.Keys(c.stores), func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
	})
}

func (c *Collector) listed(list typeMeta, dump *DumpHeader) {
	if gk := list.itemType().groupKind(); isKnown(gk) || c.classes.includes(gk) {
		c.MarkRead(gk.Kind)
	}
	if dump != nil {
		for _, kind := range dump.Kinds {
			c.MarkRead(kind)
		}
	}
}

var errNotObject = errors.New("this is not a Kubernetes object: the input must be what kubectl get prints with -o json or -o yaml")

func (c *Collector) take(s *jsonscan.Scanner, it item) {
	start, gk := s.Start(), it.groupKind()
	if !c.checked[it.typeMeta] {
		if s.Fail(start, checkType(it.typeMeta)); s.Err() != nil {
			return
		}
		c.checked[it.typeMeta] = true
	}
	switch first := s.Peek(); {
	case first != '{':
		if s.Skip(); first != 'n' {
			s.Fail(start, errNotObject)
		}
	case it.kind == "":
		if s.Skip(); it.apiVersion != "" || it.hasMetadata {
			s.Fail(start, fmt.Errorf("%w, so the input is truncated or incomplete", errNoKind))
		}
	case it.apiVersion == "" && (isKnown(gk) || it.kind == kindPDB):
		s.Fail(start, errNoAPIVersion)
	case isKnown(gk) || c.classes.includes(gk):
		c.keep(s, it)
	default:
		skipObject(s, it.typeMeta)
		if s.Err() == nil && couldBeNodeClass(gk) {
			c.classes.hold(it, s.Since(start))
		}
	}
}

// keep decodes and stores an object of a kind that the library reads.
func (c *Collector) keep(s *jsonscan.Scanner, it item) {
	start, gk := s.Start(), it.groupKind()
	e := entry{object: c.decoder.decode(s, it.typeMeta)}
	if e.object != nil && s.Err() == nil && (c.raw || gk.Kind == kindNodePool || !isKnown(gk)) {
		s.Seek(start)
		fields, _ := s.Untyped().(map[string]any)
		e.whole = &unstructured.Unstructured{Object: fields}
		e.whole.SetAPIVersion(it.apiVersion)
		e.whole.SetKind(it.kind)
	}
	if s.Err() != nil {
		return
	}
	c.MarkRead(gk.Kind)
	if e.object == nil {
		return
	}
	if gk.Group == karpenterGroup && e.object.GetName() == "" {
		s.Fail(start, errors.New("metadata.name is missing"))
		return
	}
	if gk.Kind == kindEvent && gk.Group == eventsGroup {
		gk.Group = "" // both APIs serve the same objects
	}
	if c.stores[gk] == nil {
		c.stores[gk] = &store{index: map[objectKey]int{}}
	}
	if it.deleted {
		c.stores[gk].remove(e)
		return
	}
	s.Fail(start, c.stores[gk].put(e))
	if pool, ok := e.object.(*v1.NodePool); ok && pool.Spec.Template.Spec.NodeClassRef != nil {
		s.Fail(start, c.classes.refer(pool.Spec.Template.Spec.NodeClassRef.GroupKind(), c.keep))
	}
}
