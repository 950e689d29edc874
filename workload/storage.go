package workload

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// storage follows a pod's claim to where its volume can be attached.
type storage struct {
	claims  map[types.NamespacedName]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	classes map[string]*storagev1.StorageClass
}

func newStorage(in *Input) storage {
	s := storage{
		claims:  make(map[types.NamespacedName]*corev1.PersistentVolumeClaim, len(in.PersistentVolumeClaims)),
		volumes: kube.ByName(in.PersistentVolumes), classes: kube.ByName(in.StorageClasses),
	}
	for _, claim := range in.PersistentVolumeClaims {
		s.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	return s
}

func (s storage) volume(namespace, name string) (v volume, found bool) {
	claim := s.claims[types.NamespacedName{Namespace: namespace, Name: name}]
	switch {
	case claim == nil:
		return v, false
	case claim.Spec.VolumeName != "":
		pv := s.volumes[claim.Spec.VolumeName]
		if pv != nil && pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil {
			v = volume{terms: pv.Spec.NodeAffinity.Required.NodeSelectorTerms, local: pv.Spec.Local != nil || pv.Spec.HostPath != nil}
		}
		return v, pv != nil
	case claim.Spec.StorageClassName == nil || s.classes[*claim.Spec.StorageClassName] == nil:
		return v, false
	}
	for _, topology := range s.classes[*claim.Spec.StorageClassName].AllowedTopologies {
		var t corev1.NodeSelectorTerm
		for _, r := range topology.MatchLabelExpressions {
			t.MatchExpressions = append(t.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOpIn, Values: r.Values})
		}
		v.terms = append(v.terms, t)
	}
	return v, true
}
