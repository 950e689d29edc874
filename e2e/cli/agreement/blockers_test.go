package agreement_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/cli/internal/clitest"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/rollup"
)

// An obstacle is put in the way of a pool's one node. It returns the blockers that it should cause, as
// "Kind object", and how to lift them.
type obstacle func(*scene) (blockers []string, lift func())

// The obstacle's word is only a check on the setup. Karpenter is the judge: it must take a node that we
// call free, pass over one that we call blocked, and take that too once the obstacle is lifted.
func TestBlockers(t *testing.T) {
	t.Parallel()
	withGrace := func(p *v1.NodePool) {
		p.Spec.Template.Spec.TerminationGracePeriod = &metav1.Duration{Duration: time.Hour}
	}
	pinnedFor := func(value string) func(*corev1.PodTemplateSpec) {
		return func(p *corev1.PodTemplateSpec) {
			p.Annotations = map[string]string{v1.DoNotDisruptAnnotationKey: value}
		}
	}
	for _, tc := range []struct {
		pool     stack.PoolOptions
		obstacle obstacle
	}{
		{stack.PoolOptions{Name: "pdb"}, pdb(0, policyv1.IfHealthyBudget)},
		{stack.PoolOptions{Name: "pdb-with-room"}, harmless(pdb(1, policyv1.IfHealthyBudget))},
		{stack.PoolOptions{Name: "pdbs-overlap"}, overlappingPDBs},
		{stack.PoolOptions{Name: "pdb-unready"}, withUnreadyPod(pdb(0, policyv1.IfHealthyBudget))},
		{stack.PoolOptions{Name: "always-allow-ready"}, pdb(0, policyv1.AlwaysAllow)},
		{stack.PoolOptions{Name: "always-allow-unready"}, harmless(withUnreadyPod(pdb(0, policyv1.AlwaysAllow)))},
		{stack.PoolOptions{Name: "pdb-tolerated", EditPod: func(p *corev1.PodTemplateSpec) {
			p.Spec.Tolerations = []corev1.Toleration{{Key: v1.DisruptedTaintKey, Operator: corev1.TolerationOpExists}}
		}}, harmless(pdb(0, policyv1.IfHealthyBudget))},
		{stack.PoolOptions{Name: "pod-pinned", EditPod: pinnedFor("true")}, pinnedPod},
		{stack.PoolOptions{Name: "pod-pinned-for-an-hour", EditPod: pinnedFor("1h")}, pinnedPod},
		{stack.PoolOptions{Name: "pod-pin-lapsed", EditPod: pinnedFor("1ms")}, harmless(pinnedPod)},
		{stack.PoolOptions{Name: "node-pinned"}, pinnedNode},
		{stack.PoolOptions{Name: "grace-pdb", EditPool: withGrace}, harmless(pdb(0, policyv1.IfHealthyBudget))},
		{stack.PoolOptions{Name: "grace-pod", EditPool: withGrace, EditPod: pinnedFor("true")}, harmless(pinnedPod)},
		{stack.PoolOptions{Name: "grace-node", EditPool: withGrace}, pinnedNode},
		{stack.PoolOptions{Name: "zero-budget"}, zeroBudget},
		{stack.PoolOptions{Name: "not-ready"}, notReadyNeighbour},
		{stack.PoolOptions{Name: "node-limit", Nodes: 1, EditPool: func(p *v1.NodePool) {
			p.Spec.Replicas, p.Spec.Limits = new(int64(1)), v1.Limits{"nodes": resource.MustParse("1")}
			// The simulated cloud launches nothing without one, and a static pool adds none.
			p.Spec.Template.Spec.Requirements = []v1.NodeSelectorRequirementWithMinValues{
				{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"c-2x-amd64-linux"}},
			}
		}}, nodeLimit},
		{stack.PoolOptions{Name: "not-initialized", EditPool: func(p *v1.NodePool) {
			p.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "example.com/booting", Effect: corev1.TaintEffectNoSchedule}}
		}}, startupTaint},
	} {
		t.Run(tc.pool.Name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, tc.pool)
			blockers, lift := tc.obstacle(s)

			// The budget is still zero, so that Karpenter cannot answer before we do.
			s.pool.SetLabel(t, "release", "r2")
			s.Eventually(s.pool.Drifted).WithArguments(t).Should(HaveKey(s.claim))
			s.Expect(s.blockers()).To(ConsistOf(sets.List(sets.New(blockers...).Insert("Budget " + s.pool.Name))))

			s.pool.SetBudget(t, s.budget)
			if len(blockers) > 0 {
				s.awaitWitness()
				s.Expect(s.taken()).To(BeFalse(), "Karpenter took a node that we call blocked")
				s.Expect(s.blockers()).To(ConsistOf(blockers))
				lift()
				s.Expect(s.blockers()).To(BeEmpty())
			}
			s.Eventually(s.taken).Should(BeTrue(), "Karpenter leaves a node that we call free")
		})
	}
}

