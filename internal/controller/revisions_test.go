package controller

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/snapshot"
)

func at(second int) time.Time { return time.Date(2026, time.January, 1, 0, 0, second, 0, time.UTC) }

// sighting is one version of a class. The role is hashed and the subnet is not. Without a role, it is not Ready.
type sighting struct {
	second, generation int
	hash, role, subnet string
}

func seen(kind string, sightings []sighting) *history {
	h := newHistory(nil)
	for _, s := range sightings {
		var captured *snapshot.Object
		if s.role != "" {
			captured = &snapshot.Object{APIVersion: "karpenter.k8s.aws/v1", Kind: kind, Hash: s.hash, HashVersion: "v5", Spec: map[string]any{
				"role": s.role, "subnetSelectorTerms": []any{map[string]any{"id": s.subnet}},
			}}
		}
		h.observe("class", &metav1.ObjectMeta{Generation: int64(s.generation)}, captured, nil, at(s.second))
	}
	return h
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
			c, found := seen(tc.kind, tc.sightings).choose("class", at(tc.launched), at(tc.launched), func(o *snapshot.Object) bool { return o.Hash == tc.hash })
			g.Expect(found).To(Equal(tc.want != 0))
			g.Expect(c.generation).To(Equal(tc.want))
			g.Expect(c.certain).To(Equal(tc.certain))
		})
	}
}

func TestANewRevisionWaitsForItsHash(t *testing.T) {
	t.Parallel()
	c, _ := seen("EC2NodeClass", []sighting{{0, 2, "A", "b", "s1"}}).choose("class", at(-60), at(-60), func(*snapshot.Object) bool { return true })
	NewWithT(t).Expect(c.notBefore).To(Equal(at(0).Add(hashLag)))
}

func TestADeletedObjectIsForgotten(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	h := seen("EC2NodeClass", []sighting{{0, 1, "A", "a", "s1"}, {second: 10, generation: 1}})
	g.Expect(h.revisions).To(HaveLen(1))
	h.prune(at(11).Add(revisionLife))
	g.Expect(h.revisions).To(BeEmpty())
}
