package synthetic_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/health"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

func TestNoConditionIsLostOnAnAtomicList(t *testing.T) {
	deployed.Start(t, cluster, "--settle=0s")
	a := newAWS(t, "atomic")
	a.Eventually(a.readClass).Should(deployed.HaveCondition("Drifted", "False"))

	// Each round drops our condition, so that the next one races the write that restores it.
	var others []string
	for i := range 30 {
		others = append(others, fmt.Sprint("Other", i))
		a.Eventually(func() error {
			a.patch(a.class, func() {})
			_ = a.class.StatusConditions().Clear("Drifted")
			a.class.StatusConditions().SetTrue(others[i])
			return cluster.Client.Status().Update(t.Context(), a.class)
		}).Should(Succeed())
		time.Sleep(time.Duration(i) * 3 * time.Millisecond)
	}
	a.Eventually(a.readClass).Should(deployed.HaveCondition("Drifted", "False"))
	for _, other := range append(others, "Ready") {
		a.Expect(a.readClass()).To(deployed.HaveCondition(other, "True"))
	}

	cluster.Kubectl(t, "annotate", "nodepool", a.name, "nodedrift.io/rollup-")
	a.Eventually(a.readPool).Should(deployed.HaveAnnotation("nodedrift.io/rollup", HavePrefix(`{"version":1,"total":0,`)))
	a.Expect(a.readPool()).To(And(HaveField("Generation", int64(1)), HaveField("ManagedFields", ContainElement(HaveField("Manager", "nodedrift")))))
	a.Expect(cluster.Kubectl(t, "get", "nodepool", a.name, "--output=jsonpath={.spec.template.metadata}")).To(Equal(`{"labels":{}}`))
}

func TestTheStallClockOutlivesTheLeader(t *testing.T) {
	flags := []string{"--leader-elect", "--settle=0s", "--stalled-after=8s", "--snapshots=false"}
	leader := deployed.Start(t, cluster, flags...)
	a := newAWS(t, "stalled")
	a.launch(a.create("a"))
	a.patch(a.pool, func() { a.pool.Spec.Template.Spec.ExpireAfter = v1.MustParseNillableDuration("1h") })
	a.reconcilePool()
	a.Eventually(a.readPool).Should(deployed.HaveCondition("Drifted", "True Progressing"))
	standby := deployed.Start(t, cluster, flags...)
	a.Eventually(a.readPool).Should(deployed.HaveCondition("Drifted", "True Stalled"))
	a.patch(a.pool, func() {})
	a.Expect([]string{health.ArgoCD(t, a.pool).Status, health.Flux(t, a.pool)}).To(HaveExactElements("Degraded", "Failed"))
	a.Expect(standby.Metrics()).NotTo(ContainSubstring("nodedrift_nodepool"))
	a.Eventually(a.readClass).Should(deployed.HaveCondition("Drifted", "False UpToDate"), "the drift is the pool's own")

	handover := time.Now()
	leader.Signal(t, syscall.SIGTERM)
	a.Expect(leader.Wait(t).ExitCode).To(BeZero())
	a.Eventually(standby.Metrics).Should(ContainSubstring(`nodedrift_nodepool_status{nodepool="stalled",reason="Stalled",status="True"} 1`))
	a.Expect(deployed.Writes(t, cluster, handover)).NotTo(ContainElement(And(HaveField("Verb", "patch"), HaveField("URI", Not(ContainSubstring("nodedrift-history"))))))

	a.patch(a.pool, func() { a.pool.Spec.Weight = new(int32(5)) })
	a.Eventually(a.readPool).Should(deployed.HaveCondition("Drifted", "True Progressing"))
	standby.Signal(t, syscall.SIGTERM)
	a.Expect(standby.Wait(t).ExitCode).To(BeZero())
}

func TestFeaturesSwitchOff(t *testing.T) {
	start := time.Now()
	c := deployed.Start(t, cluster, "--conditions=false", "--snapshots=false", "--interruptions=false")
	a := newAWS(t, "disabled")
	claim := a.launch(a.create("a"))
	cluster.Create(t, deployed.SpotEvent(claim))
	a.setTrue(claim, v1.ConditionTypeDrifted)
	a.Eventually(c.Metrics).Should(ContainSubstring(`nodedrift_nodepool_nodeclaims{nodepool="disabled",state="Drifted"} 1`))
	time.Sleep(6 * time.Second) // Longer than a snapshot takes.
	a.Expect(deployed.Writes(t, cluster, start)).To(BeEmpty())
}