type scene struct {
	*WithT
	t           *testing.T
	pool        *stack.Pool
	claim, node string
	// budget is what the pool gets when Karpenter is let loose.
	budget string
}

func newScene(t *testing.T, opts stack.PoolOptions) *scene {
	s := &scene{WithT: clitest.Gomega(t), t: t, pool: cluster.NewPool(t, opts), budget: "1"}
	s.pool.Scale(t, 1)
	if len(s.pool.Get(t).Spec.Template.Spec.StartupTaints) == 0 {
		s.pool.AwaitNodes(t, 1)
	}
	s.Eventually(func() string {
		for _, claim := range s.pool.Claims(t) {
			s.claim, s.node = claim.Name, claim.Status.NodeName
		}
		return s.node
	}).ShouldNot(BeEmpty())
	return s
}

func (s *scene) report(flags ...string) rollup.Report {
	s.t.Helper()
	return clitest.Decode[rollup.Report](s.t, cluster.Run(s.t, append([]string{"status", s.pool.Name, "-o", "json"}, flags...)...), 0)
}

// allBlockers returns each of the claim's blockers as "Kind object".
func (s *scene) allBlockers(flags ...string) []string {
	s.t.Helper()
	var out []string
	for _, claim := range s.report(flags...).NodeClaims {
		for _, b := range claim.Blockers {
			if claim.Name == s.claim {
				out = append(out, string(b.Kind)+" "+b.Object)
			}
		}
	}
	return out
}

// blockers leaves out what only an Event can tell. Each node is nominated as it starts, and the pods of
// another test's pool are unschedulable for the moment in which that is deleted.
func (s *scene) blockers(flags ...string) []string {
	s.t.Helper()
	return slices.DeleteFunc(s.allBlockers(flags...), func(b string) bool {
		return strings.HasPrefix(b, string(rollup.BlockerNominated)) || strings.HasPrefix(b, string(rollup.BlockerUnschedulable))
	})
}

// taken reports whether Karpenter has picked the node for replacement.
func (s *scene) taken() bool {
	return !slices.ContainsFunc(s.pool.Claims(s.t), func(claim v1.NodeClaim) bool {
		return claim.Name == s.claim && claim.DeletionTimestamp == nil &&
			!slices.ContainsFunc(claim.GetConditions(), func(c status.Condition) bool { return c.Type == v1.ConditionTypeDisruptionReason })
	})
}

// awaitWitness returns when Karpenter has taken a younger node that drifted later. It goes by the age
// of the drift, and looks at static pools first, so it has passed over the scene's node.
func (s *scene) awaitWitness() {
	s.t.Run("witness", func(t *testing.T) {
		witness := newScene(t, stack.PoolOptions{Name: s.pool.Name + "-witness", Budget: "1"})
		witness.pool.SetLabel(t, "release", "r2")
		witness.Eventually(witness.taken).Should(BeTrue())
	})
}

func (s *scene) pod() *corev1.Pod {
	var pods corev1.PodList
	s.Expect(cluster.Client.List(s.t.Context(), &pods, client.MatchingFields{"spec.nodeName": s.node})).To(Succeed())
	s.Expect(pods.Items).To(HaveLen(1))
	return &pods.Items[0]
}

func (s *scene) kubectl(args ...string) { s.t.Helper(); cluster.Kubectl(s.t, args...) }

