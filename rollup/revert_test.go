package rollup_test

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/testcluster"
	"github.com/nodedrift/nodedrift/provider"
)

// rollClass changes the class's role, and has the gpu pool finish rolling. It returns the old class.
func rollClass(w *world) *unstructured.Unstructured {
	const key = "karpenter.k8s.aws/ec2nodeclass-hash"
	old, annotations := w.class().DeepCopy(), w.class().GetAnnotations()
	hash := func(class *unstructured.Unstructured) uint64 {
		return provider.AWS().Hash(class.Object["spec"].(map[string]any), "v5")
	}
	annotated, err := strconv.ParseUint(annotations[key], 10, 64)
	w.Expect(err).NotTo(HaveOccurred())
	annotations[key] = strconv.FormatUint(annotated^hash(old)^hash(set(w.class(), "spec.role", `"other"`)), 10)
	w.class().SetAnnotations(annotations)
	w.claim("gpu-a10").Annotations[key] = annotations[key]
	return old
}

func TestClassReverts(t *testing.T) {
	everyPool := func(revert bool) OmegaMatcher { return And(HaveLen(2), HaveEach(HaveField("Revert", revert))) }
	cases{
		"it counts for a pool that has finished rolling": func(w *world) {
			plan := w.plan(rollClass(w))
			w.Expect(plan.NodePools).To(everyPool(true))
			w.Expect(effects(plan)).To(HaveKeyWithValue("gpu-a10", HavePrefix("WillDrift")))
		},
		"it does so when the pool that proves it is reverted too": func(w *world) {
			general := testcluster.Named(w.t, w.RawNodePools, "general")
			class := rollClass(w)
			w.edit("general", func(s *v1.NodePoolSpec) { s.Template.Labels = map[string]string{"release": "r2"} })
			w.Expect(w.plan(general, class).NodePools).To(everyPool(true))
		},
		"a claim that has not launched proves nothing of a class": func(w *world) {
			general := testcluster.Named(w.t, w.RawNodePools, "general")
			w.edit("general", func(s *v1.NodePoolSpec) { s.Template.Labels = map[string]string{"release": "r2"} })
			dropCondition(w.claim("general-arm"), v1.ConditionTypeLaunched)
			w.Expect(w.plan(general, set(w.class().DeepCopy(), "spec.role", `"new"`)).NodePools).To(everyPool(false))
		},
		"a new image keeps the old claims drifted": func(w *world) {
			for _, claim := range w.NodeClaims {
				claim.Status.ImageID = "ami-older"
			}
			plan := w.plan(rollClass(w))
			w.Expect(plan.NodePools).To(everyPool(true))
			w.Expect(plan.NodeClaims).To(BeEmpty())
		},
		"a third version is none": func(w *world) {
			w.Expect(w.plan(set(rollClass(w), "spec.role", `"third"`)).NodePools).To(everyPool(false))
		},
		"nor is one that changes a selector too": func(w *world) {
			w.Expect(w.plan(set(rollClass(w), "spec.subnetSelectorTerms", `[{"id": "subnet-9"}]`)).NodePools).To(everyPool(false))
		},
	}.run(t, recording("aws/steady"))
}
