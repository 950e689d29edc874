package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// CouldBeNodeClass reports whether a provider could have defined a kind: a custom resource's group has
// a dot, and k8s.io is reserved.
func CouldBeNodeClass(gk schema.GroupKind) bool {
	return strings.Contains(gk.Group, ".") && !strings.HasSuffix(gk.Group, ".k8s.io") && gk.Group != "karpenter.sh" && gk.Kind != "NodePool"
}

// IsSpentChoice finds the instance types that a claim with these labels was chosen from. They are most
// of a claim, and say nothing once it has one of them.
func IsSpentChoice(r v1.NodeSelectorRequirementWithMinValues, labels map[string]string) bool {
	return r.Key == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 1 && slices.Contains(r.Values, labels[r.Key])
}
