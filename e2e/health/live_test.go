package health_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/internal/health"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

var cluster *stack.Stack

func TestMain(m *testing.M) { stack.Main(m, &cluster, stack.Options{APIServerOnly: true}) }

func TestAnEditEndsHealthAtOnce(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	cluster.Apply(t, `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: web}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: []
`)
	cluster.Kubectl(t, "patch", "nodepool", "web", "--subresource=status", "--type=merge", "--patch", `
status:
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: "", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: Drifted, status: "False", reason: UpToDate, message: "", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
`)
	verdicts := func() []string {
		pool := &v1.NodePool{}
		g.Expect(cluster.Client.Get(t.Context(), client.ObjectKey{Name: "web"}, pool)).To(Succeed())
		return []string{health.ArgoCD(t, pool).Status, health.Flux(t, pool)}
	}
	g.Expect(verdicts()).To(HaveExactElements("Healthy", "Current"))

	cluster.Kubectl(t, "patch", "nodepool", "web", "--type=merge", "--patch", "spec: {template: {spec: {expireAfter: 1h}}}")
	g.Expect(verdicts()).To(HaveExactElements("Progressing", "InProgress"))
}

func TestPatchingArgoCDKeepsOtherSettings(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	cluster.Kubectl(t, "create", "namespace", "argocd")
	cluster.Kubectl(t, "create", "configmap", "argocd-cm", "--namespace", "argocd", "--from-literal=admin.enabled=false")

	cluster.Kubectl(t, "patch", "configmap", "argocd-cm", "--namespace", "argocd",
		"--patch-file", stack.Path("examples", "argocd", "argocd-cm.yaml"))

	var settings corev1.ConfigMap
	g.Expect(cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: "argocd", Name: "argocd-cm"}, &settings)).To(Succeed())
	g.Expect(settings.Data).To(And(
		HaveKeyWithValue("admin.enabled", "false"),
		HaveKeyWithValue("resource.customizations.health.eks.amazonaws.com_NodeClass", ContainSubstring("Drifted"))))
}

func TestPostSyncJobIsRestrictedAndReadOnly(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	cluster.Kubectl(t, "create", "namespace", "nodedrift")
	cluster.Kubectl(t, "label", "namespace", "nodedrift", "pod-security.kubernetes.io/warn=restricted")
	cluster.Kubectl(t, "apply", "--warnings-as-errors", "--filename", stack.Path("examples", "argocd", "post-sync-wait.yaml"))
	kubeconfig := cluster.KubeconfigFor(t, "nodedrift", "nodedrift-wait")
	kubectl := func(args string) stack.Result {
		return cluster.StartProgram(t, stack.Tool("kubectl"), nil, append(strings.Fields(args), "--kubeconfig", kubeconfig)...).Wait(t)
	}

	g.Expect(kubectl("get nodepools,nodeclaims,ec2nodeclasses,nodes,pods,pdb,events --all-namespaces")).To(HaveField("ExitCode", 0))
	g.Expect(kubectl("get secrets").Stderr).To(ContainSubstring("Forbidden"))
	g.Expect(kubectl("delete nodeclaim any").Stderr).To(ContainSubstring("Forbidden"))
}
