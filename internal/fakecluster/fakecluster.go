// Package fakecluster makes synthetic AWS-shaped clusters of any size, for benchmarks.
//
// Every fourth NodeClaim runs an outdated image and is marked Drifted. With pods
// there are also Nodes. Every 50 pods are a workload with a PodDisruptionBudget, of
// which every tenth allows no disruption. The same options give the same cluster.
package fakecluster

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// DefaultPools is the number of NodePools when [Options] gives none.
const DefaultPools = 50

const podsPerBudget = 50

// Options describes a cluster.
type Options struct {
	Claims      int
	Pools       int
	PodsPerNode int // without pods there are no Nodes or PodDisruptionBudgets either

	// Varied makes claims differ as real ones do: each has times of its own, its own
	// choice of 60 instance types, and its requirements in another order.
	Varied bool
}

// Cluster holds a cluster's objects. They share maps and slices.
type Cluster struct {
	NodePools              []*v1.NodePool
	NodeClaims             []*v1.NodeClaim
	NodeClasses            []*unstructured.Unstructured
	Nodes                  []*corev1.Node
	Pods                   []*corev1.Pod
	PodDisruptionBudgets   []*policyv1.PodDisruptionBudget
	PersistentVolumeClaims []*corev1.PersistentVolumeClaim
	PersistentVolumes      []*corev1.PersistentVolume
}

// New builds a cluster in memory.
func New(o Options) *Cluster {
	c := &Cluster{}
	for object := range objects(o) {
		switch object := object.(type) {
		case *v1.NodePool:
			c.NodePools = append(c.NodePools, object)
		case *v1.NodeClaim:
			c.NodeClaims = append(c.NodeClaims, object)
		case *unstructured.Unstructured:
			c.NodeClasses = append(c.NodeClasses, object)
		case *corev1.Node:
			c.Nodes = append(c.Nodes, object)
		case *corev1.Pod:
			c.Pods = append(c.Pods, object)
		case *policyv1.PodDisruptionBudget:
			c.PodDisruptionBudgets = append(c.PodDisruptionBudgets, object)
		case *corev1.PersistentVolumeClaim:
			c.PersistentVolumeClaims = append(c.PersistentVolumeClaims, object)
		case *corev1.PersistentVolume:
			c.PersistentVolumes = append(c.PersistentVolumes, object)
		}
	}
	return c
}

// Write streams a cluster as `kubectl get -o json` prints it.
func Write(w io.Writer, o Options) error {
	const (
		indent = "    "
		head   = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n"
		tail   = "\n    ],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n"
	)
	out := bufio.NewWriterSize(w, 64<<10)
	text := []byte(head)
	for object := range objects(o) {
		compact, err := json.Marshal(object)
		if err != nil {
			return err
		}
		text, err = jsontext.AppendFormat(append(text, indent+indent...), compact,
			jsontext.ReorderRawObjects(true), jsontext.WithIndent(indent), jsontext.WithIndentPrefix(indent+indent))
		if err != nil {
			return err
		}
		if _, err := out.Write(text); err != nil {
			return err
		}
		text = append(text[:0], ",\n"...)
	}
	if _, err := out.WriteString(tail); err != nil {
		return err
	}
	return out.Flush()
}

func objects(o Options) iter.Seq[runtime.Object] {
	o.Pools = cmp.Or(max(o.Pools, 0), DefaultPools)
	return func(yield func(runtime.Object) bool) {
		b := newBuilder(o)
		if !yield(nodeClass()) {
			return
		}
		for p := range o.Pools {
			if !yield(b.nodePool(p)) {
				return
			}
		}
		for i := range o.Claims {
			claim := b.nodeClaim(i)
			if !yield(claim) || o.PodsPerNode > 0 && !yield(node(claim)) {
				return
			}
			for n := i * o.PodsPerNode; n < (i+1)*o.PodsPerNode; n++ {
				p := pod(n, claim)
				for _, volume := range volumesOf(p, claim) {
					if !yield(volume) {
						return
					}
				}
				if !yield(p) || n%podsPerBudget == 0 && !yield(budget(n/podsPerBudget, p)) {
					return
				}
			}
		}
	}
}
