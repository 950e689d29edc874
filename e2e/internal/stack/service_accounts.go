package stack

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
    verbs: [create, update, patch, delete, deletecollection]
`

// KubeconfigFor returns the path of a kubeconfig that holds a real token of an existing ServiceAccount,
// and so has only that account's rights. Pass it to nodedrift as --kubeconfig.
func (s *Stack) KubeconfigFor(t testing.TB, namespace, serviceAccount string) string {
	t.Helper()
	token := s.Kubectl(t, "create", "token", serviceAccount, "--namespace", namespace, "--duration=2h")
	dir, err := os.MkdirTemp(s.dir, "account-")
	must(t, err)
	path := filepath.Join(dir, "kubeconfig")
	must(t, s.writeKubeconfig(path, strings.TrimSpace(token)))
	return path
}

// Write is a request to change something, whether or not it was allowed or had any effect.
type Write struct {
	Time time.Time
	Verb string
	URI  string
	Code int
}

// WritesBy returns every write that a ServiceAccount has attempted, from the API server's audit log.
func (s *Stack) WritesBy(t testing.TB, namespace, serviceAccount string) []Write {
	t.Helper()
	log, err := os.ReadFile(s.auditLog())
	must(t, err)
	var writes []Write
	// The server may be in the middle of the last line.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event struct {
			Verb, RequestURI         string
			RequestReceivedTimestamp time.Time
			User                     struct{ Username string }
			ResponseStatus           struct{ Code int }
		}
		must(t, json.Unmarshal(line, &event))
		if event.User.Username == "system:serviceaccount:"+namespace+":"+serviceAccount {
			writes = append(writes, Write{event.RequestReceivedTimestamp, event.Verb, event.RequestURI, event.ResponseStatus.Code})
		}
	}
	return writes
}

func (s *Stack) auditLog() string { return filepath.Join(s.logDir, "audit.log") }
