package synthetic_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/internal/fakecluster"
)

// BenchmarkMemory reports the controller's peak resident memory while it reads a synthetic cluster of
// 5,000 claims, each with a Node and two pods, publishes its 50 pools and gives every claim a snapshot.
//
//	go -C e2e test ./controller/synthetic -run '^$' -bench Memory -benchtime 1x -timeout 30m
func BenchmarkMemory(b *testing.B) {
	const claims = 5000
	g := deployed.Gomega(b)
	objects := fakecluster.New(fakecluster.Options{Claims: claims, Pools: fakecluster.DefaultPools, PodsPerNode: 2, Varied: true})
	namespaces := map[string]bool{}
	for _, pod := range objects.Pods {
		if !namespaces[pod.Namespace] {
			namespaces[pod.Namespace] = true
			g.Expect(cluster.Client.Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}})).To(Succeed())
		}
	}
	for _, selector := range []string{"subnetSelectorTerms", "securityGroupSelectorTerms"} {
		g.Expect(unstructured.SetNestedSlice(objects.NodeClasses[0].Object, []any{map[string]any{"tags": map[string]any{"cluster": "fleet"}}}, "spec", selector)).To(Succeed())
	}
	g.Expect(load(objects.NodeClasses, true)).To(Succeed())
	g.Expect(load(objects.NodePools, true)).To(Succeed())
	g.Expect(load(objects.NodeClaims, true)).To(Succeed())
	g.Expect(load(objects.Nodes, false)).To(Succeed())
	g.Expect(load(objects.Pods, false)).To(Succeed())
	g.Expect(load(objects.PodDisruptionBudgets, false)).To(Succeed())

	for b.Loop() {
		c := deployed.Start(b, cluster)
		g.Eventually(func() (int, error) {
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "karpenter.sh/v1", Kind: "NodeClaimList"}}
			err := cluster.Client.List(b.Context(), list)
			return len(slices.DeleteFunc(list.Items, func(claim metav1.PartialObjectMetadata) bool {
				return claim.Annotations["nodedrift.io/snapshot"] == ""
			})), err
		}).WithTimeout(20 * time.Minute).WithPolling(15 * time.Second).Should(Equal(claims))
		var pools v1.NodePoolList
		g.Expect(cluster.Client.List(b.Context(), &pools)).To(Succeed())
		g.Expect(pools.Items).To(HaveEach(HaveField("Annotations", HaveKeyWithValue("nodedrift.io/rollup", ContainSubstring(`"drifted":25,`)))))

		b.ReportMetric(peakMiB(b), "peak-MiB")
		c.Kill()
	}
}

// peakMiB reads the kernel's high-water mark for the one child of this process that is the controller.
func peakMiB(b *testing.B) float64 {
	g := NewWithT(b)
	paths, err := filepath.Glob("/proc/self/task/*/children")
	g.Expect(err).NotTo(HaveOccurred())
	for _, path := range paths {
		children, _ := os.ReadFile(path) // The thread may have ended.
		for pid := range strings.FieldsSeq(string(children)) {
			if args, _ := os.ReadFile("/proc/" + pid + "/cmdline"); !strings.HasPrefix(string(args), stack.Nodedrift()+"\x00controller") {
				continue
			}
			status, err := os.ReadFile("/proc/" + pid + "/status")
			g.Expect(err).NotTo(HaveOccurred())
			kiB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
			g.Expect(err).NotTo(HaveOccurred())
			return kiB / 1024
		}
	}
	b.Fatal("the controller is not running")
	return 0
}

func load[T client.Object](objects []T, withStatus bool) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(4)
	for _, object := range objects {
		group.Go(func() error {
			created := object.DeepCopyObject().(client.Object)
			created.SetResourceVersion("")
			if err := cluster.Client.Create(ctx, created); err != nil || !withStatus {
				return err
			}
			whole := object.DeepCopyObject().(client.Object)
			whole.SetUID(created.GetUID())
			whole.SetResourceVersion(created.GetResourceVersion())
			return cluster.Client.Status().Update(ctx, whole)
		})
	}
	return group.Wait()
}
