package snapshot

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/provider"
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
	// object is nil for a span in which the hash annotation did not describe the spec, or the object had gone.
	object  *Object
	secrets map[string]string

	uid         types.UID
	generation  int64
	from, until time.Time // until is zero for the one in force
}

// timeline has the revisions of one pool or class, oldest first.
type timeline []revision

// with adds a version, and reports whether it is a new revision that claims can match.
func (t timeline) with(next revision, providers provider.Set) (timeline, bool) {
	if next.object != nil {
		for i, r := range t {
			if r.caughtUpIn(next) {
				t[i].object, t[i].secrets = nil, nil
			}
		}
		if slices.ContainsFunc(t, func(r revision) bool { return r.ownsHashOf(next.object, providers) }) {
			next.object, next.secrets = nil, nil
		}
	}
	if len(t) > 0 {
		last := &t[len(t)-1]
		if reflect.DeepEqual(last.object, next.object) {
			return t, false
		}
		last.until = next.from
	}
	return append(t, next), next.object != nil
}

// caughtUpIn reports whether the hash has moved while the spec has not, so that r paired it with an
// older spec's hash. A provider writes the hash and the Ready condition from different controllers.
func (r revision) caughtUpIn(next revision) bool {
	return r.object != nil && r.uid == next.uid && r.generation == next.generation && r.object.Hash != next.object.Hash &&
		(r.object.Hash == "" || r.object.HashVersion == next.object.HashVersion)
}

// ownsHashOf reports whether an object's hash is really that of r, whose hashed fields differ.
func (r revision) ownsHashOf(o *Object, providers provider.Set) bool {
	return r.object != nil && o.Hash != "" && r.object.Hash == o.Hash && r.object.HashVersion == o.HashVersion &&
		slices.ContainsFunc(Diff(*r.object, *o, Options{Providers: providers}), func(c Change) bool { return c.Effect == provider.EffectDrift })
}

// pruned returns nil when nothing is left that a claim could match.
func (t timeline) pruned(now time.Time) timeline {
	t = slices.DeleteFunc(t, func(r revision) bool { return !r.until.IsZero() && now.Sub(r.until) > revisionLife })
	if len(t) == 1 && t[0].object == nil {
		return nil
	}
	return slices.Delete(t, 0, max(0, len(t)-mostRevisions))
}

// choice is the revision that a claim was made from.
type choice struct {
	revision
	// certain says that no other could have been.
	certain   bool
	notBefore time.Time
}

// choose finds the revision that Karpenter read between two times, among those whose hash the claim carries.
func (t timeline) choose(earliest, latest time.Time, carried func(*Object) bool) (choice, bool) {
	inForce := func(r revision) bool {
		return r.from.Before(latest.Add(slack)) && (r.until.IsZero() || r.until.After(earliest.Add(-slack)))
	}
	best, candidates := -1, 0
	for i, r := range t {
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
	return choice{t[best], candidates == 1 && inForce(t[best]), kube.Latest(latest.Add(slack), t[best].from.Add(hashLag))}, true
}