func TestPodsAreAnnotatedAndCleanupRemovesEveryMark(t *testing.T) {
	deployed.Install(t, cluster)
	overlay := t.TempDir()
	base, err := filepath.Rel(overlay, stack.Path("deploy"))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(os.WriteFile(filepath.Join(overlay, "kustomization.yaml"),
		fmt.Appendf(nil, "resources: [%[1]s]\ncomponents: [%[1]s/annotate-pods]\n", base), 0o600)).To(Succeed())
	// The namespace warns of any pod that is not restricted.
	cluster.Kubectl(t, "apply", "--warnings-as-errors", "--kustomize", overlay)
	flags := strings.Fields(cluster.Kubectl(t, "get", "deployment", "nodedrift", "--namespace", deployed.Name,
		"--output=jsonpath={.spec.template.spec.containers[0].args[*]}"))
	NewWithT(t).Expect(flags).To(ContainElement("--annotate-pods"))

	c := deployed.StartAs(t, cluster, cluster.KubeconfigFor(t, deployed.Name, deployed.Name), "--annotate-pods", "--snapshot-store=annotation", "--snapshot-sensitive")
	a := newAWS(t, "marks")
	claim := a.launch(a.create("a"))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: a.name},
		Spec:       corev1.PodSpec{NodeName: claim.Status.NodeName, Containers: []corev1.Container{{Name: "app", Image: "never-pulled"}}},
	}
	cluster.Create(t, pod)
	cluster.Create(t, deployed.SpotEvent(claim))
	a.Eventually(deployed.Read(cluster, pod)).Should(deployed.HaveAnnotation("nodedrift.io/termination", ContainSubstring("SpotInterrupt")))
	record, text := a.snapshotOf(claim, "--show-sensitive")
	a.Expect(text).To(ContainSubstring("synthetic-secret-1"))
	a.Expect(record).NotTo(ContainSubstring("configMap"))
	cluster.Kubectl(t, "annotate", "node", claim.Status.NodeName, "nodedrift.io/snapshot="+record) // As Karpenter copies it.
	a.setTrue(claim, v1.ConditionTypeDrifted)

	c.Kill()
	a.Expect(cluster.Run(t, "controller", "cleanup")).To(And(HaveField("ExitCode", 0), HaveField("Stdout", ContainSubstring("NodePool/marks cleaned"))))
	a.Expect(cluster.Kubectl(t, "get", "nodepools,nodeclaims,ec2nodeclasses,nodes,pods", "--output=json")).NotTo(ContainSubstring("nodedrift.io/"))
	for _, read := range []func() (deployed.Seen, error){a.readPool, a.readClass} {
		a.Expect(read()).To(And(deployed.HaveCondition("Drifted", "absent"), deployed.HaveCondition("Ready", "True")))
	}
	a.Expect(deployed.Read(cluster, claim)()).To(And(deployed.HaveCondition("Interrupted", "absent"), deployed.HaveCondition("Drifted", "True")))
	a.Expect(cluster.Run(t, "controller", "cleanup")).To(Equal(stack.Result{}))
}

func TestItNeedsOnlyAKubeconfigAndSaysWhatRightsItLacks(t *testing.T) {
	a := newAWS(t, "bare")
	cluster.Start(t, "controller", "--kubeconfig", cluster.Kubeconfig)
	a.Eventually(a.readPool).Should(deployed.HaveAnnotation("nodedrift.io/rollup", Not(BeEmpty())))

	cluster.Create(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "nobody"}})
	a.Expect(cluster.Run(t, "controller", "--kubeconfig", cluster.KubeconfigFor(t, metav1.NamespaceDefault, "nobody"))).
		To(And(HaveField("ExitCode", 2), HaveField("Stderr", ContainSubstring("cannot list NodePools: grant the roles in deploy/"))))
}

func TestThePostSyncJobNeedsNoController(t *testing.T) {
	deployed.Install(t, cluster)
	cluster.Kubectl(t, "apply", "--warnings-as-errors", "--filename", stack.Path("examples", "argocd", "post-sync-wait.yaml"))
	container := func(object, field string) string {
		return cluster.Kubectl(t, "get", object, "--namespace", deployed.Name, "--output=jsonpath={.spec.template.spec.containers[0]."+field+"}")
	}
	a := newAWS(t, "hook")
	a.Expect(container("job/nodedrift-wait", "image")).To(Equal(container("deployment/nodedrift", "image")))
	claim := a.launch(a.create("a"))
	a.setTrue(claim, v1.ConditionTypeDrifted)

	job := cluster.Start(t, append(strings.Fields(container("job/nodedrift-wait", "args[*]")),
		"--settle=0s", "--kubeconfig", cluster.KubeconfigFor(t, deployed.Name, "nodedrift-wait"))...)
	a.Eventually(job.Stderr).Should(ContainSubstring(a.name))
	a.Consistently(job.Exited, time.Second).Should(BeFalse())
	a.Expect(cluster.Client.Delete(t.Context(), claim)).To(Succeed())
	a.Expect(job.Wait(t).ExitCode).To(BeZero())
}
