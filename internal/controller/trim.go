package controller

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/rollup"
)

// trimmer cuts objects down to what the library reads, and lets them share their strings and maps.
// Conditions of the kinds that we patch are kept whole, because they are written back.
type trimmer struct {
	mutex sync.Mutex
	seen  map[string]string
	// seenEntries is keyed by digest.
	seenEntries map[[sha256.Size]byte]map[string]string
}

// mostShared bounds the trimmer's tables, which start afresh when they are full.
const mostShared = 20_000

func share[S ~string](t *trimmer, texts ...*S) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.seen == nil || len(t.seen) > mostShared {
		t.seen = map[string]string{}
	}
	for _, text := range texts {
		if known, ok := t.seen[string(*text)]; ok {
			*text = S(known)
		} else {
			t.seen[string(*text)] = string(*text)
		}
	}
}

// entries keeps the given keys, or all if none is given.
func (t *trimmer) entries(in map[string]string, keys ...string) map[string]string {
	if len(keys) > 0 {
		maps.DeleteFunc(in, func(key, _ string) bool { return !slices.Contains(keys, key) })
	}
	if len(in) == 0 {
		return nil
	}
	text, _ := json.Marshal(in) // Strings always encode, and in the order of their keys.
	digest := sha256.Sum256(text)
	t.mutex.Lock()
	out := t.seenEntries[digest]
	t.mutex.Unlock()
	if out != nil {
		return out
	}
	out = make(map[string]string, len(in))
	for key, value := range in {
		share(t, &key, &value)
		out[key] = value
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.seenEntries == nil || len(t.seenEntries) > mostShared {
		t.seenEntries = map[[sha256.Size]byte]map[string]string{}
	}
	t.seenEntries[digest] = out
	return out
}

func identity(m *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion, Generation: m.Generation,
		CreationTimestamp: m.CreationTimestamp, DeletionTimestamp: m.DeletionTimestamp,
	}
}

func (t *trimmer) claim(claim *v1.NodeClaim) bool {
	labels, annotations := t.entries(claim.Labels), t.entries(claim.Annotations)
	claim.ObjectMeta = identity(&claim.ObjectMeta)
	claim.Labels, claim.Annotations = labels, annotations
	claim.Spec.Resources, claim.Status.Capacity, claim.Status.Allocatable = v1.ResourceRequirements{}, nil, nil
	// The instance types that it was chosen from are most of a claim, and say nothing once it has one of them.
	claim.Spec.Requirements = slices.Clone(slices.DeleteFunc(claim.Spec.Requirements, func(r v1.NodeSelectorRequirementWithMinValues) bool {
		return r.Key == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn &&
			len(r.Values) > 1 && slices.Contains(r.Values, labels[r.Key])
	}))
	for i := range claim.Spec.Requirements {
		share(t, &claim.Spec.Requirements[i].Key)
	}
	claim.Status.Conditions = slices.Clone(claim.Status.Conditions)
	for i := range claim.Status.Conditions {
		share(t, &claim.Status.Conditions[i].Type, &claim.Status.Conditions[i].Reason)
	}
	return true
}

func (t *trimmer) node(node *corev1.Node) bool {
	kept := corev1.Node{
		ObjectMeta: identity(&node.ObjectMeta),
		Spec:       corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Taints: node.Spec.Taints},
		Status: corev1.NodeStatus{
			Conditions: slices.Clone(node.Status.Conditions),
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: node.Status.NodeInfo.KubeletVersion},
		},
	}
	kept.Labels = t.entries(node.Labels, v1.NodeRegisteredLabelKey, v1.NodeInitializedLabelKey,
		interruption.LabelCause, "cloud.google.com/active-node-maintenance")
	kept.Annotations = t.entries(node.Annotations, v1.DoNotDisruptAnnotationKey, interruption.AnnotationTermination)
	for i := range kept.Status.Conditions {
		share(t, &kept.Status.Conditions[i].Reason, &kept.Status.Conditions[i].Message)
	}
	*node = kept
	return true
}

func (t *trimmer) pod(pod *corev1.Pod) bool {
	kept := corev1.Pod{
		ObjectMeta: identity(&pod.ObjectMeta),
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, Tolerations: pod.Spec.Tolerations},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, StartTime: pod.Status.StartTime},
	}
	kept.Labels = t.entries(pod.Labels)
	kept.Annotations = t.entries(pod.Annotations, v1.DoNotDisruptAnnotationKey, interruption.AnnotationTermination)
	share(t, &kept.Namespace, &kept.Spec.NodeName)
	for i := range kept.Spec.Tolerations {
		share(t, &kept.Spec.Tolerations[i].Key)
	}
	for _, owner := range pod.OwnerReferences {
		share(t, &owner.APIVersion, &owner.Kind)
		kept.OwnerReferences = append(kept.OwnerReferences, metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind})
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			kept.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: c.Status}}
		}
	}
	*pod = kept
	return true
}

func trimBudget(pdb *policyv1.PodDisruptionBudget) bool {
	pdb.ObjectMeta = identity(&pdb.ObjectMeta)
	pdb.Status.Conditions, pdb.Status.DisruptedPods = nil, nil
	return true
}

func trimEvent(event *corev1.Event) bool {
	event.ObjectMeta = identity(&event.ObjectMeta)
	return rollup.RelevantEvent(event)
}

func trimConfigMap(configMap *corev1.ConfigMap) bool {
	configMap.ManagedFields = nil
	return true
}

// trimUnstructured keeps who wrote when, which dates a class's last change after a restart.
func trimUnstructured(object *unstructured.Unstructured) bool {
	writes := object.GetManagedFields()
	for i := range writes {
		writes[i].FieldsV1 = nil
	}
	object.SetManagedFields(writes)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return true
}
