package stack_test

import (
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

var cluster *stack.Stack

func TestMain(m *testing.M) { stack.Main(m, &cluster, stack.Options{}) }

func TestKarpenterMarksDriftAndReplacesNodes(t *testing.T) {
	g := NewWithT(t)
	pool := cluster.NewPool(t, stack.PoolOptions{Name: "web", Nodes: 2, Labels: map[string]string{"release": "r1"}})
	old := pool.Claims(t)
	drifted := func() map[string]string { return pool.Drifted(t) }

	resume := cluster.PauseKarpenter(t)
	pool.SetLabel(t, "release", "r2")
	g.Consistently(drifted, 2*time.Second, time.Second/4).Should(BeEmpty())
	resume()
	g.Eventually(drifted, stack.Timeout, time.Second/4).Should(Equal(
		map[string]string{old[0].Name: "NodePoolDrifted", old[1].Name: "NodePoolDrifted"}))

	// The rollout needs every component to have found the new API server.
	cluster.RestartAPIServer(t)
	pool.SetBudget(t, "100%")
	g.Eventually(drifted, stack.Timeout, time.Second/4).Should(BeEmpty())
	g.Expect(pool.Claims(t)).To(HaveEach(HaveField("Labels", HaveKeyWithValue("release", "r2"))))
}

func TestServiceAccountHasOnlyItsOwnRights(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	cluster.Create(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "nobody"}})
	kubeconfig := cluster.KubeconfigFor(t, "default", "nobody")

	result := cluster.StartProgram(t, stack.Tool("kubectl"), nil, "--kubeconfig", kubeconfig, "delete", "ec2nodeclass", "any").Wait(t)

	g.Expect(result.ExitCode).To(Equal(1))
	g.Expect(result.Stderr).To(ContainSubstring(`"system:serviceaccount:default:nobody" cannot delete`))
	g.Eventually(func() []stack.Write { return cluster.WritesBy(t, "default", "nobody") }, stack.Timeout).Should(
		ConsistOf(And(HaveField("Verb", "delete"), HaveField("Code", http.StatusForbidden))))
}
