// Package cli_test runs the command against the real Karpenter for AWS, as an operator or a pipeline would.
package cli_test

import (
	"testing"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/cli/internal/clitest"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

var cluster *stack.Stack

func TestMain(m *testing.M) { clitest.Main(m, &cluster, stack.Options{AWS: true}) }

func names(claims []v1.NodeClaim) []string {
	var out []string
	for _, claim := range claims {
		out = append(out, claim.Name)
	}
	return out
}

func releaseOne() map[string]string { return map[string]string{"release": "r1"} }
