// Package placement_test sets the risk Stranded against the AWS provider's own scheduler, on random
// pairs of a pod and a set of pools.
package placement_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/rollup"
	"github.com/nodedrift/nodedrift/workload"
)

var (
	cluster *stack.Stack
	count   = flag.Int("pairs", 200, "how many pairs of a pod and a set of pools to try")
)

func TestMain(m *testing.M) {
	stack.Main(m, &cluster, stack.Options{AWS: true, InstanceFamilies: strings.Fields(
		"a1 c3 c4 m4 r4 x1e x2gd t3 t4g c5 m5 r5 c6g m6g r6g c6i m6i r6i c7g m7g r7i g4dn g5 g5g g6")})
}

func TestStrandedAgreesWithKarpenter(t *testing.T) {
	// Every pod is judged as if it ran on this pool's node. None can go back there.
	home := cluster.NewPool(t, stack.PoolOptions{Name: "home", Nodes: 1, EditPool: func(pool *v1.NodePool) {
		pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "home", Effect: corev1.TaintEffectNoSchedule}}
	}})
	for _, zone := range zones {
		cluster.NewVolume(t, zone, zone)
	}
	in := read(t)
	k, class := newKarpenter(t), home.Get(t).Spec.Template.Spec.NodeClassRef

	// Pools are dear to create, so each set meets several pods, one after the other.
	const setsAtOnce, podsPerSet = 25, 8
	var sets [setsAtOnce][]*v1.NodePool
	var tried, refused, found, warned int
	for tried < *count {
		if tried%(setsAtOnce*podsPerSet) == 0 {
			for i := range sets {
				sets[i] = newSet(tried/podsPerSet+i, class)
			}
			k.offer(slices.Concat(sets[:]...))
		}
		var round []pair
		for _, pools := range sets {
			tried++
			round = append(round, pair{newPod(tried, pools), pools})
		}
		k.try(round)
		t.Log("tried", tried)
		for _, p := range round {
			w := judge(t, in, p)
			stranded := w.Risks[0].Kind == workload.Stranded
			switch name := p.pod.Name; {
			case k.placed(p.pod) && stranded:
				t.Errorf("Karpenter places %s, of which we say: %s\n%s", name, w.Risks[0].Message, p)
			case k.placed(p.pod):
			case stranded:
				refused, found = refused+1, found+1
			default:
				refused, warned = refused+1, warned+min(len(w.Unchecked), 1)
				t.Logf("missed %s, with the warnings %v\n%s", name, w.Unchecked, p)
			}
		}
	}
	t.Logf("of %d pods Karpenter places %d. Of the other %d, %d are found Stranded and %d get a warning.", tried, tried-refused, refused, found, warned)
	k.Expect(refused).To(BeNumerically("~", tried/2, tried/4), "the pairs should try both answers")
	k.Expect(100 * found).To(BeNumerically(">=", 95*refused))
}

func read(t *testing.T) rollup.Input {
	g := NewWithT(t)
	var list unstructured.UnstructuredList
	g.Expect(list.UnmarshalJSON([]byte(cluster.Kubectl(t, "get", "nodepools,nodeclaims,ec2nodeclasses,nodes,pv,pvc", "--output=json")))).To(Succeed())
	in := rollup.Input{Now: time.Now()}
	for i := range list.Items {
		g.Expect(in.Add(&list.Items[i])).To(Succeed())
	}
	return in
}

// judge's workload always has a risk, since its pod has no controller.
func judge(t *testing.T, in rollup.Input, p pair) workload.Workload {
	g := NewWithT(t)
	pod := p.pod.DeepCopy()
	pod.Spec.NodeName, pod.Status.Phase = in.NodeClaims[0].Status.NodeName, corev1.PodRunning
	in.Pods, in.NodePools = []*corev1.Pod{pod}, slices.Concat(in.NodePools, p.pools)
	indexed, err := rollup.NewCluster(in)
	g.Expect(err).NotTo(HaveOccurred())
	result, err := indexed.Workloads(rollup.WorkloadScope{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(result.Workloads).To(HaveLen(1))
	return result.Workloads[0]
}

func (p pair) String() string {
	spec := &p.pod.Spec
	text := fmt.Sprint("pod: ", resources.String(resources.RequestsForSpec(spec)), spec.NodeSelector, spec.Tolerations[1:])
	if affinity := spec.Affinity.NodeAffinity; affinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		text += fmt.Sprint(affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, affinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			text += " with a volume in " + volume.PersistentVolumeClaim.ClaimName
		}
	}
	for _, pool := range p.pools {
		template := &pool.Spec.Template
		text += fmt.Sprint("\npool: ", template.Labels, template.Spec.Requirements, template.Spec.Taints[1:], resources.String(corev1.ResourceList(pool.Spec.Limits)))
	}
	return text
}
