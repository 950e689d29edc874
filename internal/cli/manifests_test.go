package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/cli"
	"github.com/nodedrift/nodedrift/rollup"
)

const (
	manifestCases = "../../examples/manifests"
	awsSteady     = "../../examples/clusters/aws/steady.json"
)

// result is what a command gave.
type result struct {
	code           int
	stdout, stderr string
}

func runWith(t testing.TB, stdin string, args ...string) result {
	var stdout, stderr bytes.Buffer
	code := cli.Run(t.Context(), append([]string{"nodedrift"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func (r result) effects(g Gomega) map[string]drift.Effect {
	var plan rollup.Plan
	g.Expect(r.code).To(BeZero(), r.stderr)
	g.Expect(json.Unmarshal([]byte(r.stdout), &plan)).To(Succeed())
	effects := map[string]drift.Effect{}
	for _, claim := range plan.NodeClaims {
		effects[claim.Name] = claim.Effect
	}
	return effects
}

func failWith(message string) OmegaMatcher {
	return And(WithTransform(func(r result) int { return r.code }, Equal(2)), WithTransform(func(r result) string { return r.stderr }, ContainSubstring(message)))
}

func textOf(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// Each case is run as it is, and as Windows' editors and PowerShell's > save it.
func TestManifestsAsTheyAreKept(t *testing.T) {
	var cases map[string]struct {
		About, Cluster, Path, Mentions, Omits string
		Exit                                  int
		Effects                               map[string]drift.Effect
	}
	NewWithT(t).Expect(json.Unmarshal([]byte(textOf(t, manifestCases+"/expected.json")), &cases)).To(Succeed())
	NewWithT(t).Expect(cases).NotTo(BeEmpty())
	for saved, folder := range map[string]string{"as it is": manifestCases, "UTF-8": savedOnWindows(t, false), "UTF-16": savedOnWindows(t, true)} {
		for name, tc := range cases {
			t.Run(name+"/"+saved, func(t *testing.T) {
				g := NewWithT(t)
				cluster := "../../examples/clusters/" + tc.Cluster
				if strings.HasPrefix(tc.Cluster, "manifests/") {
					cluster = "../../examples/" + tc.Cluster
				}
				got := runWith(t, "", "plan", "--from", cluster, "-f", filepath.Join(folder, tc.Path), "-o", "json")
				g.Expect(got.code).To(Equal(tc.Exit), got.stderr)
				g.Expect(got.stderr).To(ContainSubstring(tc.Mentions))
				if tc.Omits != "" {
					g.Expect(got.stdout + got.stderr).NotTo(ContainSubstring(tc.Omits))
				}
				if tc.Exit == 0 {
					effects := got.effects(g)
					g.Expect(effects).To(Equal(tc.Effects), tc.About)
				}
			})
		}
	}
}

func savedOnWindows(t *testing.T, utf16 bool) string {
	g, folder := NewWithT(t), t.TempDir()
	g.Expect(os.CopyFS(folder, os.DirFS(manifestCases))).To(Succeed())
	g.Expect(filepath.WalkDir(folder, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		encoding := unicode.UTF8BOM
		if utf16 {
			encoding = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
		}
		text, err := encoding.NewEncoder().String(strings.ReplaceAll(textOf(t, path), "\n", "\r\n"))
		g.Expect(err).NotTo(HaveOccurred())
		return os.WriteFile(path, []byte(text), 0o600)
	})).To(Succeed())
	return folder
}
