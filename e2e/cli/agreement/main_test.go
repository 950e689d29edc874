// Package agreement_test holds the command's predictions against what the real Karpenter then does.
package agreement_test

import (
	"testing"

	"github.com/nodedrift/nodedrift/e2e/cli/internal/clitest"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

var cluster *stack.Stack

func TestMain(m *testing.M) { clitest.Main(m, &cluster, stack.Options{StaticCapacity: true}) }
