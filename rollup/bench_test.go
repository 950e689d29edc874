package rollup_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodedrift/nodedrift/internal/fakecluster"
	"github.com/nodedrift/nodedrift/rollup"
)

func fleetInput(claims, podsPerNode int) rollup.Input {
	c := fakecluster.New(fakecluster.Options{Claims: claims, PodsPerNode: podsPerNode, Varied: true})
	return rollup.Input{
		NodePools: c.NodePools, NodeClaims: c.NodeClaims, NodeClasses: c.NodeClasses,
		Nodes: c.Nodes, Pods: c.Pods, PodDisruptionBudgets: c.PodDisruptionBudgets,
		PersistentVolumeClaims: c.PersistentVolumeClaims, PersistentVolumes: c.PersistentVolumes,
		Now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
	}
}

func perClaim(b *testing.B, claims int) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*claims), "ns/claim")
}

// eachFleet covers each large cluster and one a tenth of its size. Thirty pods a node bring 0.6 PDBs.
func eachFleet(b *testing.B, run func(*testing.B, rollup.Input)) {
	for _, size := range []struct{ claims, pods int }{{10_000, 0}, {100_000, 0}, {1_000, 30}, {10_000, 30}} {
		b.Run(fmt.Sprintf("claims=%d/pods=%d", size.claims, size.claims*size.pods), func(b *testing.B) {
			b.ReportAllocs()
			run(b, fleetInput(size.claims, size.pods))
			perClaim(b, size.claims)
		})
	}
}

func BenchmarkSummarize(b *testing.B) {
	eachFleet(b, func(b *testing.B, in rollup.Input) {
		for b.Loop() {
			if report, err := rollup.Summarize(in); err != nil || len(report.NodeClaims) != len(in.NodeClaims) {
				b.Fatal("not every claim has a row: ", err)
			}
		}
	})
}

// BenchmarkKarpenterRequirements is the yardstick: one of the checks that Karpenter's controller
// makes for each claim, built as it builds it.
func BenchmarkKarpenterRequirements(b *testing.B) {
	in := fleetInput(100_000, 0)
	pools := map[string]*v1.NodePool{}
	for _, pool := range in.NodePools {
		pools[pool.Name] = pool
	}
	b.ReportAllocs()
	for b.Loop() {
		for _, claim := range in.NodeClaims {
			required := scheduling.NewNodeSelectorRequirementsWithMinValues(pools[claim.Labels[v1.NodePoolLabelKey]].Spec.Template.Spec.Requirements...)
			if err := scheduling.NewLabelRequirements(claim.Labels).Compatible(required); err != nil {
				b.Fatal(err)
			}
		}
	}
	perClaim(b, len(in.NodeClaims))
}

// BenchmarkPreview plans a new label on every pool and a new tag on their class.
func BenchmarkPreview(b *testing.B) {
	eachFleet(b, func(b *testing.B, in rollup.Input) {
		class := in.NodeClasses[0].DeepCopy()
		proposal := propose(set(class, "spec.tags.release", `"new"`))
		for _, pool := range in.NodePools {
			spec, err := json.Marshal(pool.Spec)
			if err != nil {
				b.Fatal(err)
			}
			object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "karpenter.sh/v1", "kind": "NodePool"}}
			object.SetName(pool.Name)
			set(set(object, "spec", string(spec)), "spec.template.metadata.labels.release", `"new"`)
			proposal.Manifests = append(proposal.Manifests, rollup.Manifest{Source: pool.Name + ".yaml", Object: object})
		}
		for b.Loop() {
			if plan, err := rollup.Preview(in, proposal); err != nil || len(plan.NodeClaims) != len(in.NodeClaims)*3/4 {
				b.Fatal("not every current claim drifts: ", err)
			}
		}
	})
}
