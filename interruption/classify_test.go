package interruption_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/interruption"
)

func beTermination(want *interruption.Termination) OmegaMatcher {
	return BeComparableTo(want, cmpopts.IgnoreFields(interruption.Termination{}, "Message"))
}

func expectClassified(g Gomega, in interruption.Input, want *interruption.Termination) {
	got := interruption.Classify(in)
	if want == nil {
		g.Expect(got).To(BeNil())
		return
	}
	g.Expect(got).To(beTermination(want))
	g.Expect(got.Message).To(HaveSuffix("."))
	g.Expect(got.Deadline.Location()).To(BeIdenticalTo(time.UTC))
	g.Expect(got.NoticeTime.Location()).To(BeIdenticalTo(time.UTC))
}

func TestClassify(t *testing.T) {
	untouched := classifyCases()
	for i, tc := range classifyCases() {
		t.Run(tc.name, func(t *testing.T) {
			g := NewWithT(t)
			expectClassified(g, tc.in, tc.want)
			g.Expect(tc.in).To(Equal(untouched[i].in))
		})
	}
}

func TestOnlyTheCloudInterrupts(t *testing.T) {
	g := NewWithT(t)
	for _, c := range []interruption.Cause{"SpotInterrupt", "ScheduledChange", "CapacityReservationInterrupt", "InstanceStopped", "InstanceTerminated", "InstanceUnhealthy"} {
		g.Expect(seen(c, 0).Interrupted()).To(BeTrue(), string(c))
		g.Expect(advice(seen(c, 0)).Interrupted()).To(BeFalse(), string(c))
	}
	for _, c := range []interruption.Cause{"RebalanceRecommendation", "Drifted", "Underutilized", "Empty", "Expired", "NodeRepair", "Unknown", ""} {
		g.Expect(seen(c, 0).Interrupted()).To(BeFalse(), string(c))
	}
}

// recording returns an Input for each claim of a cluster recorded from a running Karpenter, and all its Events.
func recording(g Gomega, name string) (map[string]interruption.Input, []*corev1.Event) {
	data, err := os.ReadFile("../examples/clusters/kwok/" + name)
	g.Expect(err).NotTo(HaveOccurred())
	var list struct{ Items []json.RawMessage }
	g.Expect(json.Unmarshal(data, &list)).To(Succeed())
	nodes := map[string]*corev1.Node{}
	for _, n := range ofKind[corev1.Node](g, list.Items, "Node") {
		nodes[n.Name] = n
	}
	events := ofKind[corev1.Event](g, list.Items, "Event")
	inputs := map[string]interruption.Input{}
	for _, c := range ofKind[v1.NodeClaim](g, list.Items, "NodeClaim") {
		inputs[c.Name] = interruption.Input{NodeClaim: c, Node: nodes[c.Status.NodeName], Events: events}
	}
	g.Expect(inputs).NotTo(BeEmpty())
	return inputs, events
}

func ofKind[T any](g Gomega, items []json.RawMessage, kind string) []*T {
	var objects []*T
	for _, item := range items {
		var meta metav1.TypeMeta
		g.Expect(json.Unmarshal(item, &meta)).To(Succeed())
		if meta.Kind == kind {
			object := new(T)
			g.Expect(json.Unmarshal(item, object)).To(Succeed())
			objects = append(objects, object)
		}
	}
	return objects
}

func TestRecordedClusters(t *testing.T) {
	for file, want := range map[string]map[string]*interruption.Termination{
		"steady.json":      nil,
		"stuck.json":       nil,
		"replacing.json":   {"web-bpz2t": seen(interruption.Drifted, 46*60+51)},
		"half-rolled.json": {"web-xlc89": seen(interruption.Drifted, 48*60+44)},
		"loop.json":        {"looping-rsvlr": seen(interruption.Drifted, 50*60+55), "looping-tl4t8": seen(interruption.Drifted, 50*60+56)},
	} {
		t.Run(file, func(t *testing.T) {
			g := NewWithT(t)
			inputs, _ := recording(g, file)
			for name := range want {
				g.Expect(inputs).To(HaveKey(name))
			}
			for name, in := range inputs {
				expectClassified(g, in, want[name])
			}
		})
	}
}

func TestRecordedEventsAlone(t *testing.T) {
	g := NewWithT(t)
	_, events := recording(g, "half-rolled.json")
	for name, want := range map[string]*interruption.Termination{
		"web-bpz2t": seen(interruption.Drifted, 46*60+56),
		"kwok-web-bpz2t-molesand-28-qylbbfybqw-1283815995":   seen(interruption.Drifted, 46*60+56),
		"kwok-web-c8qlr-rovervivid-14-jts3bdndwc-3451286814": unknown(),
		"web-95dqg": nil, // a replacement, whose DisruptionLaunching Event also says Drifted
	} {
		expectClassified(g, interruption.Input{Name: name, Events: events}, want)
	}
}