// makeUnready returns a function that gives the object back to its kubelet.
func (s *scene) makeUnready(kind, name string) (thaw func()) {
	s.kubectl("annotate", kind, name, stack.FrozenAnnotation+"=true")
	if kind == "node" {
		s.awaitLastHeartbeat(name)
	}
	// The kubelet may not have seen the annotation yet.
	s.Eventually(func(g Gomega) {
		s.kubectl("patch", kind, name, "--subresource=status", `--patch={"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
		g.Consistently(func() string { return s.readiness(kind, name) }, "2s", "1s").Should(Equal("False"))
	}).Should(Succeed())
	thaw = func() {
		cluster.StartProgram(s.t, stack.Tool("kubectl"), nil, "annotate", kind, name, stack.FrozenAnnotation+"-").Wait(s.t)
	}
	s.t.Cleanup(thaw)
	return thaw
}

// awaitLastHeartbeat lets pass the one that KWOK has scheduled, at most 45 s ahead, for a node that has
// since been frozen. It would make the node Ready again.
func (s *scene) awaitLastHeartbeat(node string) {
	heartbeat := func() string {
		return cluster.Kubectl(s.t, "get", "node", node, "--output=jsonpath={.status.conditions[0].lastHeartbeatTime}")
	}
	previous, frozen := heartbeat(), time.Now()
	s.Eventually(func() bool { return heartbeat() != previous || time.Since(frozen) > 90*time.Second }).WithPolling(3 * time.Second).Should(BeTrue())
}

func (s *scene) readiness(kind, name string) string {
	return cluster.Kubectl(s.t, "get", kind, name, `--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
}

func harmless(o obstacle) obstacle {
	return func(s *scene) ([]string, func()) {
		o(s)
		return nil, nil
	}
}

func pdb(maxUnavailable int32, whenUnready policyv1.UnhealthyPodEvictionPolicyType) obstacle {
	return func(s *scene) ([]string, func()) {
		s.protect(s.pool.Name, maxUnavailable, whenUnready)
		return []string{"PodDisruptionBudget default/" + s.pool.Name}, func() { s.kubectl("delete", "pdb", s.pool.Name) }
	}
}

func (s *scene) protect(name string, maxUnavailable int32, whenUnready policyv1.UnhealthyPodEvictionPolicyType) {
	budget := clitest.Protect(s.t, cluster, s.pool, name, maxUnavailable, whenUnready)
	s.Expect(budget.Status.DisruptionsAllowed).To(Equal(maxUnavailable))
}

func overlappingPDBs(s *scene) ([]string, func()) {
	s.protect("first", 1, policyv1.IfHealthyBudget)
	s.protect("second", 1, policyv1.IfHealthyBudget)
	return []string{"PodDisruptionBudget default/first", "PodDisruptionBudget default/second"}, func() { s.kubectl("delete", "pdb", "second") }
}

func withUnreadyPod(o obstacle) obstacle {
	return func(s *scene) ([]string, func()) {
		s.makeUnready("pod", s.pod().Name)
		return o(s)
	}
}

func pinnedPod(s *scene) ([]string, func()) {
	pod := s.pod().Name
	return []string{"PodDoNotDisrupt default/" + pod}, func() { s.kubectl("annotate", "pod", pod, v1.DoNotDisruptAnnotationKey+"-") }
}

func pinnedNode(s *scene) ([]string, func()) {
	s.kubectl("annotate", "node", s.node, v1.DoNotDisruptAnnotationKey+"=true")
	return []string{"NodeDoNotDisrupt " + s.node}, func() { s.kubectl("annotate", "node", s.node, v1.DoNotDisruptAnnotationKey+"-") }
}

func zeroBudget(s *scene) ([]string, func()) {
	s.budget = "0"
	return []string{"Budget " + s.pool.Name}, func() { s.pool.SetBudget(s.t, "1") }
}

// notReadyNeighbour is pinned, so that the budget goes to the scene's node once it is free.
func notReadyNeighbour(s *scene) ([]string, func()) {
	s.pool.Scale(s.t, 2)
	s.pool.AwaitNodes(s.t, 2)
	neighbour := slices.DeleteFunc(s.pool.Claims(s.t), func(c v1.NodeClaim) bool { return c.Name == s.claim })[0].Status.NodeName
	s.kubectl("annotate", "node", neighbour, v1.DoNotDisruptAnnotationKey+"=true")
	thaw := s.makeUnready("node", neighbour)
	return []string{"Budget " + s.pool.Name}, func() {
		thaw()
		s.Eventually(s.readiness).WithArguments("node", neighbour).Should(Equal("True"))
	}
}

func nodeLimit(s *scene) ([]string, func()) {
	return []string{"NodeLimit " + s.pool.Name}, func() {
		s.pool.Edit(s.t, func(p *v1.NodePool) { p.Spec.Limits["nodes"] = resource.MustParse("2") })
	}
}

func startupTaint(s *scene) ([]string, func()) {
	return []string{"NotInitialized " + s.node}, func() {
		s.Eventually(func() stack.Result {
			return cluster.StartProgram(s.t, stack.Tool("kubectl"), nil, "taint", "node", s.node, "example.com/booting-").Wait(s.t)
		}).Should(clitest.Exit(0))
		s.Eventually(func() bool {
			return s.taken() || slices.ContainsFunc(s.pool.Claims(s.t), func(c v1.NodeClaim) bool {
				return c.Name == s.claim && c.StatusConditions().IsTrue(v1.ConditionTypeInitialized)
			})
		}).Should(BeTrue())
	}
}
