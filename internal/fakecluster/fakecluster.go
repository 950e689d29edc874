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
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodedrift/nodedrift/rollup"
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

	// Paused gives each pool a second budget, of zero, whose hourly schedule never lapses.
	Paused bool
}

// Cluster holds a cluster's objects. They share maps and slices.
type Cluster = rollup.Input

// New builds a cluster in memory.
func New(o Options) *Cluster {
	c := &Cluster{}
	for object := range objects(o) {
		_ = c.Add(object) // It takes every kind that we make.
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
