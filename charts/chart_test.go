// Package charts_test keeps the Helm chart in step with its sources. "make chart" updates it.
package charts_test

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/nodedrift/nodedrift/internal/controller"
)

var update = flag.Bool("update", false, "rewrite the chart's files from their sources")

// Helm reads no file outside the chart, so the chart has copies.
func TestCopiesAreCurrent(t *testing.T) {
	expectFile(t, "nodedrift/files/rbac.yaml", read(t, "../deploy/rbac.yaml"))
	expectFile(t, "nodedrift/files/alerts.yaml", read(t, "../examples/prometheus/alerts.yaml"))
}

// With this schema Helm refuses a misspelt flag, which would otherwise crash the pod.
func TestSchemaHasEveryFlag(t *testing.T) {
	type property struct {
		Description string   `json:"description"`
		Type        []string `json:"type"`
	}
	setByChart := []string{"leader-elect", "metrics-bind-address", "health-probe-bind-address"}
	flags := map[string]property{}
	controller.Command(nil).Flags().VisitAll(func(f *pflag.Flag) {
		// A tolerance of 2 and a duration of 0 are numbers in YAML.
		p := property{Description: f.Usage, Type: []string{"string", "integer"}}
		if f.Value.Type() == "bool" {
			p.Type = []string{"boolean"}
		}
		if f.DefValue != "" {
			p.Description += " (default " + f.DefValue + ")"
		}
		if !slices.Contains(setByChart, f.Name) {
			flags[f.Name] = p
		}
	})

	const path = "nodedrift/values.schema.json"
	g := NewWithT(t)
	var schema map[string]any
	g.Expect(json.Unmarshal(read(t, path), &schema)).To(Succeed())
	schema["properties"].(map[string]any)["flags"].(map[string]any)["properties"] = flags
	want, err := json.MarshalIndent(schema, "", "  ")
	g.Expect(err).NotTo(HaveOccurred())
	expectFile(t, path, append(want, '\n'))
}

func expectFile(t *testing.T, path string, want []byte) {
	t.Helper()
	g := NewWithT(t)
	if *update {
		g.Expect(os.WriteFile(path, want, 0o644)).To(Succeed())
	}
	g.Expect(string(read(t, path))).To(Equal(string(want)), `charts/%s is out of date: run "make chart"`, path)
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return data
}
