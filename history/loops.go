package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Loop is a pool whose replacements drifted in their turn, although nothing that they were launched from had changed.
type Loop struct {
	NodePool string `json:"nodePool"`
	Reason   string `json:"reason"`
	// Generations counts claims of which each was created after the one before had drifted.
	Generations int `json:"generations"`
	// PeriodSeconds is the age at which the last of them drifted, and Last is when.
	PeriodSeconds int       `json:"periodSeconds"`
	Last          time.Time `json:"last"`
	Launch        string    `json:"launch"`
	Message       string    `json:"message"`
}

// leastGenerations is three because two edits that no hash covers, such as of a selector, look like two.
const leastGenerations = 3

// Continues reports whether a claim has drifted as those of the loop did.
func (l Loop) Continues(claim *v1.NodeClaim) bool {
	d := driftOf(claim)
	return d != nil && claim.Labels[v1.NodePoolLabelKey] == l.NodePool && d.Reason == l.Reason && d.Launch == l.Launch &&
		sameAge(d.age(), time.Duration(l.PeriodSeconds)*time.Second)
}

func (d *Drift) age() time.Duration { return d.Since.Sub(d.Created) }

// sameAge allows for Karpenter looking for drift only every five minutes.
func sameAge(a, b time.Duration) bool { return (a - b).Abs() <= 6*time.Minute }

func findLoops(entries []*entry) []Loop {
	type key struct{ pool, reason, launch string }
	alike := map[key][]*Drift{}
	for _, e := range entries {
		if d := e.Drift; d != nil {
			k := key{e.NodePool, d.Reason, d.Launch}
			alike[k] = append(alike[k], d)
		}
	}
	var loops []Loop
	for k, drifts := range alike {
		slices.SortFunc(drifts, func(a, b *Drift) int { return cmp.Or(b.Since.Compare(a.Since), b.Created.Compare(a.Created)) })
		newest, child, generations := drifts[0], drifts[0], 1
		for _, d := range drifts[1:] {
			if d.Since.Before(child.Created) && sameAge(d.age(), newest.age()) {
				child, generations = d, generations+1
			}
		}
		if generations >= leastGenerations {
			loops = append(loops, Loop{
				NodePool: k.pool, Reason: k.reason, Launch: k.launch, Generations: generations, PeriodSeconds: int(newest.age().Seconds()), Last: newest.Since,
				Message: fmt.Sprintf("Inferred: %d generations of claims, all launched alike, drifted with %s when they were about %s old. Replacing them does not help.",
					generations, k.reason, duration.HumanDuration(newest.age())),
			})
		}
	}
	slices.SortFunc(loops, func(a, b Loop) int {
		return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(a.NodePool, b.NodePool), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Launch, b.Launch))
	})
	return loops
}
