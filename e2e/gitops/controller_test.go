package gitops_test

import (
	"net/http"
	"slices"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// releaseNamespace is not the one that deploy/ names.
const releaseNamespace = "platform"

// controller stands in for the chart's pod. Its address stays the same across restarts.
type controller struct {
	metrics string
	process *stack.Process
}

func newController(t *testing.T) *controller { return &controller{metrics: stack.FreeAddress(t)} }

// start installs or upgrades the chart, and runs the Deployment's command with the token of its account.
func (c *controller) start(t *testing.T, values ...string) {
	t.Helper()
	g := patient(t)
	// With no replicas, Karpenter launches no node for the pod.
	args := []string{"upgrade", "--install", "nodedrift", stack.Path("charts", "nodedrift"),
		"--namespace", releaseNamespace, "--create-namespace", "--set=image.repository=nodedrift,replicas=0"}
	for _, value := range values {
		args = append(args, "--set="+value)
	}
	g.Expect(cluster.StartProgram(t, stack.Tool("helm"), nil, args...).Wait(t)).To(HaveField("ExitCode", 0))

	var deployment appsv1.Deployment
	g.Expect(cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: releaseNamespace, Name: "nodedrift"}, &deployment)).To(Succeed())
	pod, probes := deployment.Spec.Template.Spec, stack.FreeAddress(t)
	// A pod would have its token, its namespace and its ports to itself.
	c.process = cluster.Start(t, slices.Concat(pod.Containers[0].Args, []string{
		"--kubeconfig", cluster.KubeconfigFor(t, releaseNamespace, pod.ServiceAccountName), "--namespace", releaseNamespace,
		"--metrics-bind-address", c.metrics, "--health-probe-bind-address", probes,
	})...)
	g.Eventually(func() (string, error) {
		if c.process.Exited() {
			return "", StopTrying("the controller has exited")
		}
		return fetch("http://" + probes + pod.Containers[0].ReadinessProbe.HTTPGet.Path)
	}).Should(Equal("ok"))
}

func (c *controller) stop(t *testing.T) {
	t.Helper()
	c.process.Signal(t, syscall.SIGTERM)
	NewWithT(t).Expect(c.process.Wait(t).ExitCode).To(BeZero())
}

func (*controller) expectNothingRefused(t *testing.T) {
	t.Helper()
	NewWithT(t).Expect(cluster.WritesBy(t, releaseNamespace, "nodedrift")).NotTo(
		Or(BeEmpty(), ContainElement(HaveField("Code", http.StatusForbidden))))
}
