// Package health_test checks examples/argocd with the real argocd binary and a real API server.
package health_test

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nodedrift/nodedrift/e2e/internal/health"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

func TestArgoCDVerdicts(t *testing.T) {
	t.Parallel()
	var table struct {
		Kinds []metav1.TypeMeta
		Cases []struct {
			Name              string
			EveryKind         bool
			DeletionTimestamp *metav1.Time
			Status            map[string]any
			ArgoCD            health.Verdict
		}
	}
	g := NewWithT(t)
	data, err := os.ReadFile(stack.Path("e2e", "testdata", "health-cases.yaml"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.Unmarshal(data, &table)).To(Succeed())
	g.Expect(table.Kinds).NotTo(BeEmpty())
	g.Expect(table.Cases).NotTo(BeEmpty())

	for _, tc := range table.Cases {
		kinds := table.Kinds[:1]
		if tc.EveryKind {
			kinds = table.Kinds
		}
		for _, kind := range kinds {
			t.Run(kind.Kind+"/"+tc.Name, func(t *testing.T) {
				t.Parallel()
				object := &unstructured.Unstructured{}
				object.SetGroupVersionKind(kind.GroupVersionKind())
				object.SetName("web")
				object.SetGeneration(2)
				object.SetDeletionTimestamp(tc.DeletionTimestamp)
				if tc.Status != nil {
					object.Object["status"] = tc.Status
				}
				// The message matters too: without our script, Argo CD silently uses its built-in one.
				NewWithT(t).Expect(health.ArgoCD(t, object)).To(Equal(tc.ArgoCD))
			})
		}
	}
}
