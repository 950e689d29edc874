package controller

import (
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/rollup"
)

// evaluation is the last pass over one pool. Its maps and slices are never modified.
type evaluation struct {
	uid types.UID
	// classVersion is the resource version of the class that was evaluated.
	class        v1.NodeClassReference
	classVersion string

	row       rollup.NodePool
	condition metav1.Condition
	progress  rollup.Progress
	// reasons and blocked count claims, for the metrics.
	reasons map[string]int
	blocked map[rollup.BlockerKind]int

	warnings  []string
	announced map[string]bool
	written   lastWrite
}

// lastWrite is when a pool was last brought up to date, and the versions that this replaced.
type lastWrite struct {
	at       time.Time
	replaced []string
}

// evaluations holds what is remembered of each pool, until the pool is deleted.
type evaluations struct {
	mutex        sync.Mutex
	pools        map[string]evaluation
	terminations map[string]map[interruption.Cause]int
}

func newEvaluations() *evaluations {
	return &evaluations{pools: map[string]evaluation{}, terminations: map[string]map[interruption.Cause]int{}}
}

func (e *evaluations) get(pool string) evaluation {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.pools[pool]
}

func (e *evaluations) put(pool string, result evaluation) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.pools[pool] = result
}

func (e *evaluations) forget(pool string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	delete(e.pools, pool)
	delete(e.terminations, pool)
}

func (e *evaluations) drifting() []string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	var names []string
	for name := range e.pools {
		if e.pools[name].row.Counts.Drifted > 0 {
			names = append(names, name)
		}
	}
	return names
}

// countTermination ignores the claims of a deleted pool, which would bring its series back.
func (e *evaluations) countTermination(pool string, cause interruption.Cause) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if _, ok := e.pools[pool]; !ok {
		return
	}
	counts := map[interruption.Cause]int{}
	maps.Copy(counts, e.terminations[pool])
	counts[cause]++
	e.terminations[pool] = counts
}

func (e *evaluations) all() (map[string]evaluation, map[string]map[interruption.Cause]int) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return maps.Clone(e.pools), maps.Clone(e.terminations)
}
