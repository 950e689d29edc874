// Package clitest holds what the end-to-end tests of the command share.
package clitest

import (
	"encoding/json"
	"flag"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// Main is [stack.Main] for tests that mostly wait for Karpenter, so that far more of them can run at
// once than there are cores. A -parallel flag still wins.
func Main(m *testing.M, target **stack.Stack, opts stack.Options) {
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	stack.Main(m, target, opts)
}

// Gomega waits as long as the stack does.
func Gomega(t testing.TB) *gomega.WithT {
	g := gomega.NewWithT(t)
	g.SetDefaultEventuallyTimeout(stack.Timeout)
	g.SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	return g
}

// Exit matches a [stack.Result] with this exit code, whose standard error has each of the texts.
func Exit(code int, stderr ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{gomega.HaveField("ExitCode", code)}
	for _, text := range stderr {
		matchers = append(matchers, gomega.HaveField("Stderr", gomega.ContainSubstring(text)))
	}
	return gomega.And(matchers...)
}

// Decode returns the JSON that a run printed. It must have ended with this exit code.
func Decode[T any](t testing.TB, result stack.Result, code int) T {
	t.Helper()
	g := gomega.NewWithT(t)
	g.Expect(result).To(Exit(code))
	var value T
	g.Expect(json.Unmarshal([]byte(result.Stdout), &value)).To(gomega.Succeed())
	return value
}

// Protect puts a pool's pods under a PodDisruptionBudget, and returns when that has its status.
func Protect(t testing.TB, s *stack.Stack, pool *stack.Pool, name string, maxUnavailable int32, whenUnready policyv1.UnhealthyPodEvictionPolicyType) *policyv1.PodDisruptionBudget {
	t.Helper()
	pdb := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   &metav1.LabelSelector{MatchLabels: map[string]string{"app": pool.Name}},
			MaxUnavailable:             new(intstr.FromInt32(maxUnavailable)),
			UnhealthyPodEvictionPolicy: &whenUnready,
		},
	}
	s.Create(t, pdb)
	Gomega(t).Eventually(func() (int32, error) {
		err := s.Client.Get(t.Context(), client.ObjectKeyFromObject(pdb), pdb)
		return pdb.Status.ExpectedPods, err
	}).Should(gomega.BeNumerically(">", 0))
	return pdb
}
