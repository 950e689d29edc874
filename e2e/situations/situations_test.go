// Package situations_test asks the binary about small clusters that retell public reports, and checks
// each answer with jq.
package situations_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

type situation struct {
	About, Now string
	Args       []string
	// Want pairs a jq expression with its value.
	Want [][2]json.RawMessage
}

func TestSituations(t *testing.T) {
	dir := stack.Path("examples", "clusters", "situations")
	data, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	var situations map[string]situation
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(data, &situations)).To(Succeed())
	g.Expect(situations).NotTo(BeEmpty())

	for name, s := range situations {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var stdout, stderr bytes.Buffer
			cmd := exec.CommandContext(t.Context(), stack.Path("bin", "nodedrift"), append(s.Args, "--from", name+".json", "--now", s.Now, "-o", "json")...)
			cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
			g.Expect(cmd.Run()).To(Succeed(), stderr.String())
			for _, want := range s.Want {
				var expression string
				g.Expect(json.Unmarshal(want[0], &expression)).To(Succeed())
				jq := exec.CommandContext(t.Context(), stack.Tool("jq"), expression)
				jq.Stdin = bytes.NewReader(stdout.Bytes())
				g.Expect(jq.Output()).To(MatchJSON([]byte(want[1])), "%s\n%s", s.About, expression)
			}
		})
	}
}
