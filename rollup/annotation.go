package rollup

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// RollupAnnotation holds a NodePool's [Counts] and [Progress], as JSON.
const RollupAnnotation = "nodedrift.io/rollup"

const (
	rollupVersion = 1

	countsPace  = 10 * time.Second
	scalingPace = 5 * time.Minute
)

// storedRollup is the value of the annotation. It has no time of writing, so it changes only with the pool.
type storedRollup struct {
	Version int `json:"version"`
	Counts
	Progress Progress `json:"progress"`
}

func (s storedRollup) String() string {
	text, _ := json.Marshal(s) // Numbers and a time always encode.
	return string(text)
}

func readRollup(pool *v1.NodePool) (stored storedRollup, ok bool) {
	err := json.Unmarshal([]byte(pool.Annotations[RollupAnnotation]), &stored)
	return stored, err == nil && stored.Version == rollupVersion
}

// pace compares what a pool has with what it should have.
func pace(pool *v1.NodePool, counts Counts, want metav1.Condition) time.Duration {
	stored, ok := readRollup(pool)
	have := kube.Condition(pool, ConditionType)
	switch {
	case !ok, have == nil:
		return 0
	case OwnsCondition(metav1.Condition(*have)) && (have.Status != want.Status || have.Reason != want.Reason || have.ObservedGeneration != want.ObservedGeneration):
		return 0
	case want.Status == metav1.ConditionFalse && stored.Drifted == 0 && stored.Interrupted == counts.Interrupted:
		return scalingPace
	}
	return countsPace
}
