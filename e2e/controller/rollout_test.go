package controller_test

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/health"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// testRollout shows both evaluators every version that the pool ever has, rather than samples.
func testRollout(t *testing.T, c *deployed.Controller) {
	g := deployed.Gomega(t)
	pool := cluster.NewPool(t, stack.PoolOptions{Name: "rollout", Nodes: 2, Budget: "1", Labels: map[string]string{"release": "r1"}})
	read := deployed.Read(cluster, nodePool(pool.Name))
	g.Eventually(read).Should(deployed.HaveCondition("Drifted", "False UpToDate"))
	old := pool.Claims(t)
	for i := range old {
		g.Eventually(deployed.Read(cluster, &old[i])).Should(deployed.HaveAnnotation("nodedrift.io/snapshot", ContainSubstring(`"atLaunch":true`)))
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	before := pool.Get(t)
	versions := record(ctx, t, before)
	claims, err := cluster.Client.Watch(ctx, &v1.NodeClaimList{}, client.MatchingLabels{"release": "r1", v1.NodePoolLabelKey: pool.Name})
	g.Expect(err).NotTo(HaveOccurred())
	pool.SetLabel(t, "release", "r2")

	cluster.Kubectl(t, "wait", "nodepool/"+pool.Name, "--for=condition=Drifted=False", "--timeout=5m")
	g.Expect(pool.Claims(t)).To(HaveEach(HaveField("Labels", HaveKeyWithValue("release", "r2"))))

	// Both kinds are in one etcd, so their resource versions are in one order.
	order := func(object metav1.Object) int {
		n, err := strconv.Atoi(object.GetResourceVersion())
		g.Expect(err).NotTo(HaveOccurred())
		return n
	}
	var lastRemoval int
	for range old {
		var event watch.Event
		g.Eventually(claims.ResultChan()).WithPolling(1).Should(Receive(&event, HaveField("Type", watch.Deleted)))
		lastRemoval = order(event.Object.(*v1.NodeClaim))
	}
	end := order(pool.Get(t))
	var story []string
	for version := range versions {
		verdict := health.ArgoCD(t, version).Status + "/" + health.Flux(t, version)
		if version.Generation > before.Generation && order(version) < lastRemoval {
			g.Expect(verdict).To(Equal("Progressing/InProgress"), "for %v", version.Status.Conditions)
		}
		if story = append(story, verdict); order(version) >= end {
			break
		}
	}
	g.Expect(slices.Compact(story)).To(HaveExactElements("Healthy/Current", "Progressing/InProgress", "Healthy/Current"))

	const change = `NodePoolDrifted: NodePool/rollout spec.template.metadata.labels.release: "r1" to "r2".`
	for _, claim := range old {
		g.Eventually(deployed.Events(cluster, claim.Name, "DriftExplained")).Should(ConsistOf(change))
		g.Eventually(deployed.Events(cluster, claim.Name, "TerminationExplained")).Should(ConsistOf(HavePrefix("Drifted (evidence: Observed)")))
	}
	g.Expect(c.Stderr()).To(ContainSubstring(strconv.Quote(change)))
	g.Expect(c.Metrics()).To(ContainSubstring(`nodedrift_nodepool_terminations_total{cause="Drifted",nodepool="rollout"} 2`))
}

func testBlockedByPDB(t *testing.T, c *deployed.Controller) {
	g := deployed.Gomega(t)
	pool := cluster.NewPool(t, stack.PoolOptions{Name: "blocked", Nodes: 2, Labels: map[string]string{"release": "r1"}})
	read := deployed.Read(cluster, nodePool(pool.Name))
	cluster.Create(t, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: pool.Name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(0)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": pool.Name}},
		},
	})

	pool.SetLabel(t, "release", "r2")
	g.Eventually(read).Should(deployed.HaveCondition("Drifted", "True Paused"))
	g.Expect(health.ArgoCD(t, pool.Get(t)).Status).To(Equal("Suspended"))

	pool.SetBudget(t, "1")
	g.Eventually(read).Should(And(
		deployed.HaveCondition("Drifted", "True Blocked: 2 of 2 nodes drifted, 2 blocked by PDB"),
		deployed.HaveCondition("Ready", "True"),
		deployed.HaveAnnotation("nodedrift.io/rollup", ContainSubstring(`"blockedByPDB":2`))))
	g.Eventually(c.Metrics).Should(And(
		ContainSubstring(`nodedrift_nodepool_status{nodepool="blocked",reason="Blocked",status="True"} 1`),
		ContainSubstring(`nodedrift_nodepool_blocked_nodeclaims{kind="PodDisruptionBudget",nodepool="blocked"} 2`),
		ContainSubstring(`nodedrift_nodepool_drifted_nodeclaims{nodepool="blocked",reason="NodePoolDrifted"} 2`),
		ContainSubstring(`nodedrift_nodepool_oldest_drift_timestamp_seconds{nodepool="blocked"}`)))
	g.Eventually(c.Metrics).Should(ContainSubstring(`nodedrift_nodepool_namespace_blocked_nodeclaims{namespace="default",nodepool="blocked"} 2`))
	g.Eventually(func() string { return cluster.Kubectl(t, "describe", "pdb", pool.Name) }).WithPolling(time.Second).
		Should(MatchRegexp(`Warning +RolloutBlocked .* keeps Karpenter from replacing \d outdated nodes? of NodePool blocked`))
	g.Expect(deployed.Events(cluster, pool.Name, "RolloutBlocked")()).To(HaveLen(1))

	pool.SetLabel(t, "release", "r1")
	g.Eventually(read).Should(deployed.HaveCondition("Drifted", "False UpToDate: 0 of 2"))

	cluster.Kubectl(t, "delete", "deployment,pdb,nodepool", pool.Name)
	g.Eventually(func() []v1.NodeClaim { return pool.Claims(t) }).Should(BeEmpty())
	g.Eventually(c.Metrics).ShouldNot(ContainSubstring(`nodepool="blocked"`))
}

