package cli_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/e2e/cli/internal/clitest"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/policy"
)

// These need the cluster to themselves, and share one pool to save time.
func TestWholeCluster(t *testing.T) {
	pool := cluster.NewPool(t, stack.PoolOptions{Name: "whole", Nodes: 2, Labels: releaseOne()})
	t.Run("gate follows an edit and its revert", func(t *testing.T) { testGate(t, pool) })
	t.Run("gate does not wait for Karpenter", func(t *testing.T) { testGateWhilePaused(t, pool) })
	t.Run("wait survives a restart of the API server", func(t *testing.T) { testRestart(t, pool) })
}

func expectDenial(t *testing.T, pool *stack.Pool) {
	t.Helper()
	decision := clitest.Decode[policy.Decision](t, cluster.Run(t, "gate", "-o", "json"), 1)
	NewWithT(t).Expect(decision.Denials).To(ConsistOf(HaveField("NodePool", pool.Name)))
}

func testGate(t *testing.T, pool *stack.Pool) {
	g := clitest.Gomega(t)
	g.Expect(cluster.Run(t, "gate")).To(clitest.Exit(0))

	pool.SetLabel(t, "release", "r2")
	expectDenial(t, pool)
	g.Eventually(pool.Drifted).WithArguments(t).Should(HaveLen(2))
	expectDenial(t, pool)

	pool.SetLabel(t, "release", "r1")
	g.Eventually(pool.Drifted).WithArguments(t).Should(BeEmpty())
	g.Expect(cluster.Run(t, "gate")).To(clitest.Exit(0))
}

func testGateWhilePaused(t *testing.T, pool *stack.Pool) {
	g := clitest.Gomega(t)
	cluster.PauseKarpenter(t)

	pool.SetLabel(t, "release", "r2")
	expectDenial(t, pool)
	g.Expect(cluster.Run(t, "wait", "--timeout=0", "--settle=0")).To(clitest.Exit(1, "has not ended"))
	g.Expect(pool.Drifted(t)).To(BeEmpty())

	pool.SetLabel(t, "release", "r1")
	g.Expect(cluster.Run(t, "gate")).To(clitest.Exit(0))
}

func testRestart(t *testing.T, pool *stack.Pool) {
	g := clitest.Gomega(t)
	pool.SetLabel(t, "release", "r2")
	wait := cluster.Start(t, "wait", "--settle=0", "--kubeconfig", hookAccount(t))
	g.Eventually(wait.Stderr).Should(ContainSubstring("2 of 2 drifted"))

	cluster.RestartAPIServer(t)
	g.Eventually(wait.Stderr).Should(ContainSubstring("reconnecting"))
	g.Expect(wait.Exited()).To(BeFalse())

	pool.SetLabel(t, "release", "r1")
	g.Expect(wait.Wait(t)).To(clitest.Exit(0))
	g.Expect(pool.Drifted(t)).To(BeEmpty())
}
