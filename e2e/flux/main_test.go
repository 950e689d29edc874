package main

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestFluxVerdicts(t *testing.T) {
	var table struct {
		Kinds []metav1.TypeMeta
		Cases []struct {
			Name              string
			DeletionTimestamp *metav1.Time
			Status            json.RawMessage
			Flux              status.Status
		}
	}
	g := NewWithT(t)
	data, err := os.ReadFile("../testdata/health-cases.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.Unmarshal(data, &table)).To(Succeed())
	g.Expect(table.Kinds).NotTo(BeEmpty())
	g.Expect(table.Cases).NotTo(BeEmpty())

	for _, tc := range table.Cases {
		for _, kind := range table.Kinds {
			t.Run(kind.Kind+"/"+tc.Name, func(t *testing.T) {
				g := NewWithT(t)
				object, err := json.Marshal(struct {
					metav1.TypeMeta
					Metadata metav1.ObjectMeta `json:"metadata"`
					Status   json.RawMessage   `json:"status,omitempty"`
				}{kind, metav1.ObjectMeta{Name: "web", Generation: 2, DeletionTimestamp: tc.DeletionTimestamp}, tc.Status})
				g.Expect(err).NotTo(HaveOccurred())

				result, err := judge("../../examples/flux/nodepools.yaml", object)

				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(result.Status).To(Equal(tc.Flux), result.Message)
			})
		}
	}
}
