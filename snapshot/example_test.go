package snapshot_test

import (
	"fmt"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/snapshot"
)

// Keep a pool's configuration on a claim, and later ask what has changed.
func Example() {
	pool := &v1.NodePool{}
	pool.Spec.Template.Labels = map[string]string{"release": "r1"}
	atLaunch, err := snapshot.Capture(pool, nil, snapshot.Options{})
	if err != nil {
		panic(err)
	}
	annotations, err := atLaunch.ToAnnotations(snapshot.Taken{At: time.Now(), AtLaunch: true})
	if err != nil {
		panic(err)
	}

	pool.Spec.Template.Labels["release"] = "r2"

	stored, _, err := snapshot.FromAnnotations(annotations)
	if err != nil {
		panic(err)
	}
	for _, c := range snapshot.Diff(stored.NodePool, snapshot.PoolObject(pool), snapshot.Options{}) {
		fmt.Printf("%s: %v → %v (%s)\n", c.Path, c.From, c.To, c.Effect)
	}
	// Output: spec.template.metadata.labels.release: r1 → r2 (Drift)
}
