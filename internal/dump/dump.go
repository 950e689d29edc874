// Package dump prepares a cluster's objects for saving and sharing: everything that the library
// reads stays, and what may hold credentials goes.
package dump

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/source"
	"github.com/nodedrift/nodedrift/snapshot"
)

// unreadable stands in for a snapshot that cannot be decoded, and so cannot be redacted.
const unreadable = "unreadable"

// List is a Kubernetes List with a header that says which kinds were read.
type List struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Header     source.DumpHeader `json:"nodedrift"`
	Items      []map[string]any  `json:"items"`
}

// New scrubs the objects, in place, and lists them. With sensitive, classes and snapshots keep the
// text of userData and its kin.
func New(raw *source.Raw, sensitive bool) List {
	list := List{APIVersion: "v1", Kind: "List", Header: source.DumpHeader{Format: source.DumpFormat, Kinds: raw.Kinds}}
	for _, o := range raw.Objects {
		unstructured.RemoveNestedField(o.Object, "metadata", "managedFields")
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
		switch o.GetKind() {
		case "NodePool", "PodDisruptionBudget", "Event":
		case "Pod":
			keepAnnotations(o, func(key string) bool { return key == v1.DoNotDisruptAnnotationKey })
			keepMembers(o, "spec", "nodeName", "tolerations")
			keepMembers(o, "status", "phase", "startTime", "conditions")
		case "Node":
			// Karpenter copies a claim's annotations to its Node.
			unstructured.RemoveNestedField(o.Object, "metadata", "annotations", snapshot.DataAnnotation)
			unstructured.RemoveNestedField(o.Object, "status", "images")
		case "NodeClaim":
			if !sensitive {
				redactAnnotation(o)
			}
		case "ConfigMap":
			if !sensitive {
				redactConfigMap(o)
			}
		default:
			// Other tools keep a copy of the applied spec in an annotation too.
			keepAnnotations(o, func(key string) bool { return strings.HasSuffix(strings.TrimSuffix(key, "-version"), "-hash") })
			if !sensitive {
				o = snapshot.Redact(o, nil)
			}
		}
		list.Items = append(list.Items, o.Object)
	}
	return list
}

func keepAnnotations(o *unstructured.Unstructured, keep func(key string) bool) {
	annotations := o.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !keep(key) })
	if len(annotations) == 0 {
		annotations = nil
	}
	o.SetAnnotations(annotations)
}

func keepMembers(o *unstructured.Unstructured, field string, names ...string) {
	members, _ := o.Object[field].(map[string]any)
	maps.DeleteFunc(members, func(name string, _ any) bool { return !slices.Contains(names, name) })
}

func redactAnnotation(claim *unstructured.Unstructured) {
	annotations := claim.GetAnnotations()
	if annotations[snapshot.DataAnnotation] == "" {
		return
	}
	s, record, err := snapshot.FromAnnotations(annotations)
	annotations[snapshot.DataAnnotation] = unreadable
	if err == nil {
		redacted, _ := s.Redacted().ToAnnotations(record.Taken) // It fitted with its secrets.
		maps.Copy(annotations, redacted)
	}
	claim.SetAnnotations(annotations)
}

func redactConfigMap(o *unstructured.Unstructured) {
	var stored corev1.ConfigMap
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &stored)
	delete(o.Object, "data")
	delete(o.Object, "binaryData")
	if err != nil {
		return
	}
	if s, err := snapshot.FromConfigMap(&stored); err == nil {
		if redacted, _, err := s.Redacted().ToConfigMap(stored.Namespace, snapshot.Taken{}); err == nil {
			_ = unstructured.SetNestedStringMap(o.Object, redacted.Data, "data") // Its parent is the object.
		}
	}
}
