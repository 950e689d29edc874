package stack

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// FrozenAnnotation takes a Node or Pod away from the simulated kubelet. It keeps whatever status a test
// gives it, and a pod that is deleted stays terminating, as it would during a long preStop hook.
// A Node still gets the one heartbeat that was already scheduled.
const FrozenAnnotation = "e2e.nodedrift.io/frozen"

// writeStage copies one of KWOK's stages, adding that it passes over frozen objects.
func (s *Stack) writeStage(name string) (path string, err error) {
	stage, err := os.ReadFile(Path(".cache", "kwok", name+".yaml"))
	if err != nil {
		return "", fmt.Errorf("%w; run hack/tools.sh e2e to install it", err)
	}
	const list = "    matchExpressions:\n"
	notFrozen := fmt.Sprintf("    - key: '.metadata.annotations[%q]'\n      operator: DoesNotExist\n", FrozenAnnotation)
	path = filepath.Join(s.dir, name+".yaml")
	return path, os.WriteFile(path, []byte(strings.Replace(string(stage), list, list+notFrozen, 1)), 0o600)
}
