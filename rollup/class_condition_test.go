package rollup_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"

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
