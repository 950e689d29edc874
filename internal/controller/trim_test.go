package controller

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

func add[T any](g Gomega, list []*T, item *unstructured.Unstructured) []*T {
	data, err := item.MarshalJSON()
	g.Expect(err).NotTo(HaveOccurred())
	object := new(T)
	g.Expect(json.Unmarshal(data, object)).To(Succeed())
	return append(list, object)
}

// recorded reads a cluster whole, at the time of its last Event.
func recorded(g Gomega, path string) rollup.Input {
	data, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	var list unstructured.UnstructuredList
	g.Expect(list.UnmarshalJSON(data)).To(Succeed())
	in := rollup.Input{Now: time.Date(2026, time.December, 25, 0, 0, 0, 0, time.UTC)}
	for i := range list.Items {
		switch item := &list.Items[i]; item.GetKind() {
		case "NodePool":
			in.NodePools, in.RawNodePools = add(g, in.NodePools, item), append(in.RawNodePools, item)
		case "NodeClaim":
			in.NodeClaims = add(g, in.NodeClaims, item)
		case "Node":
			in.Nodes = add(g, in.Nodes, item)
		case "Pod":
			in.Pods = add(g, in.Pods, item)
		case "PodDisruptionBudget":
			in.PodDisruptionBudgets = add(g, in.PodDisruptionBudgets, item)
		case "Event":
			in.Events, in.Now = add(g, in.Events, item), later(in.Now, item.GetCreationTimestamp().Time)
		case "EC2NodeClass", "KWOKNodeClass":
			in.NodeClasses = append(in.NodeClasses, item)
		}
	}
	return in
}

func keep[T any](objects []T, trim func(T) bool) []T {
	return slices.DeleteFunc(objects, func(object T) bool { return !trim(object) })
}

func TestTrimmingChangesNoReport(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"kwok/steady", "kwok/just-applied", "kwok/stuck", "kwok/replacing", "kwok/half-rolled", "kwok/loop", "aws/new-arm-image"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			path := filepath.Join("..", "..", "examples", "clusters", name+".json")
			want, err := rollup.Summarize(recorded(g, path))
			g.Expect(err).NotTo(HaveOccurred())

			in, trim := recorded(g, path), &trimmer{}
			in.NodeClaims, in.Nodes, in.Pods = keep(in.NodeClaims, trim.claim), keep(in.Nodes, trim.node), keep(in.Pods, trim.pod)
			in.PodDisruptionBudgets, in.Events = keep(in.PodDisruptionBudgets, trimBudget), keep(in.Events, trimEvent)
			in.NodeClasses, in.NodePools = keep(in.NodeClasses, trimUnstructured), []*v1.NodePool{}
			for _, raw := range keep(in.RawNodePools, trimUnstructured) {
				pool, err := decodePool(raw)
				g.Expect(err).NotTo(HaveOccurred())
				in.NodePools = append(in.NodePools, pool)
			}
			g.Expect(rollup.Summarize(in)).To(BeComparableTo(want))
		})
	}
}

func TestAPoolKeepsItsEmptyMaps(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	raw := &unstructured.Unstructured{}
	g.Expect(raw.UnmarshalJSON([]byte(`{"kind":"NodePool","spec":{"template":{"metadata":{"labels":{}},"spec":{"taints":[]}}}}`))).To(Succeed())
	trimUnstructured(raw)
	pool, err := decodePool(raw)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(pool.Spec.Template.Labels).NotTo(BeNil())
	g.Expect(pool.Spec.Template.Spec.Taints).NotTo(BeNil())
}
