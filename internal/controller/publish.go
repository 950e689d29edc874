package controller

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodedrift/nodedrift/rollup"
)

const (
	rollupAnnotation = "nodedrift.io/rollup"
	rollupVersion    = 1

	// Each write wakes Karpenter and refreshes Argo CD's application, so counts are paced.
	countsPace  = 10 * time.Second
	scalingPace = 5 * time.Minute
)

// storedRollup is the value of the annotation. It has no time of writing, so it changes only with the pool.
type storedRollup struct {
	Version int `json:"version"`
	rollup.Counts
	Progress rollup.Progress `json:"progress"`
}

func readRollup(pool *unstructured.Unstructured) (stored storedRollup, ok bool) {
	if json.Unmarshal([]byte(pool.GetAnnotations()[rollupAnnotation]), &stored) != nil || stored.Version != rollupVersion {
		return storedRollup{}, false
	}
	return stored, true
}

// storedProgress ignores a clock that came with a copy of another pool's manifest.
func storedProgress(pool *unstructured.Unstructured) rollup.Progress {
	stored, _ := readRollup(pool)
	if stored.Progress.Since.Before(pool.GetCreationTimestamp().Time) {
		return rollup.Progress{}
	}
	return stored.Progress
}

// pace returns how long after the last write the difference between a pool and its evaluation may be written.
func pace(pool *unstructured.Unstructured, result *evaluation) time.Duration {
	stored, ok := readRollup(pool)
	have, _ := findCondition(conditionsOf(pool), rollup.ConditionType)
	switch want := result.condition; {
	case !ok, have == nil, have.Status != want.Status, have.Reason != want.Reason, have.ObservedGeneration != want.ObservedGeneration:
		return 0
	case want.Status == metav1.ConditionFalse && stored.Drifted == 0 && stored.Interrupted == result.row.Counts.Interrupted:
		return scalingPace
	}
	return countsPace
}

// publish brings a pool up to date with its evaluation, or returns when that is due.
func publish(ctx context.Context, w writer, pool *unstructured.Unstructured, result *evaluation, now time.Time) (due time.Time, err error) {
	if slices.Contains(result.written.replaced, pool.GetResourceVersion()) {
		return time.Time{}, nil // Our own write is still on its way back, and will wake the pool.
	}
	text, err := json.Marshal(storedRollup{rollupVersion, result.row.Counts, result.progress})
	if err != nil {
		return time.Time{}, err
	}
	annotation := changeOf(pool.GetAnnotations(), rollupAnnotation, string(text))
	conditions, changed := withCondition(conditionsOf(pool), rollup.ConditionType, &result.condition)
	if annotation == nil && !changed {
		return time.Time{}, nil
	}
	if due := result.written.at.Add(pace(pool, result)); due.After(now) {
		return due, nil
	}

	// The counts go first, so that whoever is woken by the condition finds them.
	t := w.on(pool)
	versions := []string{t.version}
	if annotation != nil {
		err = t.patchMetadata(ctx, nil, annotation)
		versions = append(versions, t.version)
	}
	// An admission policy that refuses the annotation must not hold back the condition.
	if changed && !apierrors.IsConflict(err) {
		err = errors.Join(err, t.patchConditions(ctx, conditions))
	}
	result.written.replaced = slices.DeleteFunc(versions, func(v string) bool { return v == t.version })
	if err == nil {
		result.written.at = now
	}
	return time.Time{}, err
}