func TestCoreEvent(t *testing.T) {
	g := NewWithT(t)
	ref := corev1.ObjectReference{Kind: "Node", Name: nodeName, UID: "node-uid"}
	first, last := metav1.NewMicroTime(at(0)), metav1.NewMicroTime(at(50))
	got := interruption.CoreEvent(&eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "e"}, Regarding: ref, Reason: "SpotInterrupted", Note: "note", Type: "Warning",
		EventTime: first, Series: &eventsv1.EventSeries{Count: 2, LastObservedTime: last}, ReportingController: "karpenter",
		DeprecatedFirstTimestamp: stamp(1), DeprecatedLastTimestamp: stamp(2), DeprecatedCount: 3, DeprecatedSource: corev1.EventSource{Component: "c"},
	})
	g.Expect(got).To(BeComparableTo(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "e"}, InvolvedObject: ref, Reason: "SpotInterrupted", Message: "note", Type: "Warning",
		EventTime: first, Series: &corev1.EventSeries{Count: 2, LastObservedTime: last}, ReportingController: "karpenter",
		FirstTimestamp: stamp(1), LastTimestamp: stamp(2), Count: 3, Source: corev1.EventSource{Component: "c"},
	}))

	in := input()
	in.Events = []*corev1.Event{nil, interruption.CoreEvent(&eventsv1.Event{Regarding: ref, Reason: "SpotInterrupted", EventTime: first})}
	expectClassified(g, in, spot(0))
}

// anyInput pools the signals of several cases on the objects of one, so that they conflict and tie.
func anyInput(t *rapid.T) interruption.Input {
	cases := classifyCases()
	index := rapid.IntRange(0, len(cases)-1)
	in := cases[index.Draw(t, "base")].in
	for _, i := range rapid.SliceOfN(index, 0, 5).Draw(t, "others") {
		other := cases[i].in
		in.Events = slices.Concat(in.Events, other.Events)
		in.Notices = slices.Concat(in.Notices, other.Notices)
		if in.Node != nil && other.Node != nil {
			in.Node.Spec.Taints = slices.Concat(in.Node.Spec.Taints, other.Node.Spec.Taints)
			in.Node.Status.Conditions = slices.Concat(in.Node.Status.Conditions, other.Node.Status.Conditions)
		}
	}
	return in
}

func repeatAndShuffle[T any](t *rapid.T, items []T) []T {
	if len(items) == 0 {
		return nil
	}
	repeats := rapid.SliceOfN(rapid.SampledFrom(items), 0, 4).Draw(t, "repeats")
	return rapid.Permutation(slices.Concat(items, repeats)).Draw(t, "order")
}

func TestOrderAndRepetitionDoNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := anyInput(t)
		want := interruption.Classify(in)
		in.Events, in.Notices = repeatAndShuffle(t, in.Events), repeatAndShuffle(t, in.Notices)
		if n := in.Node; n != nil {
			n.Spec.Taints, n.Status.Conditions = repeatAndShuffle(t, n.Spec.Taints), repeatAndShuffle(t, n.Status.Conditions)
		}
		g := NewWithT(t)
		g.Expect(interruption.Classify(in)).To(Equal(want))

		in.Events = slices.DeleteFunc(in.Events, func(e *corev1.Event) bool { return !interruption.Relevant(e) })
		g.Expect(interruption.Classify(in)).To(Equal(want), "without the irrelevant Events")
	})
}

func TestGenericCauseReplacesNoSpecificOne(t *testing.T) {
	for _, tc := range classifyCases() {
		want := interruption.Classify(tc.in)
		if want == nil || want.Advisory || slices.Contains([]interruption.Cause{"Unknown", "InstanceStopped", "InstanceTerminated"}, want.Cause) {
			continue
		}
		for _, second := range []int{-10, 0, 100} {
			nodeEvent("InstanceTerminating", second)(&tc.in)
			notice("", interruption.InstanceStopped, second)(&tc.in)
			NewWithT(t).Expect(interruption.Classify(tc.in)).To(Equal(want), tc.name)
		}
	}
}

func TestHealthyClaimDoesNotAllocate(t *testing.T) {
	g := NewWithT(t)
	inputs, _ := recording(g, "stuck.json")
	in := inputs["web-xlc89"]
	g.Expect(testing.AllocsPerRun(10, func() { interruption.Classify(in) })).To(BeZero())
}

func BenchmarkClassifyHealthy(b *testing.B) {
	inputs, _ := recording(NewWithT(b), "steady.json")
	in := inputs["web-xlc89"]
	in.Events = nil
	b.ReportAllocs()
	for b.Loop() {
		interruption.Classify(in)
	}
}
