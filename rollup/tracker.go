package rollup

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// longestPause catches what time alone changes: Events expire, drains get stuck, problems last long enough.
const longestPause = 30 * time.Second

// Tracker follows one cluster over time, and runs the two clocks that a single Report cannot: the wait
// after a class changes, and the time since a rollout last moved. The zero value runs neither. It is
// not safe for concurrent use.
type Tracker struct {
	// Settle is how long after a NodeClass changes Karpenter may still find drift.
	Settle time.Duration
	// StalledAfter is how long a rollout may go without progress before it is Stalled.
	StalledAfter time.Duration

	classes map[v1.NodeClassReference]ClassState
	pools   map[string]stallClock
}

// Status is a Report, with what a controller publishes of it.
type Status struct {
	Report *Report
	// NodePools is keyed by name, and has the pools that are both in the Input and in the Report.
	NodePools map[string]PoolStatus
	// NodeClasses has the Drifted condition of every class.
	NodeClasses map[v1.NodeClassReference]metav1.Condition
	// Holders are the objects whose teams hold a rollout.
	Holders []Holder
	// Next is when to call Update again, if no object changes before.
	Next time.Time
}

// PoolStatus is what belongs on a NodePool.
type PoolStatus struct {
	// Condition must not replace one that fails [OwnsCondition].
	Condition metav1.Condition
	// Annotation is the value of [RollupAnnotation]. Write it, and the stall clock outlives a restart.
	Annotation string
	// Pace is how long after its last write the pool may be written again. Each write wakes Karpenter and
	// refreshes Argo CD's application, so it is zero only when more than counts has changed.
	Pace time.Duration
}

// Update takes the whole cluster as it is at in.Now, and fails as [Summarize] does. Beside
// [ErrNoNodePools] it still returns the classes' conditions, since a class may be synced before its first pool.
func (t *Tracker) Update(in Input) (Status, error) {
	s := Status{NodePools: map[string]PoolStatus{}, NodeClasses: map[v1.NodeClassReference]metav1.Condition{}, Next: in.Now.Add(longestPause)}
	in.Options.Providers = in.Options.Providers.WithBuiltin()
	in.Options.SettlingUntil = t.trackClasses(in)
	for _, until := range in.Options.SettlingUntil {
		s.lookAgain(until, in.Now)
	}

	// A pool that is not evaluated keeps the zero condition, and so its class in doubt.
	byClass := map[v1.NodeClassReference]map[string]metav1.Condition{}
	for _, pool := range in.NodePools {
		if byClass[kube.ClassOf(pool)] == nil {
			byClass[kube.ClassOf(pool)] = map[string]metav1.Condition{}
		}
		byClass[kube.ClassOf(pool)][pool.Name] = metav1.Condition{}
	}
	cluster, err := NewCluster(in)
	if err == nil {
		s.Report, err = cluster.Report()
	}
	if err == nil {
		t.trackPools(&s, cluster.index, byClass)
		s.Holders = cluster.index.holders(s.Report.NodeClaims)
	}
	for _, class := range in.NodeClasses {
		ref := kube.ReferenceTo(class)
		s.NodeClasses[ref] = ClassCondition(class, byClass[ref], in.Options.SettlingUntil[kube.ClassName(ref)], in.Now)
	}
	return s, err
}

// trackClasses returns the caller's times to settle, with ours added.
func (t *Tracker) trackClasses(in Input) map[string]time.Time {
	states, settling := map[v1.NodeClassReference]ClassState{}, map[string]time.Time{}
	maps.Copy(settling, in.Options.SettlingUntil)
	for _, class := range in.NodeClasses {
		ref := kube.ReferenceTo(class)
		states[ref] = TrackClass(t.classes[ref], class, in.Options.Providers, in.Now)
		if name := kube.ClassName(ref); t.Settle > 0 {
			settling[name] = kube.Latest(settling[name], states[ref].ChangedAt.Add(t.Settle+time.Second).Truncate(time.Second))
		}
	}
	t.classes = states
	return settling
}

func (t *Tracker) trackPools(s *Status, x *index, byClass map[v1.NodeClassReference]map[string]metav1.Condition) {
	claims := map[string][]NodeClaim{}
	for rest := s.Report.NodeClaims; len(rest) > 0; {
		name := rest[0].NodePool
		claims[name], rest = rest[:len(x.claims[name])], rest[len(x.claims[name]):]
	}
	clocks := map[string]stallClock{}
	for i := range s.Report.NodePools {
		row := &s.Report.NodePools[i]
		pool := x.pools[row.Name]
		if pool == nil {
			continue
		}
		clock := t.pools[row.Name]
		if clock.progress.Generation == 0 || clock.uid != pool.UID {
			clock = stallClock{uid: pool.UID, progress: t.recoverProgress(x, row)}
		}
		clock.advance(x, *row, claims[row.Name])
		clocks[row.Name] = clock

		condition := row.Condition(ConditionOptions{Now: x.Now, StalledAfter: t.StalledAfter, Progress: clock.progress})
		s.NodePools[row.Name] = PoolStatus{
			Condition: condition, Annotation: storedRollup{rollupVersion, row.Counts, clock.progress}.String(), Pace: pace(pool, row.Counts, condition),
		}
		byClass[kube.ClassOf(pool)][row.Name] = conditionForClass(row, claims[row.Name], condition)
		s.lookAgain(clock.progress.Since.Add(t.StalledAfter), x.Now)
		s.lookAgain(row.Budget.NextChange, x.Now)
	}
	t.pools = clocks
}

func (s *Status) lookAgain(at, now time.Time) {
	if at.After(now) {
		s.Next = kube.Earliest(s.Next, at)
	}
}
