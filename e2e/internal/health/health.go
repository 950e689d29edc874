// Package health asks the real Argo CD and Flux evaluators what they make of an object, under the rules
// in examples/argocd and examples/flux.
package health

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// Verdict is Argo CD's answer. Status is Healthy, Suspended, Progressing or Degraded.
type Verdict struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

var argoOutput = regexp.MustCompile(`(?s)STATUS: ([^\n]*)\nMESSAGE: (.*)\n$`)

// ArgoCD runs the argocd binary on a typed or unstructured object.
func ArgoCD(t testing.TB, object client.Object) Verdict {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "object.json")
	if err := os.WriteFile(path, encode(t, object), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(stack.Tool("argocd"), "admin", "settings", "resource-overrides", "health", path,
		"--argocd-cm-path", stack.Path("examples", "argocd", "argocd-cm.yaml"))
	cmd.Env = []string{"HOME=" + dir}
	out := output(t, cmd)
	match := argoOutput.FindStringSubmatch(out)
	if match == nil {
		t.Fatalf("argocd gave no verdict:\n%s", out)
	}
	return Verdict{Status: match[1], Message: match[2]}
}

// Flux runs Flux's CEL evaluator on a typed or unstructured object. It returns Current, InProgress,
// Failed, or Unknown for an object without a status.
func Flux(t testing.TB, object client.Object) string {
	t.Helper()
	cmd := exec.Command(stack.Tool("flux-health"), stack.Path("examples", "flux", "nodepools.yaml"))
	cmd.Stdin = bytes.NewReader(encode(t, object))
	return strings.TrimSpace(output(t, cmd))
}

// encode restores the apiVersion and kind that a client drops from typed objects.
func encode(t testing.TB, object client.Object) []byte {
	t.Helper()
	gvk, err := apiutil.GVKForObject(object, scheme.Scheme)
	if err != nil {
		t.Fatal(err)
	}
	copied := object.DeepCopyObject()
	copied.GetObjectKind().SetGroupVersionKind(gvk)
	data, err := json.Marshal(copied)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, stderr.String())
	}
	return string(out)
}
