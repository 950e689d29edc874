package source

import (
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/snapshot"
)

func (d *decoder) node(s *jsonscan.Scanner, t typeMeta) *corev1.Node {
	node := &corev1.Node{TypeMeta: t.meta()}
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "metadata":
			d.nodeMetadata(s, &node.ObjectMeta)
		case "spec":
			d.nodeSpec(s, &node.Spec)
		case "status":
			d.nodeStatus(s, &node.Status)
		default:
			t.other(s, &m)
		}
	}
	return node
}

func (d *decoder) nodeMetadata(s *jsonscan.Scanner, meta *metav1.ObjectMeta) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "labels":
			meta.Labels = s.StringMap() // never shared: the host name is among them
		case "annotations":
			meta.Annotations = d.nodeAnnotations.Decode(s, (*jsonscan.Scanner).StringMap)
		case "ownerReferences":
			meta.OwnerReferences = decodeList(s, &d.owners, decodeOwner)
		default:
			identity(s, &m, meta)
		}
	}
}

func decodeOwner(s *jsonscan.Scanner) (owner metav1.OwnerReference) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "apiVersion":
			owner.APIVersion = s.Symbol()
		case "kind":
			owner.Kind = s.Symbol()
		case "name":
			owner.Name = s.Text()
		case "uid":
			owner.UID = types.UID(s.Text())
		case "controller":
			owner.Controller = optional(s, (*jsonscan.Scanner).Bool)
		case "blockOwnerDeletion":
			owner.BlockOwnerDeletion = optional(s, (*jsonscan.Scanner).Bool)
		default:
			m.Skip()
		}
	}
	return owner
}

func (d *decoder) nodeSpec(s *jsonscan.Scanner, spec *corev1.NodeSpec) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "providerID":
			spec.ProviderID = s.Text()
		case "taints":
			spec.Taints = d.nodeTaints.Decode(s, jsonscan.Unmarshal)
		case "unschedulable":
			spec.Unschedulable = s.Bool()
		default:
			m.Skip()
		}
	}
}

func (d *decoder) nodeStatus(s *jsonscan.Scanner, st *corev1.NodeStatus) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "conditions":
			st.Conditions = decodeList(s, &d.nodeConditions, decodeNodeCondition)
		case "capacity":
			st.Capacity = d.capacity(s)
		case "nodeInfo":
			only(s, "kubeletVersion", func() { st.NodeInfo.KubeletVersion = s.Symbol() })
		default:
			m.Skip()
		}
	}
}

func decodeNodeCondition(s *jsonscan.Scanner) (c corev1.NodeCondition) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "type":
			c.Type = corev1.NodeConditionType(s.Symbol())
		case "status":
			c.Status = corev1.ConditionStatus(s.Symbol())
		case "reason":
			c.Reason = s.Symbol()
		case "message":
			c.Message = s.Symbol()
		case "lastHeartbeatTime":
			c.LastHeartbeatTime = decodeTime(s)
		case "lastTransitionTime":
			c.LastTransitionTime = decodeTime(s)
		default:
			m.Skip()
		}
	}
	return c
}

func (d *decoder) pod(s *jsonscan.Scanner, t typeMeta) *corev1.Pod {
	pod := &corev1.Pod{TypeMeta: t.meta()}
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "metadata":
			d.podMetadata(s, &pod.ObjectMeta)
		case "spec":
			d.podSpec(s, &pod.Spec)
		case "status":
			decodePodStatus(s, &pod.Status)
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
			only(s, v1.DoNotDisruptAnnotationKey, func() {
				meta.Annotations = map[string]string{v1.DoNotDisruptAnnotationKey: s.Symbol()}
			})
		case "ownerReferences":
			meta.OwnerReferences = d.podOwners.Decode(s, func(s *jsonscan.Scanner) []metav1.OwnerReference {
				return decodeList(s, &d.owners, decodeOwner)
			})
		default:
			identity(s, &m, meta)
		}
	}
}

func (d *decoder) podSpec(s *jsonscan.Scanner, spec *corev1.PodSpec) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "nodeName":
			spec.NodeName = s.Symbol()
		case "tolerations":
			spec.Tolerations = d.tolerations.Decode(s, jsonscan.Unmarshal)
		default:
			m.Skip()
		}
	}
}

func decodePodStatus(s *jsonscan.Scanner, st *corev1.PodStatus) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "phase":
			st.Phase = corev1.PodPhase(s.Symbol())
		case "startTime":
			st.StartTime = optional(s, decodeTime)
		case "conditions":
			for e := s.Array(); e.Next(); {
				if c := decodeCondition(s); c.Type == string(corev1.PodReady) {
					st.Conditions = append(st.Conditions, corev1.PodCondition{
						Type: corev1.PodReady, Status: corev1.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message,
						ObservedGeneration: c.ObservedGeneration, LastTransitionTime: c.LastTransitionTime,
					})
				}
			}
		default:
			m.Skip()
		}
	}
}

// decodeEvent looks before it decodes, since most events are about other things.
func decodeEvent(s *jsonscan.Scanner, t typeMeta) metav1.Object {
	start, core := s.Start(), t.groupKind().Group == ""
	subjectKey := "regarding"
	if core {
		subjectKey = "involvedObject"
	}
	var meta metav1.ObjectMeta
	var subject, reason string
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "metadata":
			meta = decodeIdentity(s)
		case "reason":
			reason = s.Symbol()
		case subjectKey:
			only(s, "kind", func() { subject = s.Symbol() })
		default:
			t.other(s, &m)
		}
	}
	if subject != kindNode && subject != kindNodeClaim && subject != kindNodePool && reason != "Evicted" {
		return nil
	}
	s.Seek(start)
	var event *corev1.Event
	if core {
		event = new(jsonscan.Unmarshal[corev1.Event](s))
	} else {
		event = interruption.CoreEvent(new(jsonscan.Unmarshal[eventsv1.Event](s)))
	}
	event.TypeMeta, event.ObjectMeta = typeMeta{"v1", kindEvent}.meta(), meta
	return event
}

func decodeConfigMap(s *jsonscan.Scanner, t typeMeta) metav1.Object {
	start, labelled := s.Start(), false
	for m := s.Object(); m.Next(); {
		if string(m.Key) != "metadata" {
			t.other(s, &m)
			continue
		}
		only(s, "labels", func() {
			only(s, snapshot.ConfigMapLabel, func() { labelled = true; s.Skip() })
		})
	}
	if !labelled {
		return nil
	}
	s.Seek(start)
	configMap := jsonscan.Unmarshal[corev1.ConfigMap](s)
	configMap.TypeMeta, configMap.ManagedFields = t.meta(), nil
	return &configMap
}
