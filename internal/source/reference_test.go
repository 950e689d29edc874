package source_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodedrift/nodedrift/internal/source"
)

const clusters = "../../examples/clusters"

func load(input string) (*source.Objects, error) {
	return source.Load([]string{"-"}, strings.NewReader(input))
}

func mustLoad(t testing.TB, input string) *source.Objects {
	t.Helper()
	objects, err := load(input)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func itemsOf(t testing.TB, list []byte) []json.RawMessage {
	t.Helper()
	var decoded struct{ Items []json.RawMessage }
	if err := json.Unmarshal(list, &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded.Items
}

// expectSame tells nil from empty, which Karpenter's hash does too.
func expectSame(t testing.TB, got, want *source.Objects) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("objects differ (-want +got):\n%s", cmp.Diff(want, got))
	}
}

func identity(m metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: m.Name, Namespace: m.Namespace, UID: m.UID, ResourceVersion: m.ResourceVersion,
		Generation: m.Generation, CreationTimestamp: m.CreationTimestamp, DeletionTimestamp: m.DeletionTimestamp,
	}
}

func cpuOnly(list corev1.ResourceList) corev1.ResourceList {
	if cpu, ok := list[corev1.ResourceCPU]; ok {
		return corev1.ResourceList{corev1.ResourceCPU: cpu}
	}
	return nil
}

var errNoReference = errors.New("no reference decoder for this kind")

// addByReference decodes an object whole with Kubernetes' decoder, then drops
// the fields that Load does not keep.
func addByReference(o *source.Objects, data []byte) error {
	var whole unstructured.Unstructured
	if err := kjson.Unmarshal(data, &whole.Object); err != nil {
		return err
	}
	var err error
	switch t := whole.GetAPIVersion() + " " + whole.GetKind(); {
	case t == "karpenter.sh/v1 NodePool":
		var pool v1.NodePool
		err = kjson.Unmarshal(data, &pool)
		o.NodePools, o.RawNodePools = append(o.NodePools, &pool), append(o.RawNodePools, &whole)
	case strings.HasSuffix(t, "NodeClass"):
		o.NodeClasses = append(o.NodeClasses, &whole)
	case t == "karpenter.sh/v1 NodeClaim":
		var in v1.NodeClaim
		err = kjson.Unmarshal(data, &in)
		o.NodeClaims = append(o.NodeClaims, keptOfClaim(&in))
	case t == "v1 Node":
		var in corev1.Node
		err = kjson.Unmarshal(data, &in)
		o.Nodes = append(o.Nodes, keptOfNode(&in))
	case t == "v1 Pod":
		var in corev1.Pod
		err = kjson.Unmarshal(data, &in)
		o.Pods = append(o.Pods, keptOfPod(&in))
	case t == "policy/v1 PodDisruptionBudget":
		var pdb policyv1.PodDisruptionBudget
		err = kjson.Unmarshal(data, &pdb)
		pdb.ObjectMeta, pdb.Status = identity(pdb.ObjectMeta), policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: pdb.Status.DisruptionsAllowed}
		o.PodDisruptionBudgets = append(o.PodDisruptionBudgets, &pdb)
	case t == "v1 Event":
		var event corev1.Event
		err = kjson.Unmarshal(data, &event)
		if event.ObjectMeta = identity(event.ObjectMeta); o.Events == nil {
			o.Events = []*corev1.Event{}
		}
		if event.Reason == "Evicted" || slices.Contains([]string{"Node", "NodeClaim", "NodePool"}, event.InvolvedObject.Kind) {
			o.Events = append(o.Events, &event)
		}
	default:
		return errNoReference
	}
	return err
}

func keptOfClaim(in *v1.NodeClaim) *v1.NodeClaim {
	out := &v1.NodeClaim{TypeMeta: in.TypeMeta, ObjectMeta: identity(in.ObjectMeta), Spec: in.Spec, Status: in.Status}
	out.Labels, out.Annotations = in.Labels, in.Annotations
	out.Spec.Resources = v1.ResourceRequirements{}
	out.Status.Capacity, out.Status.Allocatable, out.Status.LastPodEventTime = cpuOnly(in.Status.Capacity), nil, metav1.Time{}
	return out
}

func keptOfNode(in *corev1.Node) *corev1.Node {
	out := &corev1.Node{TypeMeta: in.TypeMeta, ObjectMeta: identity(in.ObjectMeta)}
	out.Labels, out.Annotations, out.OwnerReferences = in.Labels, in.Annotations, in.OwnerReferences
	out.Spec = corev1.NodeSpec{ProviderID: in.Spec.ProviderID, Taints: in.Spec.Taints, Unschedulable: in.Spec.Unschedulable}
	out.Status = corev1.NodeStatus{Conditions: in.Status.Conditions, Capacity: cpuOnly(in.Status.Capacity)}
	out.Status.NodeInfo.KubeletVersion = in.Status.NodeInfo.KubeletVersion
	return out
}

