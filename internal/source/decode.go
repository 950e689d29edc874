package source

import (
	"fmt"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// decoder picks the fields that the library reads out of each kind. Its fields
// are the parts that neighbouring objects often have in common.
type decoder struct {
	claimLabels, claimAnnotations jsonscan.Recent[map[string]string]
	claimTaints, startupTaints    jsonscan.Recent[[]corev1.Taint]
	requirement                   jsonscan.Recent[v1.NodeSelectorRequirementWithMinValues]
	classRef                      jsonscan.Recent[*v1.NodeClassReference]
	gracePeriod                   jsonscan.Recent[*metav1.Duration]
	expireAfter                   jsonscan.Recent[v1.NillableDuration]
	claimConditions               jsonscan.Recent[[]status.Condition]
	claimOwners                   jsonscan.Recent[[]metav1.OwnerReference]

	nodeTaints  jsonscan.Recent[[]corev1.Taint]
	finalizers  jsonscan.Recent[[]string]
	resources   shared[corev1.ResourceList]
	annotations shared[map[string]string]

	podReady   []corev1.PodCondition
	podLabels  jsonscan.Recent[map[string]string]
	podOwners  jsonscan.Recent[[]metav1.OwnerReference]
	podSpecs   shared[corev1.PodSpec]
	affinities shared[*corev1.Affinity]
	ephemerals shared[*corev1.EphemeralVolumeSource]

	// Pods that are allocated together are not each rounded up to a size class, but are only freed together.
	podsAtOnce int
	freePods   []corev1.Pod

	// Lists are gathered here, then copied to a slice of the right size.
	requirements   []v1.NodeSelectorRequirementWithMinValues
	conditions     []status.Condition
	nodeConditions []corev1.NodeCondition
	owners         []metav1.OwnerReference
	kept           []byte
}

func newDecoder() *decoder {
	d := &decoder{}
	d.resources.check, d.podSpecs.check = checkQuantities, checkPodQuantities
	return d
}

// decode consumes an object. It returns nil for one that is of no interest, and
// only the metadata of a NodeClass.
func (d *decoder) decode(s *jsonscan.Scanner, t typeMeta) metav1.Object {
	if !isKnown(t.groupKind()) {
		return decodeMetadataOnly(s, t)
	}
	switch t.kind {
	case kindNodeClaim:
		return d.nodeClaim(s, t)
	case kindNode:
		return d.node(s, t)
	case kindPod:
		return d.pod(s, t)
	case kindPDB:
		return decodePDB(s, t)
	case kindEvent:
		return decodeEvent(s, t)
	case kindConfigMap:
		return decodeConfigMap(s, t)
	case "PersistentVolumeClaim":
		return decodePaths[corev1.PersistentVolumeClaim](d, s, t)
	case "PersistentVolume":
		return decodePaths[corev1.PersistentVolume](d, s, t)
	case "StorageClass":
		return decodePaths[storagev1.StorageClass](d, s, t)
	case "VolumeAttachment":
		return decodePaths[storagev1.VolumeAttachment](d, s, t)
	default:
		return decodeNodePool(s, t)
	}
}

// decodePaths is for kinds that are too few to be worth decoding by hand.
func decodePaths[T any](d *decoder, s *jsonscan.Scanner, t typeMeta) *T {
	start := s.Start()
	d.kept = fmt.Appendf(d.kept[:0], `{"apiVersion":%q,"kind":%q`, t.apiVersion, t.kind)
	for m := s.Object(); m.Next(); {
		if key := string(m.Key); key == "apiVersion" || key == "kind" {
			t.other(s, &m)
		} else {
			d.kept = projectMember(s, &m, pathsOf[t.kind], d.kept)
		}
	}
	return new(unmarshal[T](s, start, append(d.kept, '}')))
}

// someAnnotations returns nil if the paths keep none.
func (d *decoder) someAnnotations(s *jsonscan.Scanner, paths kube.Paths) map[string]string {
	if kept := d.annotations.decode(s, paths); len(kept) > 0 {
		return kept
	}
	return nil
}

func decodeNodePool(s *jsonscan.Scanner, t typeMeta) *v1.NodePool {
	start := s.Start()
	quantities := func() { checkQuantities(s) }
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "spec":
			only(s, "limits", quantities)
		case "status":
			only(s, "resources", quantities)
		default:
			t.other(s, &m)
		}
	}
	s.Seek(start)
	pool := jsonscan.Unmarshal[v1.NodePool](s)
	pool.TypeMeta = t.meta()
	return &pool
}

