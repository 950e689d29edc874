package rollup_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/rollup"
)

func TestClassCondition(t *testing.T) {
	w := load(t, "aws/steady")
	of := func(settling time.Duration, pools map[string]metav1.Condition) string {
		c := rollup.ClassCondition(w.class(), pools, w.Now.Add(settling), w.Now)
		w.Expect(validation.ValidateCondition(c, nil)).To(BeEmpty())
		w.Expect(c.ObservedGeneration).To(Equal(w.class().GetGeneration()))
		return string(c.Status) + " " + c.Reason + " | " + c.Message
	}
	current, blocked := metav1.Condition{Status: "False", Reason: "UpToDate"}, metav1.Condition{Status: "True", Reason: "Blocked"}
	type pools = map[string]metav1.Condition
	w.Expect(of(0, nil)).To(HavePrefix("False UpToDate"))
	w.Expect(of(0, pools{"a": current})).To(HavePrefix("False UpToDate"))
	w.Expect(of(0, pools{"c": blocked, "a": current, "b": blocked, "d": {Status: "True", Reason: "Paused"}})).To(Equal("True Blocked | Blocked: NodePool b, c"))
	w.Expect(of(0, pools{"a": current, "b": {}})).To(Equal("Unknown Unknown | Unknown: NodePool b"))
	w.Expect(of(time.Second, pools{"a": {Status: "True", Reason: "WithinTolerance"}})).To(HavePrefix("Unknown Unknown"))
	w.Expect(of(time.Second, pools{"a": blocked})).To(HavePrefix("True Blocked"))
	w.class().SetGeneration(2)
	w.Expect(of(0, pools{"a": current})).To(HavePrefix("Unknown Unknown"))
}

// A class that is synced before its pool must not hold back the pool's revert, nor hide drift of its own.
func TestWhichDriftHoldsAClass(t *testing.T) {
	editPool := func(w *world) {
		w.edit("general", requirement(corev1.LabelArchStable, corev1.NodeSelectorOpIn, "s390x"))
	}
	rehashClass := func(w *world) {
		annotations := w.class().GetAnnotations()
		annotations["karpenter.k8s.aws/ec2nodeclass-hash"] = "1"
		w.class().SetAnnotations(annotations)
	}
	movePool := func(w *world) {
		other := w.class().DeepCopy()
		other.SetName("other")
		other.SetUID("other")
		w.NodeClasses = append([]*unstructured.Unstructured{other}, w.NodeClasses...)
		w.edit("general", func(spec *v1.NodePoolSpec) { spec.Template.Spec.NodeClassRef.Name = "other" })
	}
	for name, tc := range map[string]struct {
		changes []func(*world)
		want    metav1.ConditionStatus
	}{
		"the pool's":                      {[]func(*world){editPool}, metav1.ConditionFalse},
		"the class's":                     {[]func(*world){rehashClass}, metav1.ConditionTrue},
		"the class's, behind the pool's":  {[]func(*world){editPool, rehashClass}, metav1.ConditionTrue},
		"that of a move to another class": {[]func(*world){movePool, rehashClass}, metav1.ConditionFalse},
	} {
		w := load(t, "aws/steady")
		for _, change := range tc.changes {
			change(w)
		}
		s, err := new(rollup.Tracker).Update(w.Input)
		w.Expect(err).NotTo(HaveOccurred())
		w.Expect(s.NodePools["general"].Condition.Status).To(Equal(metav1.ConditionTrue), name)
		w.Expect(s.NodeClasses[kube.ReferenceTo(w.class())].Status).To(Equal(tc.want), name)
	}
}
