package source

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

var (
	podAnnotationPaths = pathsOf[kindPod]["metadata"]["annotations"]
	podSpecPaths       = pathsOf[kindPod]["spec"]
)

func (d *decoder) pod(s *jsonscan.Scanner, t typeMeta) *corev1.Pod {
	if len(d.freePods) == 0 {
		d.freePods = make([]corev1.Pod, max(d.podsAtOnce, 1))
	}
	pod := &d.freePods[0]
	pod.TypeMeta, d.freePods = t.meta(), d.freePods[1:]
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "metadata":
			d.podMetadata(s, &pod.ObjectMeta)
		case "spec":
			d.podSpec(s, &pod.Spec)
		case "status":
			d.podStatus(s, &pod.Status)
		default:
			t.other(s, &m)
		}
	}
	return pod
}

func (d *decoder) podMetadata(s *jsonscan.Scanner, meta *metav1.ObjectMeta) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "labels":
			meta.Labels = d.podLabels.Decode(s, (*jsonscan.Scanner).StringMap)
		case "annotations":
			meta.Annotations = d.someAnnotations(s, podAnnotationPaths)
		case "ownerReferences":
			meta.OwnerReferences = d.podOwners.Decode(s, d.ownerReferences)
		case "finalizers":
			meta.Finalizers = d.finalizers.Decode(s, (*jsonscan.Scanner).Strings)
		case "deletionGracePeriodSeconds":
			meta.DeletionGracePeriodSeconds = optional(s, func(s *jsonscan.Scanner) int64 { return s.Int(64) })
		default:
			identity(s, &m, meta)
		}
	}
}

// podSpec decodes once what the pods of a workload have in common. The rest can differ by pod: a
// DaemonSet's affinity names the node, and a StatefulSet's volumes name the pod.
func (d *decoder) podSpec(s *jsonscan.Scanner, spec *corev1.PodSpec) {
	var (
		nodeName string
		affinity *corev1.Affinity
		volumes  []corev1.Volume
	)
	start, common := s.Start(), d.podSpecs.kept[:0]
	common = append(common, '{')
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "nodeName":
			nodeName = s.Symbol()
		case "affinity":
			affinity = d.affinities.decode(s, podSpecPaths["affinity"])
		case "volumes":
			volumes = d.claimedVolumes(s)
		default:
			common = projectMember(s, &m, podSpecPaths, common)
		}
	}
	common = append(common, '}')
	*spec, d.podSpecs.kept = d.podSpecs.of(s, start, common), common
	spec.NodeName, spec.Affinity, spec.Volumes = nodeName, affinity, volumes
}

// claimedVolumes leaves out those that tie a pod to no place, such as its token.
func (d *decoder) claimedVolumes(s *jsonscan.Scanner) (volumes []corev1.Volume) {
	for e := s.Array(); e.Next(); {
		var name []byte
		var claim *corev1.PersistentVolumeClaimVolumeSource
		var ephemeral *corev1.EphemeralVolumeSource
		for m := s.Object(); m.Next(); {
			switch string(m.Key) {
			case "name":
				name = s.Bytes()
			case "persistentVolumeClaim":
				claim = optional(s, func(s *jsonscan.Scanner) (source corev1.PersistentVolumeClaimVolumeSource) {
					only(s, "claimName", func() { source.ClaimName = s.Symbol() })
					return source
				})
			case "ephemeral":
				ephemeral = d.ephemerals.decode(s, podSpecPaths["volumes"]["ephemeral"])
			default:
				m.Skip()
			}
		}
		if claim != nil || ephemeral != nil {
			volumes = append(volumes, corev1.Volume{Name: string(name), VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim, Ephemeral: ephemeral}})
		}
	}
	return volumes
}

func (d *decoder) podStatus(s *jsonscan.Scanner, st *corev1.PodStatus) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "phase":
			st.Phase = corev1.PodPhase(s.Symbol())
		case "reason":
			st.Reason = s.Symbol()
		case "startTime":
			st.StartTime = optional(s, decodeTime)
		case "conditions":
			for e := s.Array(); e.Next(); {
				if c := decodeCondition(s); c.Type == string(corev1.PodReady) {
					st.Conditions = d.withReady(st.Conditions, corev1.ConditionStatus(c.Status))
				}
			}
		default:
			m.Skip()
		}
	}
}

// withReady gives all the pods that are only Ready one list.
func (d *decoder) withReady(conditions []corev1.PodCondition, status corev1.ConditionStatus) []corev1.PodCondition {
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: status}
	if conditions != nil || status != corev1.ConditionTrue {
		return append(conditions, ready)
	}
	if d.podReady == nil {
		d.podReady = []corev1.PodCondition{ready}
	}
	return d.podReady
}
