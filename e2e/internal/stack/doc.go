// Package stack runs a real Kubernetes control plane and a real Karpenter on loopback, for tests.
// Nodes are simulated by KWOK. It needs Linux and the programs that "hack/tools.sh e2e" installs.
//
// Each test package starts one stack:
//
//	var cluster *stack.Stack
//
//	func TestMain(m *testing.M) { stack.Main(m, &cluster, stack.Options{}) }
//
// and its tests run in parallel, each on a pool of its own:
//
//	func TestEdit(t *testing.T) {
//		t.Parallel()
//		pool := cluster.NewPool(t, stack.PoolOptions{Name: "edit", Nodes: 2})
//		pool.SetLabel(t, "release", "r2")
//		result := cluster.Run(t, "status", pool.Name, "-o", "json")
//		...
//	}
//
// With [Options.AWS] the same calls reach Karpenter's AWS provider, and a test can also edit the pool's
// EC2NodeClass and send interruptions through SQS. The cloud is moto, and nothing else is within reach.
//
// A test that pauses Karpenter, restarts the API server or judges the whole cluster must not call
// t.Parallel. Go finishes such tests before it lets the parallel ones begin.
//
// Methods that take a [testing.TB] fail the test on error. Inside Eventually that ends the test rather
// than the attempt, so poll with [Stack.Client] while the API server may be down.
package stack
