package source

import (
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodedrift/nodedrift/history"
	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/rollup"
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
			meta.Annotations = d.someAnnotations(s, pathsOf[kindNode]["metadata"]["annotations"])
		case "ownerReferences":
			meta.OwnerReferences = d.ownerReferences(s)
		case "finalizers":
			meta.Finalizers = d.finalizers.Decode(s, (*jsonscan.Scanner).Strings)
		default:
			identity(s, &m, meta)
		}
	}
}

func (d *decoder) ownerReferences(s *jsonscan.Scanner) []metav1.OwnerReference {
	return decodeList(s, &d.owners, decodeOwner)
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
			st.Capacity = d.resources.decode(s, nil)
		case "allocatable":
			st.Allocatable = d.resources.decode(s, nil)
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

// decodeEvent looks before it decodes, since most events are about other things.
func decodeEvent(s *jsonscan.Scanner, t typeMeta) metav1.Object {
	start, core := s.Start(), t.groupKind().Group == ""
	subjectKey := "regarding"
	if core {
		subjectKey = "involvedObject"
	}
	var subject, reason string
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "reason":
			reason = s.Symbol()
		case subjectKey:
			only(s, "kind", func() { subject = s.Symbol() })
		default:
			t.other(s, &m)
		}
	}
	if subject != kindNode && subject != kindNodeClaim && subject != kindNodePool && reason != "Evicted" &&
		!rollup.Trim(&corev1.Event{InvolvedObject: corev1.ObjectReference{Kind: subject}, Reason: reason}) {
		return nil
	}
	s.Seek(start)
	var event *corev1.Event
	if core {
		event = new(jsonscan.Unmarshal[corev1.Event](s))
	} else {
		event = interruption.CoreEvent(new(jsonscan.Unmarshal[eventsv1.Event](s)))
	}
	event.TypeMeta = typeMeta{"v1", kindEvent}.meta()
	rollup.Trim(event)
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
			for label := s.Object(); label.Next(); label.Skip() {
				labelled = labelled || string(label.Key) == snapshot.ConfigMapLabel || string(label.Key) == history.ConfigMapLabel
			}
		})
	}
	if !labelled {
		return nil
	}
	s.Seek(start)
	configMap := jsonscan.Unmarshal[corev1.ConfigMap](s)
	configMap.TypeMeta = t.meta()
	rollup.Trim(&configMap)
	return &configMap
}
