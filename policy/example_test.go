package policy_test

import (
	"context"
	"fmt"

	"github.com/nodedrift/nodedrift/policy"
	"github.com/nodedrift/nodedrift/rollup"
)

func ExampleEvaluate() {
	// A program would get this from rollup.Summarize.
	report := &rollup.Report{APIVersion: rollup.APIVersion, Kind: "Report", NodePools: []rollup.NodePool{
		{Name: "batch", Ready: true, Drifted: "True", Phase: rollup.Progressing, Counts: rollup.Counts{Total: 20, Current: 18, Drifted: 2}},
		{Name: "web", Ready: true, Drifted: "True", Phase: rollup.Blocked, Counts: rollup.Counts{Total: 4, Drifted: 4}},
	}}
	decision, err := policy.Evaluate(context.Background(), policy.Input{Report: report}, policy.Options{
		Params: []byte(`{"nodedrift": {"tolerance": "10%"}}`),
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("allowed:", decision.Allowed)
	for _, denial := range decision.Denials {
		fmt.Println(denial.Rule, denial.NodePool)
	}
	// Output:
	// allowed: false
	// drifting web
}
