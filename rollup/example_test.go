package rollup_test

import (
	"fmt"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodedrift/nodedrift/internal/source"
	"github.com/nodedrift/nodedrift/rollup"
)

// recorded stands in for listing the objects of a cluster.
func recorded(file string) rollup.Input {
	objects, err := source.Load([]string{"../examples/clusters/" + file}, nil)
	if err != nil {
		log.Fatal(err)
	}
	return rollup.Input{
		NodePools: objects.NodePools, NodeClaims: objects.NodeClaims, NodeClasses: objects.NodeClasses,
		Nodes: objects.Nodes, Pods: objects.Pods, PodDisruptionBudgets: objects.PodDisruptionBudgets, Events: objects.Events,
		Now: time.Date(2026, 12, 25, 10, 46, 44, 0, time.UTC),
	}
}

func ExampleSummarize() {
	in := recorded("kwok/stuck.json")
	in.Options.Only = []string{"batch", "system", "web"}
	report, err := rollup.Summarize(in)
	if err != nil {
		log.Fatal(err)
	}
	for _, pool := range report.NodePools {
		fmt.Printf("%s: %s, %d of %d drifted\n", pool.Name, pool.Phase, pool.Counts.Drifted, pool.Counts.Total)
		for _, b := range pool.Blockers {
			fmt.Printf("  %s %s: %s\n", b.Kind, b.Object, b.Message)
		}
	}
	// Output:
	// batch: Paused, 3 of 3 drifted
	//   Budget batch: the budget for drift is zero
	// system: UpToDate, 0 of 2 drifted
	// web: Blocked, 4 of 4 drifted
	//   PodDisruptionBudget default/storefront: it can never allow a disruption: it requires 4 of 4 pods
}

func ExamplePreview() {
	in := recorded("aws/steady.json")
	class := in.NodeClasses[0].DeepCopy()
	if err := unstructured.SetNestedField(class.Object, "43", "spec", "tags", "cost-center"); err != nil {
		log.Fatal(err)
	}
	plan, err := rollup.Preview(in, rollup.Proposal{Manifests: []rollup.Manifest{{Source: "class.yaml", Object: class}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, pool := range plan.NodePools {
		fmt.Printf("%s: %d of %d will drift, for %s\n", pool.Name, pool.Counts.WillDrift, pool.Counts.Total, pool.Changes[0].Path)
	}
	// Output:
	// general: 3 of 3 will drift, for spec.tags.cost-center
	// gpu: 1 of 1 will drift, for spec.tags.cost-center
}

func ExampleNodePool_Condition() {
	in := recorded("kwok/stuck.json")
	in.Options.Only = []string{"web"}
	report, err := rollup.Summarize(in)
	if err != nil {
		log.Fatal(err)
	}
	c := report.NodePools[0].Condition(rollup.ConditionOptions{Now: in.Now})
	fmt.Printf("%s=%s (%s) at generation %d: %s\n", c.Type, c.Status, c.Reason, c.ObservedGeneration, c.Message)
	// Output: Drifted=True (Blocked) at generation 7: 4 of 4 nodes drifted, 4 blocked by PDB
}
