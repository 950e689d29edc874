package rollup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// pdbIndex finds a pod's PDBs through its labels, without trying the others of its namespace.
type pdbIndex struct {
	byLabel map[labelKey][]*pdb
	byName  map[string]*pdb
}

// labelKey is something that a pod must have to match. With anyValue it is only a key, and with
// no key it is only the namespace.
type labelKey struct {
	namespace, key, value string
	anyValue              bool
}

type pdb struct {
	name                     string
	selector                 labels.Selector
	exhausted, evictsUnready bool
}

func newPDBIndex(budgets []*policyv1.PodDisruptionBudget) pdbIndex {
	index := pdbIndex{byLabel: map[labelKey][]*pdb{}, byName: make(map[string]*pdb, len(budgets))}
	// Each requirement of a selector offers one way to file its PDB.
	ways := make(map[*pdb][][]labelKey, len(budgets))
	popularity := map[labelKey]int{}
	for _, b := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err != nil {
			continue // The API server refuses such a selector.
		}
		requirements, selectsAny := selector.Requirements()
		if !selectsAny {
			continue
		}
		policy := b.Spec.UnhealthyPodEvictionPolicy
		p := &pdb{
			name: b.Namespace + "/" + b.Name, selector: selector,
			exhausted: b.Status.DisruptionsAllowed == 0, evictsUnready: policy != nil && *policy == policyv1.AlwaysAllow,
		}
		index.byName[p.name] = p
		for _, r := range requirements {
			if keys := keysFor(b.Namespace, r); len(keys) > 0 {
				ways[p] = append(ways[p], keys)
				for _, key := range keys {
					popularity[key]++
				}
			}
		}
		if len(ways[p]) == 0 {
			ways[p] = [][]labelKey{{{namespace: b.Namespace}}}
		}
	}
	// The rarest way is the best: thousands of PDBs may share a label such as component=server.
	crowd := func(keys []labelKey) (n int) {
		for _, key := range keys {
			n += popularity[key]
		}
		return n
	}
	for p, options := range ways {
		for _, key := range slices.MinFunc(options, func(a, b []labelKey) int { return crowd(a) - crowd(b) }) {
			index.byLabel[key] = append(index.byLabel[key], p)
		}
	}
	return index
}

func keysFor(namespace string, r labels.Requirement) []labelKey {
	var keys []labelKey
	switch r.Operator() {
	case selection.Equals, selection.In:
		for value := range r.Values() {
			keys = append(keys, labelKey{namespace: namespace, key: r.Key(), value: value})
		}
	case selection.Exists:
		keys = append(keys, labelKey{namespace: namespace, key: r.Key(), anyValue: true})
	}
	return keys
}

// matching returns a pod's PDBs in no fixed order.
func (x pdbIndex) matching(pod *corev1.Pod) []*pdb {
	var out []*pdb
	try := func(key labelKey) {
		for _, p := range x.byLabel[key] {
			if p.selector.Matches(labels.Set(pod.Labels)) {
				out = append(out, p)
			}
		}
	}
	try(labelKey{namespace: pod.Namespace})
	for key, value := range pod.Labels {
		try(labelKey{namespace: pod.Namespace, key: key, value: value})
		try(labelKey{namespace: pod.Namespace, key: key, anyValue: true})
	}
	return out
}
