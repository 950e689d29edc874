package fakecluster_test

import (
	"bytes"
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodedrift/nodedrift/internal/fakecluster"
)

func TestOnlyTheImageHasDrifted(t *testing.T) {
	g := NewWithT(t)
	c := fakecluster.New(fakecluster.Options{Claims: 200, Pools: 7, PodsPerNode: 5, Varied: true})
	g.Expect([]int{len(c.NodeClasses), len(c.NodePools), len(c.NodeClaims), len(c.Nodes), len(c.Pods), len(c.PodDisruptionBudgets)}).
		To(Equal([]int{1, 7, 200, 200, 1000, 20}))

	pool, drifted := c.NodePools[0], 0
	required := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)
	for _, claim := range c.NodeClaims {
		g.Expect(claim.Annotations).To(HaveKeyWithValue(v1.NodePoolHashAnnotationKey, pool.Hash()))
		g.Expect(scheduling.NewLabelRequirements(claim.Labels).Compatible(required)).To(Succeed())
		if claim.DeepCopy().StatusConditions().IsTrue(v1.ConditionTypeDrifted) {
			drifted++
		}
	}
	g.Expect(drifted).To(Equal(50))
}

func TestWriteLaysOutAsKubectlDoes(t *testing.T) {
	g := NewWithT(t)
	options := fakecluster.Options{Claims: 9, Pools: 2, PodsPerNode: 2, Varied: true}
	var written, again bytes.Buffer
	g.Expect(fakecluster.Write(&written, options)).To(Succeed())
	g.Expect(fakecluster.Write(&again, options)).To(Succeed())
	g.Expect(again.String()).To(Equal(written.String()))

	// kubectl prints unstructured objects with this call.
	var list map[string]any
	g.Expect(json.Unmarshal(written.Bytes(), &list)).To(Succeed())
	want, err := json.MarshalIndent(list, "", "    ")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(written.String()).To(Equal(string(want) + "\n"))

	var pools struct{ Items []v1.NodePool }
	g.Expect(json.Unmarshal(written.Bytes(), &pools)).To(Succeed())
	pool := pools.Items[1]
	g.Expect(pool.Annotations).To(HaveKeyWithValue(v1.NodePoolHashAnnotationKey, pool.Hash()))
}