func keptOfPod(in *corev1.Pod) *corev1.Pod {
	out := &corev1.Pod{TypeMeta: in.TypeMeta, ObjectMeta: identity(in.ObjectMeta)}
	out.Labels, out.OwnerReferences = in.Labels, in.OwnerReferences
	if value, ok := in.Annotations[v1.DoNotDisruptAnnotationKey]; ok {
		out.Annotations = map[string]string{v1.DoNotDisruptAnnotationKey: value}
	}
	out.Spec = corev1.PodSpec{NodeName: in.Spec.NodeName, Tolerations: in.Spec.Tolerations}
	out.Status = corev1.PodStatus{Phase: in.Status.Phase, StartTime: in.Status.StartTime}
	for _, c := range in.Status.Conditions {
		if c.LastProbeTime = (metav1.Time{}); c.Type == corev1.PodReady {
			out.Status.Conditions = append(out.Status.Conditions, c)
		}
	}
	return out
}

func byReference(t testing.TB, list []byte) *source.Objects {
	t.Helper()
	var want source.Objects
	for _, item := range itemsOf(t, list) {
		if err := addByReference(&want, item); err != nil {
			t.Fatal(err)
		}
	}
	return &want
}

func TestRecordingsAgreeWithKubernetesDecoder(t *testing.T) {
	for _, name := range []string{
		"aws/steady", "aws/new-arm-image", "kwok/steady", "kwok/just-applied", "kwok/stuck", "kwok/replacing", "kwok/half-rolled", "kwok/loop",
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			path := filepath.Join(clusters, name+".json")
			want := byReference(t, readFile(t, path))
			g.Expect(want.NodeClaims).NotTo(BeEmpty())

			got, err := source.Load([]string{path}, nil)
			g.Expect(err).NotTo(HaveOccurred())
			expectSame(t, got, want)

			asYAML, err := yaml.JSONToYAML(readFile(t, path))
			g.Expect(err).NotTo(HaveOccurred())
			expectSame(t, mustLoad(t, string(asYAML)), want)
		})
	}
}

func oneOfEachKind(t testing.TB) []map[string]any {
	var objects []map[string]any
	seen := map[string]bool{}
	for _, item := range itemsOf(t, readFile(t, clusters+"/kwok/half-rolled.json")) {
		var object unstructured.Unstructured
		if err := json.Unmarshal(item, &object); err != nil {
			t.Fatal(err)
		}
		if !seen[object.GetKind()] {
			seen[object.GetKind()], objects = true, append(objects, object.Object)
		}
	}
	return objects
}

// FuzzObject holds the purpose-built decoders to Kubernetes' own.
func FuzzObject(f *testing.F) {
	for _, object := range oneOfEachKind(f) {
		compact, _ := json.Marshal(object)
		f.Add(compact)
	}
	f.Add([]byte(`{"apiVersion":"karpenter.sh/v1","kind":"NodeClaim","metadata":{"name":"\u00e9","labels":{"a":null},"annotations":{}},` +
		`"spec":{"taints":[],"expireAfter":"Never","requirements":[null,{"values":[],"minValues":2},{"minValues":null}]},"status":{"capacity":{"cpu":4},"conditions":[]}}`))
	f.Add([]byte(`{"kind":"Pod","spec":null,"metadata":{"deletionTimestamp":"2026-01-01T00:00:00+01:00","annotations":{"karpenter.sh/do-not-disrupt":"true"}},"apiVersion":"v1"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if strings.HasPrefix(string(data), `{"`) {
			expectAgreement(t, data)
		}
	})
}

// The reference would not finish with such a quantity.
var hugeExponent = regexp.MustCompile(`[":]\s*[-+.\d]*[eE][+-]?\d{4,}\s*[",}]`)

func expectAgreement(t testing.TB, data []byte) {
	t.Helper()
	got, err := load(string(data))
	if json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage)) != nil && err == nil {
		t.Fatal("accepted what encoding/json rejects")
	}
	var want source.Objects
	if hugeExponent.Match(data) || addByReference(&want, data) != nil || bytes.Contains(data, []byte(`"items"`)) {
		return
	}
	if err != nil {
		// Kubernetes' decoder lets these pass.
		NewWithT(t).Expect(err.Error()).To(MatchRegexp(`duplicate key|name is missing|apiVersion|NodeClass|does not belong`))
		return
	}
	expectSame(t, got, &want)
	if len(got.NodePools)+len(got.NodeClaims) > 0 {
		expectSame(t, mustLoad(t, string(data)+string(data)), &want)
	}
}

// replaceEach calls check with each value inside value replaced, one at a time.
func replaceEach(value, with any, check func()) {
	switch value := value.(type) {
	case map[string]any:
		for key, old := range value {
			if key != "managedFields" && key != "containers" && key != "containerStatuses" {
				replaceEach(old, with, check)
			}
			value[key] = with
			check()
			value[key] = old
		}
	case []any:
		for i, old := range value[:min(len(value), 2)] {
			replaceEach(old, with, check)
			value[i] = with
			check()
			value[i] = old
		}
	}
}

func TestEveryFieldOfTheWrongTypeAgreesOrIsRefused(t *testing.T) {
	for _, object := range oneOfEachKind(t) {
		for _, with := range []any{nil, "", 1.5, []any{}, map[string]any{}} {
			replaceEach(object, with, func() {
				data, _ := json.Marshal(object)
				expectAgreement(t, data)
			})
		}
	}
}
