package cli_test

import (
	"bytes"
	"context"
	"reflect"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/open-policy-agent/opa/v1/rego"

	"github.com/nodedrift/nodedrift/history"
	"github.com/nodedrift/nodedrift/internal/cli"
	"github.com/nodedrift/nodedrift/policy"
	"github.com/nodedrift/nodedrift/rollup"
)

const schemaFile = "../../docs/schema.json"

// schemaErrors borrows OPA's validator. It closes the schema's objects, which stay open for users
// so that fields can be added.
func schemaErrors(t *testing.T, document string) any {
	t.Helper()
	schema := strings.ReplaceAll(readFile(t, schemaFile), `"properties":`, `"additionalProperties": false, "properties":`)
	results, err := rego.New(
		rego.Query("json.match_schema(input.document, input.schema)[1]"), rego.StrictBuiltinErrors(true),
		rego.Input(map[string]string{"document": document, "schema": schema}),
	).Eval(context.Background())
	NewWithT(t).Expect(results, err).To(HaveLen(1))
	return results[0].Expressions[0].Value
}

func TestOutputMatchesTheSchema(t *testing.T) {
	g := NewWithT(t)
	g.Expect(schemaErrors(t, `{"allowed": true, "denials": [], "warnings": [], "extra": 1}`)).NotTo(BeEmpty())
	for _, name := range recordings() {
		edit := clusters + map[string]string{"kwo": "kwok/edits/label-changed.json", "aws": "aws/edits/explicit-false.json"}[name[:3]]
		for _, command := range [][]string{{"status"}, {"history"}, {"workloads"}, {"gate"}, {"plan", "--prune", "-f", edit}, {"gate", "--print-input", "-f", edit}} {
			var stdout, stderr bytes.Buffer
			args := append([]string{"nodedrift", "--from", clusters + name + ".json", "--now", "2026-12-25T10:52:00Z", "-o", "json"}, command...)
			g.Expect(cli.Run(context.Background(), args, nil, &stdout, &stderr)).NotTo(Equal(2), stderr.String())
			g.Expect(schemaErrors(t, stdout.String())).To(BeEmpty(), "%s on %s", command, name)
		}
	}
}

// The recordings do not fill in every field.
func TestSchemaNamesEveryField(t *testing.T) {
	schema := readFile(t, schemaFile)
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if kind := typ.Kind(); kind == reflect.Pointer || kind == reflect.Slice {
			visit(typ.Elem())
		} else if kind == reflect.Struct && strings.Contains(typ.PkgPath(), "nodedrift") {
			for field := range typ.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && !strings.Contains(schema, `"`+name+`":`) {
					t.Errorf("the schema lacks %s of %s", name, typ)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[rollup.Report]())
	visit(reflect.TypeFor[rollup.Plan]())
	visit(reflect.TypeFor[history.History]())
	visit(reflect.TypeFor[policy.Decision]())
}
