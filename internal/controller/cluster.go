package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/rollup"
	"github.com/nodedrift/nodedrift/snapshot"
)

// The indexes of the stores.
const (
	byPool      = "pool"
	byClass     = "class"
	byNode      = "node"
	byNamespace = "namespace"
	bySubject   = "subject"
)

// cluster is what the controller knows of the cluster.
type cluster struct {
	providers provider.Set
	// pools are unstructured, so that they keep their empty maps and any fields of a newer Karpenter.
	pools   *store[*unstructured.Unstructured]
	classes *classStores
	claims  *store[*v1.NodeClaim]
	nodes   *store[*corev1.Node]
	pods    *store[*corev1.Pod]
	budgets *store[*policyv1.PodDisruptionBudget]
	events  *store[*corev1.Event]
	// configMaps stays empty unless snapshots are kept there.
	configMaps *store[*corev1.ConfigMap]

	required []requiredStore
}

type requiredStore interface {
	checkAccess(context.Context) error
	run(context.Context)
	synced() bool
}

func karpenterKind(name string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: name}
}

func unstructuredKind(plural string, gvk schema.GroupVersionKind) kind[*unstructured.Unstructured] {
	example, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	example.SetGroupVersionKind(gvk)
	list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	return kind[*unstructured.Unstructured]{plural: plural, example: example, emptyList: list, trim: trimUnstructured}
}

// newCluster takes the context in which the stores of classes run, once their kinds are known.
func newCluster(ctx context.Context, api client.WithWatch, o options) *cluster {
	t := &trimmer{}
	except := func(field, value string) []client.ListOption {
		return []client.ListOption{client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector(field, value)}}
	}
	pools := unstructuredKind("NodePools", karpenterKind("NodePool"))
	pools.indexes = map[string]func(*unstructured.Unstructured) string{
		byClass: func(pool *unstructured.Unstructured) string { return classKey(classOfPool(pool)) },
	}
	c := &cluster{providers: provider.Set{}.WithBuiltin(), pools: newStore(api, pools)}
	c.classes = newClassStores(ctx, api, c.providers)
	c.claims = newStore(api, kind[*v1.NodeClaim]{
		plural: "NodeClaims", example: &v1.NodeClaim{}, emptyList: &v1.NodeClaimList{}, trim: t.claim,
		indexes: map[string]func(*v1.NodeClaim) string{
			byPool: poolOfClaim,
			byNode: func(claim *v1.NodeClaim) string { return claim.Status.NodeName },
		},
	})
	c.nodes = newStore(api, kind[*corev1.Node]{plural: "Nodes", example: &corev1.Node{}, emptyList: &corev1.NodeList{}, trim: t.node})
	c.pods = newStore(api, kind[*corev1.Pod]{
		plural: "Pods", example: &corev1.Pod{}, emptyList: &corev1.PodList{}, trim: t.pod, selectors: except("spec.nodeName", ""),
		indexes: map[string]func(*corev1.Pod) string{byNode: func(pod *corev1.Pod) string { return pod.Spec.NodeName }},
	})
	c.budgets = newStore(api, kind[*policyv1.PodDisruptionBudget]{
		plural: "PodDisruptionBudgets", example: &policyv1.PodDisruptionBudget{}, emptyList: &policyv1.PodDisruptionBudgetList{}, trim: trimBudget,
		indexes: map[string]func(*policyv1.PodDisruptionBudget) string{byNamespace: (*policyv1.PodDisruptionBudget).GetNamespace},
	})
	c.events = newStore(api, kind[*corev1.Event]{
		plural: "Events", example: &corev1.Event{}, emptyList: &corev1.EventList{}, trim: trimEvent, selectors: except("involvedObject.kind", "Pod"),
		indexes: map[string]func(*corev1.Event) string{
			bySubject: func(e *corev1.Event) string { return e.InvolvedObject.Kind + "/" + e.InvolvedObject.Name },
		},
	})
	c.configMaps = newStore(api, kind[*corev1.ConfigMap]{
		plural: "ConfigMaps in namespace " + o.namespace, example: &corev1.ConfigMap{}, emptyList: &corev1.ConfigMapList{}, trim: trimConfigMap,
		selectors: []client.ListOption{client.InNamespace(o.namespace), client.HasLabels{snapshot.ConfigMapLabel}},
	})
	c.required = []requiredStore{c.pools, c.claims, c.nodes, c.pods, c.budgets, c.events}
	if o.usesConfigMaps() {
		c.required = append(c.required, c.configMaps)
	}
	return c
}

