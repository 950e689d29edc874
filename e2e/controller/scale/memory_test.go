// Package scale_test measures the controller's binary on a cluster too large for a real API server on one machine.
package scale_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/internal/fakecluster"
)

// BenchmarkMemoryWithManyPods reports the controller's peak resident memory so far, with 5,000 nodes and
// 150,000 pods, after each thing that makes it grow.
//
//	go -C e2e test ./controller/scale -run '^$' -bench . -benchtime 1x
func BenchmarkMemoryWithManyPods(b *testing.B) {
	const claims, pools = 5000, fakecluster.DefaultPools
	g := NewWithT(b)
	g.SetDefaultEventuallyTimeout(10 * time.Minute)
	g.SetDefaultEventuallyPollingInterval(time.Second)
	c := fakecluster.New(fakecluster.Options{Claims: claims, Pools: pools, PodsPerNode: 30, Varied: true})

	for b.Loop() {
		s := newServer(c.NodeClasses[0].GroupVersionKind())
		serve(s, "ec2nodeclasses", c.NodeClasses)
		serve(s, "nodepools", c.NodePools)
		serve(s, "nodeclaims", c.NodeClaims)
		serve(s, "nodes", c.Nodes)
		serve(s, "pods", c.Pods)
		serve(s, "poddisruptionbudgets", c.PodDisruptionBudgets)
		serve(s, "persistentvolumeclaims", c.PersistentVolumeClaims)
		serve(s, "persistentvolumes", c.PersistentVolumes)
		controller := start(b, s)
		measure := func(after string) { b.ReportMetric(peakMiB(g, controller.Pid), after+"-MiB") }
		// editPools drifts every node, and waits until that has been published.
		editPools := func(generation int64) {
			for _, pool := range c.NodePools {
				pool = pool.DeepCopy()
				pool.Generation, pool.ResourceVersion = generation, fmt.Sprint("edit", generation)
				pool.Spec.Template.Spec.TerminationGracePeriod = &metav1.Duration{Duration: time.Duration(generation) * time.Hour}
				s.send("nodepools", "MODIFIED", encode(pool))
			}
			g.Eventually(func() int { return s.patched("nodepools", fmt.Sprintf(`"observedGeneration":%d,`, generation)) }).Should(Equal(pools))
			g.Expect(s.patched("nodepools", "100 of 100 nodes drifted")).To(Equal(pools))
		}

		g.Eventually(func() int { return s.patched("nodepools", "25 of 100 nodes drifted") }).Should(Equal(pools))
		g.Eventually(func() int { return s.patched("nodeclaims", "nodedrift.io/snapshot") }).Should(Equal(claims))
		measure("1-started")

		editPools(100)
		measure("2-drifted")

		s.send("pods", "ERROR", encode(metav1.Status{Code: http.StatusGone, Message: "too old resource version"}))
		g.Eventually(func() int { return s.watchesOf("pods") }).Should(Equal(2))
		editPools(101)
		measure("3-relisted")

		// In a list a workload's pods are neighbours. Over time they change in any order.
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(c.Pods)) {
			s.send("pods", "MODIFIED", s.resources["pods"].items[i])
		}
		editPools(102)
		measure("4-churned")
	}
}

func start(b *testing.B, s *server) *os.Process {
	g, api, kubeconfig := NewWithT(b), httptest.NewServer(s), filepath.Join(b.TempDir(), "kubeconfig")
	b.Cleanup(api.Close)
	g.Expect(os.WriteFile(kubeconfig, fmt.Appendf(nil,
		`{"clusters":[{"name":"c","cluster":{"server":%q}}],"contexts":[{"name":"c","context":{"cluster":"c"}}],"current-context":"c"}`, api.URL), 0o600)).To(Succeed())
	cmd := exec.CommandContext(b.Context(), stack.Nodedrift(), "controller", "--kubeconfig", kubeconfig)
	log, err := os.Create(filepath.Join(b.TempDir(), "controller.log"))
	g.Expect(err).NotTo(HaveOccurred())
	cmd.Stderr = log
	g.Expect(cmd.Start()).To(Succeed())
	b.Cleanup(func() {
		_, _ = cmd.Wait(), log.Close() // It has been killed.
		b.Logf("the controller took %s of CPU", (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Round(time.Second))
		if text, _ := os.ReadFile(log.Name()); b.Failed() {
			b.Logf("%s", text[max(0, len(text)-4000):])
		}
	})
	return cmd.Process
}

func peakMiB(g Gomega, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	g.Expect(err).NotTo(HaveOccurred())
	kiB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	g.Expect(err).NotTo(HaveOccurred())
	return kiB / 1024
}
