package drift_test

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
)

// webPool stands in for objects read from a cluster.
func webPool() (*v1.NodePool, []*v1.NodeClaim) {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	pool.Spec.Template.Labels = map[string]string{"release": "r1"}
	return pool, []*v1.NodeClaim{{ObjectMeta: metav1.ObjectMeta{
		Name:   "web-1",
		Labels: map[string]string{"release": "r1"},
		Annotations: map[string]string{
			v1.NodePoolHashAnnotationKey:        pool.Hash(),
			v1.NodePoolHashVersionAnnotationKey: v1.NodePoolHashVersion,
		},
	}}}
}

func ExampleEvaluate() {
	pool, claims := webPool()
	pool.Spec.Template.Labels["release"] = "r2" // Applied a moment ago.

	verdict := drift.Evaluate(drift.Input{NodePool: pool, NodeClaims: claims}).Verdicts[0]
	fmt.Println(verdict.State, verdict.Reason, "confirmed:", verdict.Confirmed)
	for _, c := range verdict.Changes {
		fmt.Printf("%s: %v → %v (%s)\n", c.Path, c.From, c.To, c.Basis)
	}
	// Output:
	// Drifted NodePoolDrifted confirmed: false
	// spec.template.metadata.labels.release: r1 → r2 (Reconstructed)
}

func ExamplePredict() {
	pool, claims := webPool()
	proposed := pool.DeepCopy()
	proposed.Spec.Template.Labels["release"] = "r2"
	proposed.Spec.Weight = new(int32(10))

	forecast := drift.Predict(drift.Input{NodePool: pool, NodeClaims: claims}, drift.Proposal{NodePool: proposed})
	fmt.Println(claims[0].Name, forecast.Outcomes[0].Effect, forecast.Changes[0].Path)
	fmt.Println("harmless:", forecast.Harmless[0].Path)
	// Output:
	// web-1 WillDrift spec.template.metadata.labels.release
	// harmless: spec.weight
}
