package drift

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

// splitServerDefaults sets apart the seeming removal of a field that we do not know and that nobody set:
// the API server filled it in, and will again.
func (p *predictor) splitServerDefaults(all []snapshot.Change, proposed snapshot.Object) (edits, defaults []snapshot.Change) {
	managers, reapplied := managersOf(p.after.NodeClass), p.isLastApplied(proposed)
	tracked := slices.ContainsFunc(managers, func(m fieldSet) bool { return m.owns("spec") })
	if reapplied {
		// A client-side apply is credited with the defaults too, but its annotation says what it really set.
		managers = slices.DeleteFunc(managers, func(m fieldSet) bool { return m.owns("metadata.annotations." + corev1.LastAppliedConfigAnnotation) })
	} else if !tracked {
		return all, nil
	}
	var paths []string
	for _, c := range all {
		if c.Effect != provider.EffectUnknown || c.To != nil || slices.ContainsFunc(managers, func(m fieldSet) bool { return m.owns(c.Path) }) {
			edits = append(edits, c)
		} else {
			defaults, paths = append(defaults, c), append(paths, c.Path)
		}
	}
	if !tracked && len(paths) > 0 {
		p.warn("DefaultsAssumed", p.after.className, "fields that the last apply left out too were taken for defaults, and nodes may drift if something else set them: "+strings.Join(paths, ", "))
	}
	return edits, defaults
}

func (p *predictor) isLastApplied(proposed snapshot.Object) bool {
	var applied struct {
		Spec map[string]any `json:"spec"`
	}
	if utiljson.Unmarshal([]byte(p.after.NodeClass.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return false
	}
	last := proposed
	last.Spec = applied.Spec
	return len(p.diff(last, proposed)) == 0
}

// fieldSet is what one entry of managedFields owns.
type fieldSet map[string]fieldSet

func managersOf(class *unstructured.Unstructured) []fieldSet {
	var managers []fieldSet
	for _, entry := range class.GetManagedFields() {
		var set fieldSet
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.Raw, &set) == nil {
			managers = append(managers, set)
		}
	}
	return managers
}

// owns takes the path of a change, in which a name may hold dots.
func (s fieldSet) owns(path string) bool {
	for key, below := range s {
		name, isField := strings.CutPrefix(key, "f:")
		rest, leads := strings.CutPrefix(path, name)
		if isField && leads && (rest == "" || rest[0] == '[' || rest[0] == '.' && (len(below) == 0 || below.owns(rest[1:]))) {
			return true
		}
	}
	return false
}
