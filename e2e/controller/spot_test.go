package controller_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

func testSpotEvent(t *testing.T, _ *deployed.Controller) {
	g := deployed.Gomega(t)
	pool := cluster.NewPool(t, stack.PoolOptions{Name: "spot", Nodes: 1})
	claim := &pool.Claims(t)[0]
	readClaim, readNode := deployed.Read(cluster, claim), deployed.Read(cluster, deployed.Object("v1", "Node", claim.Status.NodeName))
	g.Eventually(deployed.Read(cluster, nodePool(pool.Name))).Should(deployed.HaveCondition("Drifted", "False"))

	cluster.Create(t, deployed.SpotEvent(claim))
	sent := time.Now()
	marked := And(deployed.HaveCondition("Interrupted", "True SpotInterrupt"), deployed.HaveCondition("Ready", "True"))
	g.Eventually(readClaim).Should(marked)
	g.Eventually(readNode).Should(And(
		HaveField("Labels", HaveKeyWithValue("nodedrift.io/termination-cause", "SpotInterrupt")),
		deployed.HaveAnnotation("nodedrift.io/termination", ContainSubstring(`"deadline":`))))

	// The API server's own log times the writes, so this test's polling does not count.
	writes := deployed.Writes(t, cluster, sent.Add(-time.Second))
	for _, path := range []string{"/nodeclaims/" + claim.Name + "/status", "/nodes/" + claim.Status.NodeName} {
		i := slices.IndexFunc(writes, func(w stack.Write) bool { return strings.Contains(w.URI, path) && w.Code == 200 })
		g.Expect(i).NotTo(Equal(-1), path)
		g.Expect(writes[i].Time).To(BeTemporally("<", sent.Add(2*time.Second)), path)
	}
	g.Expect(cluster.Kubectl(t, "get", "node", claim.Status.NodeName, "--output=jsonpath={.spec.taints}")).NotTo(ContainSubstring("nodedrift"))
	g.Eventually(deployed.Read(cluster, nodePool(pool.Name))).Should(deployed.HaveAnnotation("nodedrift.io/rollup", ContainSubstring(`"interrupted":1`)))

	// As Karpenter does next.
	cluster.Kubectl(t, "delete", "nodeclaim", claim.Name, "--wait=false")
	g.Eventually(deployed.Events(cluster, claim.Name, "TerminationExplained")).Should(ConsistOf(HavePrefix("SpotInterrupt (evidence: Observed)")))
}
