package synthetic_test

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// drifted gives the pool one claim, and an edit that drifts it.
func (a *aws) drifted() *v1.NodeClaim {
	claim := a.launch(a.create("a"))
	a.patch(a.pool, func() { a.pool.Spec.Template.Spec.ExpireAfter = v1.MustParseNillableDuration("1h") })
	a.reconcilePool()
	return claim
}

func (a *aws) protectedPodOn(claim *v1.NodeClaim) {
	cluster.Create(a.t, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: a.name, Annotations: map[string]string{v1.DoNotDisruptAnnotationKey: "true"}},
		Spec:       corev1.PodSpec{NodeName: claim.Status.NodeName, Containers: []corev1.Container{{Name: "app", Image: "never-pulled"}}},
	})
}

func TestASecondControllerWithOtherFlagsStops(t *testing.T) {
	first := deployed.Start(t, cluster, "--settle=0s", "--snapshots=false")
	a := newAWS(t, "rivals")
	a.drifted()
	a.Eventually(a.readPool).Should(deployed.HaveCondition("Drifted", "True Progressing"))

	second := deployed.Launch(t, cluster, cluster.KubeconfigFor(t, deployed.Name, deployed.Name), "--settle=0s", "--snapshots=false", "--tolerance=5")
	a.Expect(second.Wait(t)).To(And(HaveField("ExitCode", 2), HaveField("Stderr", ContainSubstring("another nodedrift controller keeps overwriting the Drifted condition"))))
	a.Eventually(a.readPool).Should(deployed.HaveCondition("Drifted", "True Progressing"))
	a.Consistently(first.Exited, 2*time.Second).Should(BeFalse())
}

func TestADriftedConditionOfKarpentersIsLeftAlone(t *testing.T) {
	c := deployed.Start(t, cluster, "--settle=0s")
	a := newAWS(t, "upstream")
	a.Eventually(a.readPool).Should(deployed.HaveCondition("Drifted", "False UpToDate"))
	a.drifted()
	a.Eventually(func() error {
		a.patch(a.pool, func() {})
		a.pool.StatusConditions().SetTrueWithReason("Drifted", "NodeClaimsDrifted", "1 of 1")
		return cluster.Client.Status().Update(t.Context(), a.pool)
	}).Should(Succeed())
	theirs := deployed.HaveCondition("Drifted", "True NodeClaimsDrifted: 1 of 1")

	a.Eventually(c.Stderr).Should(ContainSubstring("Someone else writes the Drifted condition"))
	a.launch(a.create("b"))
	a.Eventually(a.readPool).Should(deployed.HaveAnnotation("nodedrift.io/rollup", ContainSubstring(`"total":2,`)))
	a.Expect(a.readPool()).To(theirs)
	c.Kill()
	a.Expect(cluster.Run(t, "controller", "cleanup")).To(HaveField("ExitCode", 0))
	a.Expect(a.readPool()).To(And(theirs, Not(deployed.HaveAnnotation("nodedrift.io/rollup", Not(BeEmpty())))))
}

func TestItIsNotReadyWithoutTheRightToWatch(t *testing.T) {
	g := deployed.Gomega(t)
	deployed.Install(t, cluster)
	cluster.Create(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "lister"}})
	grant := func(name, verb, resources string) {
		cluster.Kubectl(t, "create", "clusterrole", name, "--verb="+verb, "--resource="+resources)
		cluster.Kubectl(t, "create", "clusterrolebinding", name, "--clusterrole="+name, "--serviceaccount=default:lister")
	}
	grant("lists-pods", "list", "pods")
	grant("follows-the-rest", "list,watch", "nodepools,nodeclaims,ec2nodeclasses,nodes,poddisruptionbudgets,events")

	c := deployed.Launch(t, cluster, cluster.KubeconfigFor(t, metav1.NamespaceDefault, "lister"), "--conditions=false", "--snapshots=false", "--interruptions=false")
	ready := func() (string, error) { return c.Probe("/readyz") }
	g.Eventually(c.Stderr).Should(ContainSubstring("forbidden to watch pods"))
	g.Consistently(ready, 3*time.Second).Should(ContainSubstring("failed"))
	g.Expect(c.Probe("/healthz")).To(Equal("ok"))
	grant("watches-pods", "watch", "pods")
	g.Eventually(ready).Should(Equal("ok"))
}

func TestTheEmbeddingExampleWritesTheSameCondition(t *testing.T) {
	program := filepath.Join(t.TempDir(), "embedding")
	output, err := exec.Command("go", "-C", stack.Path(), "build", "-o", program, "./examples/embedding").CombinedOutput()
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), "%s", output)
	a := newAWS(t, "embedded")
	a.protectedPodOn(a.drifted())

	var written []metav1.Condition
	for _, command := range [][]string{{program, "--settle=0s"}, {stack.Nodedrift(), "controller", "--settle=0s", "--snapshots=false"}} {
		process := cluster.StartProgram(t, command[0], nil, command[1:]...)
		a.Eventually(a.readPool).Should(And(deployed.HaveCondition("Drifted", "True Blocked"), deployed.HaveCondition("Ready", "True")))
		process.Kill()
		seen, err := a.readPool()
		a.Expect(err).NotTo(HaveOccurred())
		condition := *meta.FindStatusCondition(seen.Status.Conditions, "Drifted")
		condition.LastTransitionTime = metav1.Time{}
		written = append(written, condition)
		a.Expect(cluster.Run(t, "controller", "cleanup")).To(HaveField("ExitCode", 0))
		a.Expect(a.readPool()).To(deployed.HaveCondition("Drifted", "absent"))
	}
	a.Expect(written[0]).To(Equal(written[1]))
}
