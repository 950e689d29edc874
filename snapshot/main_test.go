package snapshot_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/testcluster"
	"github.com/nodedrift/nodedrift/snapshot"
)

// secret is in the userData of the AWS sample.
const secret = "not-a-real-secret"

var taken = snapshot.Taken{At: time.Date(2026, 12, 1, 8, 0, 0, 0, time.UTC), AtLaunch: true}

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse[T any](text string) (value T) {
	err := json.Unmarshal([]byte(text), &value)
	return must(value, err)
}

func sample(tb testing.TB) (*v1.NodePool, *unstructured.Unstructured, *v1.NodeClaim) {
	c := testcluster.Load(tb, "aws/steady")
	return testcluster.Named(tb, c.NodePools, "general"), c.NodeClasses[0], testcluster.Named(tb, c.NodeClaims, "general-arm")
}

func captured(tb testing.TB, opts snapshot.Options) *snapshot.Snapshot {
	pool, class, _ := sample(tb)
	return must(snapshot.Capture(pool, class, opts))
}
