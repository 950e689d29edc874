package testcluster_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/internal/testcluster"
)

func TestEveryRecordingLoads(t *testing.T) {
	g := NewWithT(t)
	for _, name := range testcluster.Names() {
		cluster := testcluster.Load(t, name)
		g.Expect(cluster.NodePools).NotTo(BeEmpty(), name)
		g.Expect(cluster.Now).NotTo(BeZero(), name)
	}
	g.Expect(testcluster.Edits(t, "kwok")).To(HaveLen(9))
	g.Expect(testcluster.Edits(t, "aws")).To(HaveLen(6))
	g.Expect(testcluster.Verdicts(t, "kwok/just-applied-verdicts")).NotTo(BeEmpty())
}

func TestObjectsShareNoMemory(t *testing.T) {
	g := NewWithT(t)
	cluster := testcluster.Load(t, "kwok/steady")
	first := testcluster.Named(t, cluster.NodeClaims, "web-bpz2t")
	for key := range first.Annotations {
		first.Annotations[key] = "edited"
	}
	g.Expect(testcluster.Named(t, cluster.NodeClaims, "web-gkfpt").Annotations).NotTo(ContainElement("edited"))
}
