package controller

import (
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

const (
	// revisionLife is how long a replaced revision is kept. Karpenter gives up on a launch well before.
	revisionLife  = time.Hour
	mostRevisions = 64
	// hashLag is how long a new revision goes unused, in case its hash annotation has yet to catch up.
	hashLag = 5 * time.Second
	// slack allows for times that are rounded to the second, and for Karpenter's caches and ours lagging.
	slack = 2 * time.Second
)

// revision is a pool or a class over a span of time.
type revision struct {
	// object is nil for a span in which the hash annotation did not describe the spec.
	object  *snapshot.Object
	secrets map[string]string

	uid         types.UID
	generation  int64
	from, until time.Time // until is zero for the one in force
}

// history keeps the revisions seen of each pool or class, oldest first.
type history struct {
	providers provider.Set

	mutex     sync.Mutex
	revisions map[string][]revision
}

func newHistory(providers provider.Set) *history {
	return &history{providers: providers, revisions: map[string][]revision{}}
}

// observe records one version of an object, and reports whether it is a revision that claims can match.
// captured is nil if the object could not be captured, or has gone.
func (h *history) observe(key string, of metav1.Object, captured *snapshot.Object, secrets map[string]string, now time.Time) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	defer h.prune(now)
	next := revision{object: captured, secrets: secrets, uid: of.GetUID(), generation: of.GetGeneration(), from: now}
	kept := h.revisions[key]
	if captured != nil {
		for i, r := range kept {
			if r.caughtUpIn(next) {
				kept[i].object, kept[i].secrets = nil, nil
			}
		}
		if slices.ContainsFunc(kept, func(r revision) bool { return h.ownsHash(r, captured) }) {
			next.object, next.secrets = nil, nil
		}
	}
	if len(kept) > 0 {
		last := &kept[len(kept)-1]
		if reflect.DeepEqual(last.object, next.object) {
			return false
		}
		last.until = now
	}
	h.revisions[key] = append(kept, next)
	return next.object != nil
}

// caughtUpIn reports whether the hash has moved while the spec has not, so that r paired it with an
// older spec's hash. A provider writes the hash and the Ready condition from different controllers.
func (r revision) caughtUpIn(next revision) bool {
	return r.object != nil && r.uid == next.uid && r.generation == next.generation && r.object.Hash != next.object.Hash &&
		(r.object.Hash == "" || r.object.HashVersion == next.object.HashVersion)
}

// ownsHash reports whether an object's hash is really that of r, whose hashed fields differ.
func (h *history) ownsHash(r revision, o *snapshot.Object) bool {
	return r.object != nil && o.Hash != "" && r.object.Hash == o.Hash && r.object.HashVersion == o.HashVersion &&
		slices.ContainsFunc(snapshot.Diff(*r.object, *o, snapshot.Options{Providers: h.providers}), func(c snapshot.Change) bool {
			return c.Effect == provider.EffectDrift
		})
}

func (h *history) prune(now time.Time) {
	for key, kept := range h.revisions {
		kept = slices.DeleteFunc(kept, func(r revision) bool { return !r.until.IsZero() && now.Sub(r.until) > revisionLife })
		kept = slices.Delete(kept, 0, max(0, len(kept)-mostRevisions))
		if h.revisions[key] = kept; len(kept) == 1 && kept[0].object == nil {
			delete(h.revisions, key)
		}
	}
}

// choice is the revision that a claim was made from.
type choice struct {
	revision
	// certain says that no other could have been, so that even the fields outside the hash are right.
	certain bool
	// notBefore is when the choice can no longer be changed by news that is on its way.
	notBefore time.Time
}

// choose finds the revision that Karpenter read between two times, among those whose hash the claim carries.
func (h *history) choose(key string, earliest, latest time.Time, carried func(*snapshot.Object) bool) (choice, bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	kept := h.revisions[key]
	inForce := func(r revision) bool {
		return r.from.Before(latest.Add(slack)) && (r.until.IsZero() || r.until.After(earliest.Add(-slack)))
	}
	best, candidates := -1, 0
	for i, r := range kept {
		matches := r.object != nil && carried(r.object)
		if matches && (best < 0 || r.from.Before(latest.Add(time.Second))) {
			best = i
		}
		// Nothing launches from a new class before it is Ready, so a first span without an object is no rival.
		if inForce(r) && (matches || r.object == nil && r.generation > 1) {
			candidates++
		}
	}
	if best < 0 {
		return choice{}, false
	}
	c := choice{revision: kept[best], certain: candidates == 1 && inForce(kept[best]), notBefore: latest.Add(slack)}
	if settled := c.from.Add(hashLag); settled.After(c.notBefore) {
		c.notBefore = settled
	}
	return c, true
}
