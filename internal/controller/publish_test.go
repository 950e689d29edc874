package controller

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

func at(second int) time.Time { return time.Date(2026, time.January, 1, 0, 0, second, 0, time.UTC) }

func saying(reason, annotation string, pace time.Duration) rollup.PoolStatus {
	return rollup.PoolStatus{Annotation: annotation, Pace: pace, Condition: metav1.Condition{
		Type: rollup.ConditionType, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.NewTime(at(0)),
	}}
}

// fakePool returns a publisher, and a function that reads the one pool that it can write to.
func fakePool(t *testing.T) (*publisher, func() *unstructured.Unstructured) {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	api := fake.NewClientBuilder().WithObjects(pool).WithStatusSubresource(pool).Build()
	return &publisher{writer: writer{api}, stop: func(error) {}}, func() *unstructured.Unstructured {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(karpenterKind("NodePool"))
		NewWithT(t).Expect(api.Get(context.Background(), client.ObjectKey{Name: "web"}, live)).To(Succeed())
		return live
	}
}

func reasonOf(object *unstructured.Unstructured) string {
	condition, _ := findCondition(conditionsOf(object), rollup.ConditionType)
	return condition.Reason
}

func TestWritesArePaced(t *testing.T) {
	t.Parallel()
	g, w := NewWithT(t), &written{}
	p, read := fakePool(t)
	g.Expect(p.publish(t.Context(), read(), saying("Progressing", "three", 0), w, at(0))).To(Succeed())
	before, next := read(), saying("Progressing", "two", 10*time.Second)
	g.Expect(p.publish(t.Context(), before, next, w, at(9))).To(Succeed())
	g.Expect(w.due).To(Equal(at(10)))
	g.Expect(read()).To(Equal(before))

	g.Expect(p.publish(t.Context(), before, next, w, at(10))).To(Succeed())
	after := read()
	g.Expect(after.GetAnnotations()).To(HaveKeyWithValue(rollup.RollupAnnotation, "two"))
	g.Expect(p.publish(t.Context(), before, next, w, at(60))).To(Succeed(), "our own write has not come back")
	g.Expect(p.publish(t.Context(), after, next, w, at(3600))).To(Succeed())
	g.Expect(read()).To(Equal(after), "nothing has changed")
}

func TestAStalePoolIsNotWritten(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	p, read := fakePool(t)
	stale := read()
	g.Expect(p.on(stale).patchMetadata(t.Context(), nil, changeOf(nil, "edited", "yes"))).To(Succeed())
	g.Expect(p.publish(t.Context(), stale, saying("Blocked", "counts", 0), &written{}, at(0))).To(MatchError(apierrors.IsConflict, "IsConflict"))
	g.Expect(conditionsOf(read())).To(BeEmpty())
}

func TestAnotherWriterOfOurReasonsIsLeftToIt(t *testing.T) {
	t.Parallel()
	g, w := NewWithT(t), &written{}
	p, read := fakePool(t)
	var outcomes []string
	for second := range 7 {
		g.Expect(p.on(read()).patchConditions(t.Context(), []any{saying("Progressing", "", 0).Condition})).To(Succeed())
		// The fake server keeps no managedFields, as if the other writer had taken the list from us.
		g.Expect(p.publish(t.Context(), read(), saying("Blocked", "counts", 0), w, at(second))).To(Succeed())
		outcomes = append(outcomes, reasonOf(read()))
	}
	g.Expect(outcomes).To(HaveExactElements("Blocked", "Blocked", "Blocked", "Blocked", "Progressing", "Progressing", "Progressing"))
}

func TestOurOwnChangesOfMindAreNoRival(t *testing.T) {
	t.Parallel()
	g, w := NewWithT(t), &written{}
	p, read := fakePool(t)
	for second := range 20 {
		reason := []string{"Progressing", "Blocked"}[second%2]
		g.Expect(p.publish(t.Context(), read(), saying(reason, "counts", 0), w, at(second))).To(Succeed())
		g.Expect(reasonOf(read())).To(Equal(reason))
	}
}

func TestAHolderHasOneEventThatStaysVisible(t *testing.T) {
	t.Parallel()
	g, h := NewWithT(t), &holderEvents{api: fake.NewClientBuilder().Build()}
	pdb := corev1.ObjectReference{Kind: "PodDisruptionBudget", Namespace: "shop", Name: "web", UID: "uid"}
	h.set([]rollup.Holder{{Object: pdb, Message: "It holds 2 nodes."}})
	var events corev1.EventList
	for now := at(0); now.Before(at(3 * 3600)); {
		again, err := h.keepVisible(t.Context(), pdb, now)
		g.Expect(err).NotTo(HaveOccurred())
		now = now.Add(again)
		g.Expect(h.api.List(t.Context(), &events, client.InNamespace("shop"))).To(Succeed())
		g.Expect(events.Items).To(ConsistOf(HaveField("LastTimestamp.Time", BeTemporally(">", now.Add(-time.Hour)))))
	}
	g.Expect(events.Items[0].Count).To(BeEquivalentTo(4), "the first write, and one for each hour")

	h.set([]rollup.Holder{{Object: pdb, Message: "It holds 1 node."}})
	g.Expect(h.keepVisible(t.Context(), pdb, at(3*3600))).To(Equal(checkEvery))
	g.Expect(h.api.List(t.Context(), &events)).To(Succeed())
	g.Expect(events.Items).To(ConsistOf(HaveField("Message", "It holds 1 node.")))

	h.set(nil)
	g.Expect(h.keepVisible(t.Context(), pdb, at(5*3600))).To(BeZero())
}
