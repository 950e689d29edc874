package snapshot_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodedrift/nodedrift/internal/testcluster"
	"github.com/nodedrift/nodedrift/snapshot"
)

func TestRevisionsRefuseANewSpecBesideTheOldHash(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), testcluster.Load(t, "aws/steady")
	claim, class := c.NodeClaims[0], testcluster.Named(t, c.NodeClasses, c.NodeClaims[0].Spec.NodeClassRef.Name)
	start := claim.CreationTimestamp.Add(-time.Minute)
	revisions := snapshot.NewRevisions(snapshot.Options{})
	for _, pool := range c.NodePools {
		g.Expect(revisions.ObservePool(pool, false, start)).To(BeTrue())
	}
	_, found := revisions.For(claim, start)
	g.Expect(found).To(BeFalse(), "the class has not been seen")
	g.Expect(revisions.ObserveClass(class, false, start)).To(BeTrue())
	before, _ := revisions.For(claim, start)
	g.Expect(before.AtLaunch).To(BeTrue())
	late, _ := revisions.For(claim, claim.CreationTimestamp.Add(time.Second))
	g.Expect(late.AtLaunch).To(BeFalse(), "the watch began after the claim")

	edited := class.DeepCopy()
	g.Expect(unstructured.SetNestedField(edited.Object, "edited", "spec", "tags", "team")).To(Succeed())
	edited.SetGeneration(class.GetGeneration() + 1)
	for _, condition := range edited.Object["status"].(map[string]any)["conditions"].([]any) {
		condition.(map[string]any)["observedGeneration"] = edited.GetGeneration()
	}
	g.Expect(revisions.ObserveClass(edited, false, start.Add(time.Second))).To(BeFalse())
	after, found := revisions.For(claim, start)
	g.Expect(found).To(BeTrue())
	g.Expect(after.Snapshot).To(Equal(before.Snapshot))
	g.Expect(after.AtLaunch).To(BeFalse())
}
