package source

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

func (d *decoder) nodeClaim(s *jsonscan.Scanner, t typeMeta) *v1.NodeClaim {
	claim := &v1.NodeClaim{TypeMeta: t.meta()}
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "metadata":
			d.claimMetadata(s, &claim.ObjectMeta)
		case "spec":
			d.claimSpec(s, &claim.Spec, claim.Labels[corev1.LabelInstanceTypeStable])
		case "status":
			d.claimStatus(s, &claim.Status)
		default:
			t.other(s, &m)
		}
	}
	claim.Spec.Requirements = slices.DeleteFunc(claim.Spec.Requirements, func(r v1.NodeSelectorRequirementWithMinValues) bool {
		return kube.IsSpentChoice(r, claim.Labels)
	})
	if len(claim.Spec.Requirements) == 0 {
		claim.Spec.Requirements = nil
	}
	return claim
}

func (d *decoder) claimMetadata(s *jsonscan.Scanner, meta *metav1.ObjectMeta) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "labels":
			meta.Labels = d.claimLabels.Decode(s, (*jsonscan.Scanner).StringMap)
		case "annotations":
			meta.Annotations = d.claimAnnotations.Decode(s, (*jsonscan.Scanner).StringMap)
		case "ownerReferences":
			meta.OwnerReferences = d.claimOwners.Decode(s, d.ownerReferences)
		case "finalizers":
			meta.Finalizers = d.finalizers.Decode(s, (*jsonscan.Scanner).Strings)
		default:
			identity(s, &m, meta)
		}
	}
}

func (d *decoder) claimSpec(s *jsonscan.Scanner, spec *v1.NodeClaimSpec, instanceType string) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "requirements":
			d.requirements = d.requirements[:0]
			for e := s.Array(); e.Next(); {
				// Karpenter writes these in random order, so each is remembered alone.
				if !skipSpentChoice(s, instanceType) {
					d.requirements = append(d.requirements, d.requirement.Decode(s, decodeRequirement))
				}
			}
			spec.Requirements = slices.Clone(d.requirements)
		case "taints":
			spec.Taints = d.claimTaints.Decode(s, jsonscan.Unmarshal)
		case "startupTaints":
			spec.StartupTaints = d.startupTaints.Decode(s, jsonscan.Unmarshal)
		case "nodeClassRef":
			spec.NodeClassRef = d.classRef.Decode(s, jsonscan.Unmarshal)
		case "terminationGracePeriod":
			spec.TerminationGracePeriod = d.gracePeriod.Decode(s, jsonscan.Unmarshal)
		case "expireAfter":
			spec.ExpireAfter = d.expireAfter.Decode(s, jsonscan.Unmarshal)
		default:
			m.Skip()
		}
	}
}

// skipSpentChoice consumes what [kube.IsSpentChoice] would drop, where that shows without decoding the
// values: when the requirement is written as the API server writes it.
func skipSpentChoice(s *jsonscan.Scanner, instanceType string) (spent bool) {
	start := s.Start()
	if instanceType == "" || s.Peek() != '{' {
		return false
	}
	m := s.Object()
	next := func(key string) bool { return m.Next() && string(m.Key) == key }
	if next("key") && string(s.Bytes()) == corev1.LabelInstanceTypeStable && next("operator") && string(s.Bytes()) == "In" && next("values") && s.Peek() == '[' {
		at := s.Start()
		s.Skip()
		values := s.Since(at)
		spent = !bytes.ContainsRune(values, '\\') && bytes.Count(values, []byte(`"`)) > 2 &&
			!strings.Contains(instanceType, ",") && bytes.Contains(values, []byte(`"`+instanceType+`"`)) && !m.Next()
	}
	if m.Close(); !spent {
		s.Seek(start)
	}
	return spent
}

func decodeRequirement(s *jsonscan.Scanner) (r v1.NodeSelectorRequirementWithMinValues) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "key":
			r.Key = s.Symbol()
		case "operator":
			r.Operator = corev1.NodeSelectorOperator(s.Symbol())
		case "values":
			r.Values = s.Strings()
		case "minValues":
			r.MinValues = optional(s, func(s *jsonscan.Scanner) int { return int(s.Int(strconv.IntSize)) })
		default:
			m.Skip()
		}
	}
	return r
}

func (d *decoder) claimStatus(s *jsonscan.Scanner, st *v1.NodeClaimStatus) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "nodeName":
			st.NodeName = s.Text()
		case "providerID":
			st.ProviderID = s.Text()
		case "imageID":
			st.ImageID = s.Symbol()
		case "capacity":
			st.Capacity = d.resources.decode(s, nil)
		case "allocatable":
			st.Allocatable = d.resources.decode(s, nil)
		case "lastPodEventTime":
			st.LastPodEventTime = decodeTime(s)
		case "conditions":
			st.Conditions = d.claimConditions.Decode(s, func(s *jsonscan.Scanner) []status.Condition {
				return decodeList(s, &d.conditions, decodeCondition)
			})
		default:
			m.Skip()
		}
	}
}

func decodeCondition(s *jsonscan.Scanner) (c status.Condition) {
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "type":
			c.Type = s.Symbol()
		case "status":
			c.Status = metav1.ConditionStatus(s.Symbol())
		case "reason":
			c.Reason = s.Symbol()
		case "message":
			c.Message = s.Symbol()
		case "observedGeneration":
			c.ObservedGeneration = s.Int(64)
		case "lastTransitionTime":
			c.LastTransitionTime = decodeTime(s)
		default:
			m.Skip()
		}
	}
	return c
}
