package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/internal/cli"
	"github.com/nodedrift/nodedrift/internal/testcluster"
)

// addFields adds the path and type of each value.
func addFields(fields map[string]bool, path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, member := range value {
			addFields(fields, path+"."+key, member)
		}
	case []any:
		fields[path+" list"] = true
		for _, element := range value {
			addFields(fields, path+"[]", element)
		}
	default:
		fields[fmt.Sprintf("%s %T", path, value)] = true
	}
}

// The file has what the first release printed for these same commands, and must never be regenerated.
func TestEveryFieldThatTheReleasePrintedIsStillPrinted(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var released map[string][]string
	g.Expect(json.Unmarshal([]byte(readFile(t, "testdata/released-fields.json")), &released)).To(Succeed())
	printed := map[string]map[string]bool{}
	for name := range released {
		printed[name] = map[string]bool{}
	}
	for _, recording := range recordings() {
		c := testcluster.Load(t, recording)
		ask := func(name string, command ...string) {
			var stdout, stderr bytes.Buffer
			args := append([]string{"nodedrift", "--from", testcluster.Path(recording), "--now", c.Now.Format(time.RFC3339), "-o", "json"}, command...)
			var document any
			if cli.Run(context.Background(), args, nil, &stdout, &stderr); stdout.Len() > 0 {
				g.Expect(json.Unmarshal(stdout.Bytes(), &document)).To(Succeed())
			}
			addFields(printed[name], "", document)
		}
		edit := clusters + map[bool]string{true: "kwok/edits/label-changed.json", false: "aws/edits/user-data-changed.json"}[strings.HasPrefix(recording, "kwok")]
		for _, command := range []string{"status", "gate", "wait", "dump"} {
			ask(command, command)
		}
		ask("plan", "plan", "--prune", "-f", edit)
		ask("input", "gate", "--print-input", "-f", edit)
		var claims []string
		for _, claim := range c.NodeClaims {
			claims = append(claims, claim.Name)
		}
		slices.Sort(claims)
		for _, claim := range claims[max(len(claims)-5, 0):] {
			for _, command := range []string{"why", "snapshot", "explain"} {
				ask(command, command, claim)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(released)) {
		if gone := slices.DeleteFunc(released[name], func(field string) bool { return printed[name][field] }); len(gone) > 0 {
			t.Errorf("%s no longer prints %q", name, gone)
		}
	}
}

const taintAdded = clusters + "situations/taint-added"

// The first release wrote the sample from the recording, in which the edit strands a workload.
func TestThePodsOfAFormat1DumpAreNotChecked(t *testing.T) {
	g, old := NewWithT(t), readFile(t, "testdata/dump-format-1-pods.json")
	plan := func(objects string) string {
		return run(t, objects, "plan", "--from", "-", "--now", "2026-12-20T12:00:00Z", "-f", taintAdded+".manifest.json", "-o", "json")
	}
	g.Expect(plan(run(t, "", "dump", "--from", taintAdded+".json"))).To(And(ContainSubstring(`"Stranded"`), Not(ContainSubstring("PodConstraintsNotRead"))))
	g.Expect(plan(old)).To(ContainSubstring("PodConstraintsNotRead"))
	g.Expect(plan(run(t, old, "dump", "--from", "-"))).To(ContainSubstring("PodConstraintsNotRead"), "saving it again restores nothing")
}

// The sample was written by the first release of format 2, and must never be regenerated.
func TestDumpOfFormat2StillOpens(t *testing.T) {
	plan := run(t, "", "plan", "--from", "testdata/dump-format-2.json", "-f", taintAdded+".manifest.json", "-o", "json")
	NewWithT(t).Expect(plan).To(And(ContainSubstring(`"Stranded"`), ContainSubstring(`"time": "2026-12-20T12:00:00Z"`)))
}

func TestADumpKnowsItsTime(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"json", "yaml"} {
		g, dump := NewWithT(t), run(t, "", "dump", "--from", taintAdded+".json", "--now", "2020-01-01T12:00:00+01:00", "-o", format)
		for _, saved := range []string{dump, run(t, dump, "dump", "--from", "-")} {
			g.Expect(run(t, saved, "status", "--from", "-", "-o", "json")).To(And(ContainSubstring(`"time": "2020-01-01T11:00:00Z"`), Not(ContainSubstring("DumpIsOld"))))
		}
		g.Expect(statusOf(t, dump)).To(ContainSubstring(`"time": "2026-12-25T10:49:06Z"`))
		expectOutcome(t, dump, "gate --from -", 0, "old, from 2020-01-01T11:00:00Z")
		g.Expect(run(t, dump, "gate", "--from", "-", "--now", "2020-01-01T12:00:00Z")).NotTo(ContainSubstring("old, from"))
	}
}

func TestADumpThatLacksAFieldSaysSoForEver(t *testing.T) {
	dump := strings.Replace(run(t, "", "dump", "--from", taintAdded+".json"), `"spec.overhead",`, "", 1)
	for _, saved := range []string{dump, run(t, dump, "dump", "--from", "-")} {
		expectOutcome(t, saved, "status --from -", 0, "fields of each Pod, so they went unchecked: spec.overhead")
	}
}

func TestAYAMLDumpThatIsCutAnywhereIsRefused(t *testing.T) {
	t.Parallel()
	dump := run(t, "", "dump", "--from", taintAdded+".json", "-o", "yaml")
	for at := 1; at < len(dump)-len("\n"); at += 1 + (len(dump)-at)/12 {
		code, out := outcome(dump[:at], "status", "--from", "-")
		NewWithT(t).Expect(code).To(Equal(2), "cut at %q:\n%s", dump[max(at-40, 0):at], out)
	}
}

func TestCompletionOffersNoControlCharacters(t *testing.T) {
	objects := objectsIn(t, "kwok/steady").without(ofKind("Pod", "Event", "Node"))
	for _, o := range objects {
		if name, ok := map[string]string{"api": "a\x1b[2J", "batch": "b\n:0", "ml": "m\u202el"}[o.GetName()]; ok {
			o.SetName(name)
		}
	}
	file := t.TempDir() + "/cluster.json"
	NewWithT(t).Expect(os.WriteFile(file, []byte(objects.list()), 0o600)).To(Succeed())
	NewWithT(t).Expect(run(t, "", "__complete", "status", "--from", file, "")).To(Equal("idle\nsystem\nweb\n:4\n"))
}
