// Package controller_test runs the controller beside the real Karpenter, with the rights of deploy/.
package controller_test

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

var cluster *stack.Stack

func TestMain(m *testing.M) { stack.Main(m, &cluster, stack.Options{AWS: true}) }

// TestBesideKarpenter shares one controller among subtests that each have a pool.
func TestBesideKarpenter(t *testing.T) {
	c := deployed.Start(t, cluster, "--leader-elect", "--settle=2s", "--stalled-after=0")
	t.Cleanup(func() { deployed.ExpectNothingRefused(t, cluster) })
	for name, test := range map[string]func(*testing.T, *deployed.Controller){
		"rollout": testRollout,
		"blocked": testBlockedByPDB,
		"spot":    testSpotEvent,
		"replace": testReplace,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func nodePool(name string) client.Object { return deployed.Object("karpenter.sh/v1", "NodePool", name) }

// record returns every version of a pool from now until ctx ends.
func record(ctx context.Context, t *testing.T, pool *v1.NodePool) <-chan *v1.NodePool {
	t.Helper()
	w, err := cluster.Client.Watch(ctx, &v1.NodePoolList{}, client.MatchingFields{"metadata.name": pool.Name})
	if err != nil {
		t.Fatal(err)
	}
	versions := make(chan *v1.NodePool, 1000)
	go func() {
		defer close(versions)
		for event := range w.ResultChan() {
			if version, ok := event.Object.(*v1.NodePool); ok {
				versions <- version
			}
		}
	}()
	return versions
}
