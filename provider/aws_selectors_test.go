package provider_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/provider"
)

func TestSelectorEdits(t *testing.T) {
	const (
		stays, drifts, ifItExists, assumed, undecided = "stays", "drifts", "drifts, with a caveat", "stays, with a caveat", "undecided"

		tagged  = `[{"tags": {"cluster": "a", "tier": "private"}}]`
		subnets = `[{"id": "a1", "zone": "a"}, {"id": "a2", "zone": "a"}, {"id": "b1", "zone": "b"}]`
		groups  = `[{"id": "g1"}, {"id": "g2"}]`
		pinned  = `[{"alias": "al2023@v20260101"}]`
		latest  = `[{"alias": "al2023@latest"}]`
		amd64   = `"requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}]`
		arm64   = `"requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}]`
		images  = `[{"id": "own", "name": "amazon-eks-node-al2023-x86_64-standard-1.34-v20260101", ` + amd64 + `}, {"id": "arm", ` + arm64 + `}, {"id": "gpu", ` + amd64 + `}]`
		rocket  = `[{"id": "own", "name": "bottlerocket-aws-k8s-1.34-x86_64-v1.46.0-431fe75a"}]`
		custom  = `[{"id": "own", "name": "golden-v20260101"}]`
	)
	claim := &v1.NodeClaim{Status: v1.NodeClaimStatus{ImageID: "own"}}
	claim.Labels = map[string]string{"topology.kubernetes.io/zone": "a", "karpenter.k8s.aws/capacity-reservation-id": "r1"}
	value := func(text string) any { return parse(`{"v": ` + text + `}`)["v"] }

	for reason, cases := range map[string][]struct{ from, status, to, want string }{
		"AMIDrift": {
			{pinned, images, `[{"alias": "al2023@v20260202"}]`, ifItExists},
			{pinned, images, latest, undecided},
			{pinned, images, `[{"alias": "al2023@${RELEASE}"}]`, undecided},
			{latest, images, pinned, stays},
			{latest, images, `[{"alias": "al2023@v2026010"}]`, ifItExists},
			{pinned, images, `[{"alias": "al2@v20260101"}]`, ifItExists},
			{`[{"alias": "bottlerocket@v1.46.0"}]`, rocket, `[{"alias": "bottlerocket@1.46.0"}]`, stays},
			{`[{"alias": "bottlerocket@latest"}]`, rocket, `[{"alias": "bottlerocket@1.46.0"}]`, stays},
			{`[{"alias": "bottlerocket@latest"}]`, rocket, `[{"alias": "bottlerocket@1.46.1"}]`, ifItExists},
			{`[{"id": "own"}]`, images, pinned, assumed},
			{`[{"id": "own"}]`, custom, pinned, ifItExists},
			{pinned, images, `[{"id": "own"}]`, stays},
			{pinned, images, `[{"id": "own"}, {"id": "arm"}]`, stays},
			{pinned, images, `[{"id": "own"}, {"id": "gpu"}]`, undecided},
			{pinned, images, `[{"id": "own"}, {"id": "new"}]`, undecided},
			{pinned, images, `[{"id": "new"}]`, ifItExists},
			{pinned, images, `[{"id": "arm"}]`, drifts},
			{pinned, images, `[{"name": "golden-*"}]`, undecided},
			{`[{"id": "own"}, {"id": "older"}, {"id": "arm"}]`, images, `[{"id": "own"}, {"id": "older"}]`, stays},
			{`[{"name": "a"}]`, images, `[{"name": "a"}, {"name": "a"}]`, stays},
			{`[{"name": "a"}, {"name": "b"}]`, images, `[{"name": "a"}]`, undecided},
			{`[{"name": "a", "owner": "1"}]`, images, `[{"name": "a"}]`, undecided},
		},
		"SubnetDrift": {
			{tagged, subnets, `[{"tags": {"cluster": "a"}}]`, stays},
			{tagged, subnets, `[{"tags": {"cluster": "*"}}]`, stays},
			{tagged, subnets, `[{"tags": {"cluster": "a", "tier": "private"}}, {"id": "c1"}]`, stays},
			{tagged, subnets, `[{"tags": {"cluster": "b"}}]`, undecided},
			{`[{"tags": {"cluster": "*"}}]`, subnets, `[{"tags": {"cluster": "a"}}]`, undecided},
			{tagged, subnets, `[{"id": "a1"}, {"id": "a2"}]`, stays},
			{tagged, subnets, `[{"id": "a1"}]`, undecided},
			{tagged, subnets, `[{"id": "b1"}]`, drifts},
			{tagged, subnets, `[{"id": "a3"}]`, ifItExists},
			{tagged, subnets, `[{"id": "b1"}, {"tags": {"x": "y"}}]`, undecided},
			{`[{"id": "b1"}, {"tags": {"x": "y"}}]`, subnets, `[{"tags": {"x": "y"}}]`, stays},
			{tagged, `[]`, `[{"tags": {"cluster": "a"}}]`, undecided},
		},
		"SecurityGroupDrift": {
			{tagged, groups, `[{"id": "g2"}, {"id": "g1"}]`, stays},
			{tagged, groups, `[{"id": "g1"}]`, drifts},
			{tagged, groups, `[{"id": "g3"}]`, ifItExists},
			{tagged, groups, `[{"id": "g1"}, {"id": "g2"}, {"id": "g3"}]`, ifItExists},
			{`[{"name": "a"}]`, groups, `[{"name": "a"}, {"id": "g1"}]`, stays},
			{`[{"name": "a"}]`, groups, `[{"name": "a"}, {"id": "g3"}]`, ifItExists},
			{`[{"name": "a"}, {"id": "deleted"}]`, groups, `[{"name": "a"}, {"id": "deleted"}, {"name": "a"}]`, stays},
			{`[{"name": "a"}]`, groups, `[{"name": "a"}, {"name": "b"}]`, undecided},
			{tagged, groups, `[{"tags": {"cluster": "a"}}]`, undecided},
			{tagged, `[]`, `[{"id": "g1"}]`, undecided},
		},
		"CapacityReservationDrift": {
			{`[{"id": "r1"}]`, `[{"id": "r1"}]`, `[{"id": "r1"}, {"id": "r2"}]`, stays},
			{`[{"id": "r1"}]`, `[{"id": "r1"}]`, `null`, ifItExists},
			{`[{"id": "r1"}]`, `[{"id": "r1"}]`, tagged, undecided},
		},
	} {
		checks := provider.AWS().Checks
		check := checks[slices.IndexFunc(checks, func(c provider.Check) bool { return c.Reason == reason })]
		for _, tc := range cases {
			p := check.Foresee(provider.SelectorEdit{From: value(tc.from), To: value(tc.to), Agreed: value(tc.status), Resolved: value(tc.status)})(claim)
			got := stays
			if !p.Decided {
				got = undecided
			} else if p.Drifts {
				got = drifts
			}
			if p.Caveat != "" {
				got += ", with a caveat"
			}
			NewWithT(t).Expect(got).To(Equal(tc.want), "%s from %s to %s", reason, tc.from, tc.to)
		}
	}
}
