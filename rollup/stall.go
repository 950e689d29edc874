package rollup

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"time"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
)

// stallClock is a pool's Progress, with what tells progress from a mere rewrite of the objects.
//
// "kubectl replace", and Argo CD's Replace=true, erase every annotation and may raise the generation.
// Until Karpenter has hashed the objects again their drift is in doubt, and then it is marked afresh.
type stallClock struct {
	progress Progress
	specs    [sha256.Size]byte
	drifted  []string // sorted names of claims
}

func (c *stallClock) advance(x *index, row NodePool, claims []NodeClaim) {
	specs, previous := x.digestSpecs(row.Name), c.progress
	var drifted []string
	remaining := 0
	for i := range claims {
		if claims[i].State == drift.Drifted {
			drifted = append(drifted, claims[i].Name)
		}
		if _, found := slices.BinarySearch(c.drifted, claims[i].Name); found {
			remaining++
		}
	}
	if specs == c.specs && remaining == len(c.drifted) {
		previous.Generation, previous.NodeClassGeneration = row.Generation, row.NodeClassGeneration
		if row.Phase == Unknown || len(drifted) < remaining && (row.Counts.Unknown > 0 || !row.SettlingUntil.IsZero()) {
			c.progress = previous
			return
		}
		row.DriftingSince = time.Time{} // However late its marks, this is the same rollout.
	}
	c.progress, c.specs, c.drifted = row.Track(previous, x.Now), specs, drifted
}

func (x *index) digestSpecs(name string) [sha256.Size]byte {
	pool := x.pools[name]
	var classSpec any
	if class := x.classes[kube.ClassOf(pool)]; class != nil {
		classSpec = class.Object["spec"]
	}
	text, _ := json.Marshal([]any{pool.Spec, classSpec}) // Both were decoded from JSON.
	return sha256.Sum256(text)
}

// recoverProgress finds the clock of a pool at first sight. Where the annotation has been erased, a
// rollout that was Stalled still is, unless the objects show that it has moved since.
func (t *Tracker) recoverProgress(x *index, row *NodePool) Progress {
	pool := x.pools[row.Name]
	if stored, ok := readRollup(pool); ok {
		if stored.Progress.Since.Before(pool.CreationTimestamp.Time) { // It may have come with a copy of another pool's manifest.
			return Progress{}
		}
		return stored.Progress
	}
	if c := kube.Condition(pool, ConditionType); c == nil || c.Reason != ReasonStalled || c.ObservedGeneration != pool.Generation {
		return Progress{}
	}
	since := kube.Latest(kube.Latest(x.Now.Add(-t.StalledAfter), row.DriftingSince), t.classes[kube.ClassOf(pool)].ChangedAt)
	for _, claim := range x.claims[row.Name] {
		since = kube.Latest(since, claim.CreationTimestamp.Time)
	}
	return row.Track(Progress{}, since)
}
