package drift_test

import (
	"strconv"
	"testing"

	"github.com/mitchellh/hashstructure/v2"
	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/drift"
)

const (
	kubeletHash       = "compatibility.karpenter.k8s.aws/kubelet-drift-hash"
	kubeletConversion = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"
)

// KubeletConfiguration has the name of the provider's type, and the one field of it that is set here.
type KubeletConfiguration struct{ MaxPods *int32 }

// onAWS10 is a claim that the provider's 1.0 launched with a kubelet of 110 pods.
func onAWS10(tb testing.TB) *scene {
	s := onAWS(tb)
	s.useHashVersion("v3")
	s.claim.Annotations[kubeletHash] = strconv.FormatUint(must(hashstructure.Hash(&KubeletConfiguration{MaxPods: new(int32(110))},
		hashstructure.FormatV2, &hashstructure.HashOptions{SlicesAsSets: true, IgnoreZeroValue: true, ZeroNil: true})), 10)
	return s
}

func fewerPods(s *scene) { s.editClass("kubelet", `{"maxPods": 50}`) }
func converted(s *scene) { s.NodePool.Annotations[kubeletConversion] = `{"maxPods": 110}` }

func TestTheKubeletsOwnHash(t *testing.T) {
	runVerdicts(t, onAWS10, []verdictCase{
		{name: "current", arrange: func(*scene) {}, want: "Current"},
		{name: "edited", arrange: fewerPods, want: "NodeClassDrift", message: "spec.kubelet", origin: drift.OriginNodeClass},
		{name: "edited, with a snapshot", arrange: func(s *scene) { s.capture(true); fewerPods(s) },
			want: "NodeClassDrift", origin: drift.OriginNodeClass, changes: []string{`Snapshot spec.kubelet.maxPods 110 50`}},
		{name: "it ranks last", arrange: func(s *scene) { fewerPods(s); s.newImage() }, want: "AMIDrift"},
		{name: "the pool's annotation stands in", arrange: func(s *scene) { converted(s); fewerPods(s) }, want: "Current"},
		{name: "the pool's annotation differs", arrange: func(s *scene) { s.NodePool.Annotations[kubeletConversion] = `{}` },
			want: "NodeClassDrift", message: kubeletConversion, origin: drift.OriginNodePool},
		{name: "later releases ignore it", arrange: func(s *scene) { fewerPods(s); s.useHashVersion("v4") }, want: "Current"},
	})
}

func TestPredictTheKubeletsOwnHash(t *testing.T) {
	hidden := func(s *scene) { converted(s); fewerPods(s) }
	applied := func(annotations string) func(*scene) {
		return func(s *scene) {
			hidden(s)
			s.NodePool.Annotations[lastApplied] = `{"metadata": {"annotations": ` + annotations + `}}`
		}
	}
	for _, tc := range []struct {
		name    string
		arrange func(*scene)
		// kubelet is that of the class's manifest, and pool the annotations of the pool's, if there is one.
		kubelet string
		pool    entries
		want    drift.Effect
		edits   int
	}{
		{"an edit", func(*scene) {}, `{"maxPods": 50}`, nil, drift.WillDrift, 1},
		{"a revert", fewerPods, `{"maxPods": 110}`, nil, drift.WillRecover, 1},
		{"an edit under the pool's annotation", converted, `{"maxPods": 50}`, nil, "", 0},
		{"the annotation is edited", converted, "", entries{kubeletConversion: `{"maxPods": 50}`}, drift.WillDrift, 1},
		{"it is removed", applied(`{"` + kubeletConversion + `": "{}"}`), "", entries{}, drift.WillDrift, 1},
		{"it was never applied, and stays", applied(`{}`), "", entries{}, "", 0},
		{"it may be removed", hidden, "", entries{}, drift.MayDrift, 1},
		{"it may be removed, and the class agrees with it", converted, "", entries{}, "", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := onAWS10(t)
			tc.arrange(s)
			var proposal drift.Proposal
			if tc.kubelet != "" {
				proposal.NodeClass = manifestOf(s.NodeClass)
				set(proposal.NodeClass, "spec", "kubelet", tc.kubelet)
			}
			if tc.pool != nil {
				proposal.NodePool = s.NodePool.DeepCopy()
				proposal.NodePool.Annotations = tc.pool
			}
			NewWithT(t).Expect(drift.Predict(s.Input, proposal)).To(And(
				HaveField("Outcomes", ConsistOf(HaveField("Effect", tc.want))), HaveField("Changes", HaveLen(tc.edits))))
		})
	}
}