// testReplace does what Argo CD's Replace=true does at each sync, which erases our annotation and Karpenter's.
func testReplace(t *testing.T, _ *deployed.Controller) {
	g := deployed.Gomega(t)
	pool := cluster.NewPool(t, stack.PoolOptions{Name: "replace", Nodes: 1, Budget: "1", Labels: map[string]string{"release": "r1"},
		EditPod: func(pod *corev1.PodTemplateSpec) {
			pod.Annotations = map[string]string{v1.DoNotDisruptAnnotationKey: "true"}
		},
	})
	pool.SetLabel(t, "release", "r2")
	g.Eventually(deployed.Read(cluster, nodePool(pool.Name))).Should(deployed.HaveCondition("Drifted", "True Blocked"))
	g.Eventually(func() string { return cluster.Kubectl(t, "describe", "deployment", pool.Name) }).WithPolling(time.Second).
		Should(MatchRegexp(`RolloutBlocked .*karpenter.sh/do-not-disrupt`))
	since := func() time.Time {
		var stored struct{ Progress struct{ Since time.Time } }
		_ = json.Unmarshal([]byte(pool.Get(t).Annotations["nodedrift.io/rollup"]), &stored) // Zero while it is missing.
		return stored.Progress.Since
	}
	before := since()
	g.Expect(before).NotTo(BeZero())
	time.Sleep(2 * time.Second) // The clock counts in seconds.

	g.Eventually(func() error {
		replacement := pool.Get(t)
		replacement.Annotations = nil
		return cluster.Client.Update(t.Context(), replacement)
	}).Should(Succeed())
	g.Eventually(func() map[string]string { return pool.Get(t).Annotations }).Should(And(HaveKey(v1.NodePoolHashAnnotationKey), HaveKey("nodedrift.io/rollup")))
	g.Consistently(since, 12*time.Second).Should(Equal(before))
}