func (c *cluster) checkAccess(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, s := range c.required {
		if err := s.checkAccess(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) start(ctx context.Context) {
	c.pools.onChange(func(pool *unstructured.Unstructured, _ bool) { c.classes.follow(kindOf(classOfPool(pool))) })
	for _, known := range knownClassKinds() {
		c.classes.follow(known)
	}
	for _, s := range c.required {
		go s.run(ctx)
	}
}

func (c *cluster) synced() bool {
	return !slices.ContainsFunc(c.required, func(s requiredStore) bool { return !s.synced() })
}

// current reports whether the pools and claims are known as they are now, not as they were before an outage.
func (c *cluster) current() bool {
	_, poolsErr := c.pools.watching()
	_, claimsErr := c.claims.watching()
	return poolsErr == nil && claimsErr == nil
}

// input gathers one pool's objects, so that its cost does not grow with the rest of the cluster.
func (c *cluster) input(raw, class *unstructured.Unstructured) (rollup.Input, error) {
	pool, err := decodePool(raw)
	if err != nil {
		return rollup.Input{}, err
	}
	in := rollup.Input{
		NodePools: []*v1.NodePool{pool}, RawNodePools: []*unstructured.Unstructured{raw},
		NodeClaims: c.claims.by(byPool, pool.Name), ConfigMaps: c.configMaps.all(),
		// Empty says that there are none. Nil would say that they were not read.
		Nodes: []*corev1.Node{}, Pods: []*corev1.Pod{}, Events: []*corev1.Event{}, PodDisruptionBudgets: []*policyv1.PodDisruptionBudget{},
		Options: rollup.Options{Providers: c.providers},
	}
	if class != nil {
		in.NodeClasses = []*unstructured.Unstructured{class}
	}
	for _, claim := range in.NodeClaims {
		if node := c.nodes.get(claim.Status.NodeName); node != nil {
			in.Nodes = append(in.Nodes, node)
		}
		in.Pods = append(in.Pods, c.pods.by(byNode, claim.Status.NodeName)...)
		in.Events = append(in.Events, c.eventsAbout(claim)...)
	}
	namespaces := map[string]bool{}
	for _, pod := range in.Pods {
		if !namespaces[pod.Namespace] {
			namespaces[pod.Namespace] = true
			in.PodDisruptionBudgets = append(in.PodDisruptionBudgets, c.budgets.by(byNamespace, pod.Namespace)...)
		}
	}
	return in, nil
}

func (c *cluster) eventsAbout(claim *v1.NodeClaim) []*corev1.Event {
	return append(c.events.by(bySubject, "NodeClaim/"+claim.Name), c.events.by(bySubject, "Node/"+claim.Status.NodeName)...)
}

// onClaimChange calls handle when a claim, its Node or an Event about either changes.
func (c *cluster) onClaimChange(handle func(*v1.NodeClaim)) {
	ofNode := func(name string) {
		for _, claim := range c.claims.by(byNode, name) {
			handle(claim)
		}
	}
	c.claims.onChange(func(claim *v1.NodeClaim, _ bool) { handle(claim) })
	c.nodes.onChange(func(node *corev1.Node, _ bool) { ofNode(node.Name) })
	c.events.onChange(func(e *corev1.Event, _ bool) {
		if e.InvolvedObject.Kind == "Node" {
			ofNode(e.InvolvedObject.Name)
		} else if claim := c.claims.get(e.InvolvedObject.Name); claim != nil {
			handle(claim)
		}
	})
}

// decodePool goes through JSON, which keeps an empty map apart from none, as Karpenter's hash does.
func decodePool(raw *unstructured.Unstructured) (*v1.NodePool, error) {
	pool := &v1.NodePool{}
	data, err := raw.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, pool)
	}
	if err != nil {
		return nil, fmt.Errorf("reading NodePool %s: %w", raw.GetName(), err)
	}
	return pool, nil
}

func poolOfClaim(claim *v1.NodeClaim) string { return claim.Labels[v1.NodePoolLabelKey] }

func classOfPool(pool *unstructured.Unstructured) v1.NodeClassReference {
	member := func(name string) string {
		value, _, _ := unstructured.NestedString(pool.Object, "spec", "template", "spec", "nodeClassRef", name)
		return value
	}
	return v1.NodeClassReference{Group: member("group"), Kind: member("kind"), Name: member("name")}
}
