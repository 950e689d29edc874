package controller

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

func evaluated(phase rollup.Phase, generation int64, counts rollup.Counts) evaluation {
	row := rollup.NodePool{Phase: phase, Generation: generation, Counts: counts, Drifted: metav1.ConditionTrue}
	if phase == rollup.UpToDate {
		row.Drifted = metav1.ConditionFalse
	}
	return evaluation{row: row, condition: row.Condition(rollup.ConditionOptions{Now: at(0)})}
}

// fakePool returns a writer, and a function that reads the one pool that it can write to.
func fakePool(t *testing.T) (writer, func() *unstructured.Unstructured) {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	api := fake.NewClientBuilder().WithObjects(pool).WithStatusSubresource(pool).Build()
	return writer{api}, func() *unstructured.Unstructured {
		live := unstructuredKind("", karpenterKind("NodePool")).example
		NewWithT(t).Expect(api.Get(context.Background(), client.ObjectKey{Name: "web"}, live)).To(Succeed())
		return live
	}
}

func TestWritesArePaced(t *testing.T) {
	t.Parallel()
	steady := evaluated(rollup.UpToDate, 1, rollup.Counts{Total: 3})
	rolling := evaluated(rollup.Progressing, 1, rollup.Counts{Total: 3, Drifted: 3})
	for _, tc := range []struct {
		name     string
		from, to evaluation
		wait     time.Duration
	}{
		{"status", steady, rolling, 0},
		{"reason", rolling, evaluated(rollup.Blocked, 1, rolling.row.Counts), 0},
		{"generation", steady, evaluated(rollup.UpToDate, 2, steady.row.Counts), 0},
		{"counts", rolling, evaluated(rollup.Progressing, 1, rollup.Counts{Total: 3, Drifted: 2}), 10 * time.Second},
		{"an interruption", steady, evaluated(rollup.UpToDate, 1, rollup.Counts{Total: 3, Interrupted: 1}), 10 * time.Second},
		{"scaling", steady, evaluated(rollup.UpToDate, 1, rollup.Counts{Total: 9}), 5 * time.Minute},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			w, read := fakePool(t)
			g.Expect(publish(t.Context(), w, read(), &tc.from, at(0))).To(BeZero())
			before := read()
			tc.to.written = tc.from.written
			if tc.wait > 0 {
				g.Expect(publish(t.Context(), w, read(), &tc.to, at(-1).Add(tc.wait))).To(Equal(at(0).Add(tc.wait)))
				g.Expect(read()).To(Equal(before))
			}
			g.Expect(publish(t.Context(), w, read(), &tc.to, at(0).Add(tc.wait))).To(BeZero())
			after := read()
			stored, _ := readRollup(after)
			g.Expect(stored.Counts).To(Equal(tc.to.row.Counts))
			condition, _ := findCondition(conditionsOf(after), "Drifted")
			g.Expect(*condition).To(BeComparableTo(tc.to.condition))

			g.Expect(publish(t.Context(), w, after, &tc.to, at(3600))).To(BeZero())
			g.Expect(read()).To(Equal(after), "nothing has changed")
		})
	}
}

func TestAStalePoolIsNotWritten(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w, read := fakePool(t)
	stale := read()
	g.Expect(w.on(stale).patchMetadata(t.Context(), nil, changeOf(nil, "edited", "yes"))).To(Succeed())
	_, err := publish(t.Context(), w, stale, new(evaluated(rollup.UpToDate, 1, rollup.Counts{})), at(0))
	g.Expect(err).To(MatchError(apierrors.IsConflict, "IsConflict"))
	g.Expect(conditionsOf(read())).To(BeEmpty())
}

func TestRollupVersion1(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const sample = `{"version":1,"total":4,"current":1,"drifted":3,"unknown":0,"ready":4,"replacing":1,"blocked":2,"blockedByPDB":2,"interrupted":0,` +
		`"progress":{"generation":4,"nodeClassGeneration":1,"drifted":3,"moving":2,"since":"2026-01-01T00:00:30Z"}}`
	pool := &unstructured.Unstructured{}
	pool.SetAnnotations(map[string]string{"nodedrift.io/rollup": sample})
	stored, _ := readRollup(pool)
	g.Expect(json.Marshal(stored)).To(MatchJSON(sample))
	g.Expect(storedProgress(pool).Since).To(Equal(at(30)))

	pool.SetCreationTimestamp(metav1.NewTime(at(60)))
	g.Expect(storedProgress(pool)).To(BeZero(), "the annotation is older than the pool")
}

func TestAClassRestsOnlyOnCurrentEvaluations(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	class, pool, results := v1.NodeClassReference{Name: "default"}, &unstructured.Unstructured{}, newEvaluations()
	pool.SetName("web")
	pool.SetUID("uid")
	pool.SetGeneration(1)
	complete := func(classVersion string) bool {
		_, ok := results.against(class, classVersion, []*unstructured.Unstructured{pool})
		return ok
	}
	g.Expect(complete("7")).To(BeFalse(), "the pool has not been evaluated")
	results.put("web", evaluation{uid: "uid", class: class, classVersion: "7", row: rollup.NodePool{Generation: 1}})
	g.Expect(complete("7")).To(BeTrue())
	g.Expect(complete("8")).To(BeFalse(), "the class has changed")
	pool.SetGeneration(2)
	g.Expect(complete("7")).To(BeFalse(), "the pool has changed")
}