func (t typeMeta) meta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: t.apiVersion, Kind: t.kind}
}

// other consumes a top-level member that the kind's decoder does not read. The
// type may have been taken from a list, so the object's own must agree.
func (t typeMeta) other(s *jsonscan.Scanner, m *jsonscan.Members) {
	want := t.kind
	switch string(m.Key) {
	case "apiVersion":
		want = t.apiVersion
	case "kind":
	default:
		m.Skip()
		return
	}
	start := s.Start()
	if got := s.Bytes(); len(got) > 0 && string(got) != want {
		s.Fail(start, fmt.Errorf("%s does not belong in a list of %s", printable(string(got)), printable(want)))
	}
}

func skipObject(s *jsonscan.Scanner, t typeMeta) {
	for m := s.Object(); m.Next(); {
		t.other(s, &m)
	}
}

// identity consumes a member of metadata, keeping those that every kind keeps.
func identity(s *jsonscan.Scanner, m *jsonscan.Members, meta *metav1.ObjectMeta) {
	switch string(m.Key) {
	case "name":
		meta.Name = s.Text()
	case "namespace":
		meta.Namespace = s.Symbol()
	case "uid":
		meta.UID = types.UID(s.Text())
	case "resourceVersion":
		meta.ResourceVersion = s.Text()
	case "generation":
		meta.Generation = s.Int(64)
	case "creationTimestamp":
		meta.CreationTimestamp = decodeTime(s)
	case "deletionTimestamp":
		meta.DeletionTimestamp = optional(s, decodeTime)
	default:
		m.Skip()
	}
}

func decodeIdentity(s *jsonscan.Scanner) (meta metav1.ObjectMeta) {
	for m := s.Object(); m.Next(); {
		identity(s, &m, &meta)
	}
	return meta
}

func decodeMetadataOnly(s *jsonscan.Scanner, t typeMeta) *metav1.ObjectMeta {
	var meta metav1.ObjectMeta
	for m := s.Object(); m.Next(); {
		if string(m.Key) != "metadata" {
			t.other(s, &m)
			continue
		}
		for f := s.Object(); f.Next(); {
			switch string(f.Key) {
			// Unstructured objects hide all of these when one is not a string.
			case "labels":
				meta.Labels = s.StringMap()
			case "annotations":
				meta.Annotations = s.StringMap()
			default:
				identity(s, &f, &meta)
			}
		}
	}
	return &meta
}

func decodePDB(s *jsonscan.Scanner, t typeMeta) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{TypeMeta: t.meta()}
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "metadata":
			pdb.ObjectMeta = decodeIdentity(s)
		case "spec":
			pdb.Spec = jsonscan.Unmarshal[policyv1.PodDisruptionBudgetSpec](s)
		case "status":
			pdb.Status = jsonscan.Unmarshal[policyv1.PodDisruptionBudgetStatus](s)
			pdb.Status.DisruptedPods = nil
		default:
			t.other(s, &m)
		}
	}
	return pdb
}

// only consumes an object, calling decode for the value of one key.
func only(s *jsonscan.Scanner, key string, decode func()) {
	for m := s.Object(); m.Next(); {
		if string(m.Key) == key {
			decode()
		} else {
			m.Skip()
		}
	}
}

func decodeTime(s *jsonscan.Scanner) metav1.Time {
	if s.Peek() == 'n' {
		s.Skip()
		return metav1.Time{}
	}
	start := s.Offset()
	text := s.Bytes()
	t, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		s.Fail(start, fmt.Errorf("%.40q is not a time such as 2006-01-02T15:04:05Z", text))
	}
	return metav1.Time{Time: t.Local()}
}

func optional[T any](s *jsonscan.Scanner, decode func(*jsonscan.Scanner) T) *T {
	if s.Peek() == 'n' {
		s.Skip()
		return nil
	}
	return new(decode(s))
}

// decodeList consumes an array, gathering its elements in scratch.
func decodeList[T any](s *jsonscan.Scanner, scratch *[]T, element func(*jsonscan.Scanner) T) []T {
	null, list := s.Peek() == 'n', (*scratch)[:0]
	for e := s.Array(); e.Next(); {
		list = append(list, element(s))
	}
	if *scratch = list; null {
		return nil
	}
	return slices.Clip(append([]T{}, list...))
}
