package differential_test

import (
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// build is one Karpenter to compare with.
type build struct {
	name string
	stack.Options
}

// builds returns those that "make e2e" has, or all.
func builds(all bool) []build {
	out := []build{{"aws-1.14.1", stack.Options{AWS: true}}, {"kwok-1.14.1", stack.Options{}}}
	if all {
		out = append(out, build{"kwok-1.0.8", stack.Options{Release: "v1.0.8"}}, build{"kwok-1.15.2", stack.Options{Release: "v1.15.2"}})
	}
	return out
}

func (b build) cpuLabel() string {
	if b.AWS {
		return "karpenter.k8s.aws/instance-cpu"
	}
	return "karpenter.kwok.sh/instance-cpu"
}

func (b build) zones() []any {
	if b.AWS {
		return []any{"us-west-2a", "us-west-2b", "us-west-2c"}
	}
	return []any{"test-zone-a", "test-zone-b", "test-zone-c", "test-zone-d"}
}

// operators repeats the common ones, to pick them more often.
func (b build) operators() []string {
	operators := []string{"In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}
	if b.Release == "v1.0.8" {
		return operators
	}
	return append(operators, "Gte", "Lte")
}

func (b build) classRef(pool string) object {
	if b.AWS {
		return object{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": pool}
	}
	return object{"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": stack.DefaultNodeClass}
}
