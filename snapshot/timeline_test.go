package snapshot

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

func at(second int) time.Time { return time.Date(2026, time.January, 1, 0, 0, second, 0, time.UTC) }

// sighting is one version of a class. The role is hashed and the subnet is not. Without a role, it is not Ready.
type sighting struct {
	second, generation int
	hash, role, subnet string
}

var theClass = v1.NodeClassReference{Name: "class"}

func seen(kind string, sightings []sighting) *Revisions {
	r := NewRevisions(Options{})
	for _, s := range sightings {
		var captured *Object
		if s.role != "" {
			captured = &Object{APIVersion: "karpenter.k8s.aws/v1", Kind: kind, Hash: s.hash, HashVersion: "v5", Spec: map[string]any{
				"role": s.role, "subnetSelectorTerms": []any{map[string]any{"id": s.subnet}},
			}}
		}
		r.observe(theClass, revision{object: captured, generation: int64(s.generation), from: at(s.second)})
	}
	return r
}

func TestChoosingARevision(t *testing.T) {
	t.Parallel()
	const ec2, unknown = "EC2NodeClass", "UnheardOfNodeClass"
	first := sighting{0, 1, "A", "a", "s1"}
	for _, tc := range []struct {
		name, kind string
		sightings  []sighting
		hash       string
		launched   int
		// want is the generation chosen, or zero for none.
		want    int64
		certain bool
	}{
		{"one revision", ec2, []sighting{first}, "A", 50, 1, true},
		{"a hash never seen", ec2, []sighting{first}, "B", 50, 0, false},
		{"launched before anything was seen", ec2, []sighting{first, {50, 2, "A", "a", "s2"}}, "A", -60, 1, false},
		{"before an unhashed edit", ec2, []sighting{first, {50, 2, "A", "a", "s2"}}, "A", 40, 1, true},
		{"after an unhashed edit", ec2, []sighting{first, {50, 2, "A", "a", "s2"}}, "A", 60, 2, true},
		{"racing an unhashed edit", ec2, []sighting{first, {50, 2, "A", "a", "s2"}}, "A", 49, 1, false},
		{"racing a hashed edit", ec2, []sighting{first, {50, 2, "B", "b", "s1"}}, "A", 51, 1, true},
		{"while an edit is not Ready", ec2, []sighting{first, {second: 50, generation: 2}, {70, 2, "A", "a", "s2"}}, "A", 60, 1, false},
		{"after a revert", ec2, []sighting{first, {20, 2, "B", "b", "s1"}, {40, 3, "A", "a", "s2"}}, "A", 60, 3, true},
		{"a new spec beside the old hash", ec2, []sighting{first, {50, 2, "A", "b", "s1"}}, "A", 60, 1, false},
		{"the same without rules, once the hash moves", unknown, []sighting{first, {50, 2, "A", "b", "s1"}, {53, 2, "B", "b", "s1"}}, "A", 52, 1, false},
		{"the same at first sight", ec2, []sighting{{0, 2, "A", "b", "s1"}, {1, 2, "B", "b", "s1"}}, "A", -60, 0, false},
		{"long replaced", ec2, []sighting{first, {50, 2, "B", "b", "s1"}, {4000, 3, "C", "c", "s1"}}, "A", 10, 0, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			c, found := seen(tc.kind, tc.sightings).timelines[theClass].choose(at(tc.launched), at(tc.launched), func(o *Object) bool { return o.Hash == tc.hash })
			g.Expect(found).To(Equal(tc.want != 0))
			g.Expect(c.generation).To(Equal(tc.want))
			g.Expect(c.certain).To(Equal(tc.certain))
		})
	}
}

func TestANewRevisionWaitsForItsHash(t *testing.T) {
	t.Parallel()
	c, _ := seen("EC2NodeClass", []sighting{{0, 2, "A", "b", "s1"}}).timelines[theClass].choose(at(-60), at(-60), func(*Object) bool { return true })
	NewWithT(t).Expect(c.notBefore).To(Equal(at(0).Add(hashLag)))
}

func TestADeletedObjectIsForgotten(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	r := seen("EC2NodeClass", []sighting{{0, 1, "A", "a", "s1"}, {second: 10, generation: 1}})
	g.Expect(r.timelines).To(HaveLen(1))
	r.observe(v1.NodeClassReference{Name: "other"}, revision{from: at(11).Add(revisionLife)})
	g.Expect(r.timelines).To(BeEmpty())
}
