package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// missKind is in the order of the checks, so that a greater one is nearer to a fit.
type missKind int

const (
	unusable missKind = iota
	tainted
	unlabelled
	noInstance
	tooSmall
	overLimit
)

// miss is the one constraint that keeps a pool from launching a node for a pod.
type miss struct {
	kind  missKind
	offer *offer

	taint *corev1.Taint
	// need is what is asked of a label, and have what the pool can give, or nil if it lacks the label.
	need, have *scheduling.Requirement
	// narrowing takes the place of have where only several requirements together leave no instance.
	narrowing term
	// clause is the position of the clause that fails, and terms the number of its alternatives.
	clause, terms int
	resource      corev1.ResourceName
	amount        resource.Quantity
}

func (m *miss) closerThan(other *miss) bool {
	return cmp.Or(cmp.Compare(m.kind, other.kind), cmp.Compare(m.clause, other.clause)) > 0
}

// explain words a miss. isNew says that a change causes it.
func (m *miss) explain(isNew bool) (message, remedy string) {
	pool := m.offer.name
	has, allow := "has", "allow"
	if isNew {
		has, allow = "will have", "keep"
	}
	switch m.kind {
	case unusable:
		return pool + " " + m.offer.Unusable, "make " + pool + " able to launch nodes, or add a pool that fits"
	case tainted:
		taint := m.taint.ToString()
		return fmt.Sprintf("it does not tolerate the taint %s, which %s %s", taint, pool, has),
			fmt.Sprintf("add a toleration for %s to its pods, or take the taint off %s", taint, pool)
	case noInstance:
		remedy = fmt.Sprintf("%s instance types with %s in %s", allow, describe(m.need), pool)
		if m.have == nil {
			remedy = "loosen one of these, in its pods or in " + pool
		}
		return fmt.Sprintf("it needs a node of %s with %s, and there is no such instance", pool, m.describeInstance(m.need, m.have)), remedy
	case tooSmall:
		return fmt.Sprintf("it requests %s=%s, which no node of %s can give: it %s %s", m.resource, m.amount.String(), pool, has, m.describeInstance(m.have)),
			fmt.Sprintf("%s instance types in %s that can hold it, or lower its request", allow, pool)
	case overLimit:
		limit := m.offer.NodePool.Spec.Limits[m.resource]
		return fmt.Sprintf("limits.%s of %s is %s, which leaves no room for a node that it fits", m.resource, pool, limit.String()),
			fmt.Sprintf("raise spec.limits.%s of %s", m.resource, pool)
	}

	who, otherwise := "it", ", or change its nodeSelector or affinity"
	if m.clause > 0 {
		who, otherwise = "its volume", ": a volume does not move"
	}
	if m.need.Key == corev1.LabelHostname || m.need.Key == metav1.ObjectNameField {
		remedy = "remove the node's name from its nodeSelector or affinity"
		if m.clause > 0 {
			remedy = "move its data, and delete its PersistentVolumeClaim so that a new one is made"
		}
		return fmt.Sprintf("%s is tied to the node %s", who, kube.SomeOf(slices.Sorted(slices.Values(m.need.Values())))), remedy
	}
	need, ofPool := describe(m.need), m.offer.ownObstacle(m.need)
	message = who + " needs " + need
	switch {
	case m.have == nil && isNew:
		message += ", which " + pool + " will no longer have"
	case m.have == nil:
		message += ", which " + pool + " does not have"
	case ofPool != nil:
		message += fmt.Sprintf(", and %s %s %s", pool, has, describe(ofPool))
	case !m.offer.requirements.Get(m.need.Key).HasIntersection(m.need):
		pool = kube.ClassName(kube.ClassOf(m.offer.NodePool))
		message += fmt.Sprintf(", and with %s, %s %s %s", pool, m.offer.name, has, describe(m.offer.requirements.Get(m.need.Key)))
	default:
		message += fmt.Sprintf(", and its other constraints leave it %s on %s", describe(m.have), pool)
	}
	if m.terms > 1 {
		message += " (no other term of its affinity fits either)"
	}
	if ofPool != nil && ofPool.Key != m.need.Key {
		need = "that zone's " + ofPool.Key
	}
	return message, fmt.Sprintf("%s %s in %s%s", allow, need, pool, otherwise)
}

func (m *miss) describeInstance(requirements ...*scheduling.Requirement) string {
	if m.have == nil {
		requirements = m.narrowing
	}
	var parts []string
	for _, r := range requirements {
		parts = append(parts, describe(r))
	}
	return strings.Join(parts, " and ")
}

// describe writes a requirement as kubectl's selectors do.
func describe(r *scheduling.Requirement) string {
	var parts []string
	for _, part := range scheduling.NewRequirements(r).NodeSelectorRequirements() {
		values := kube.SomeOf(part.Values)
		switch {
		case part.Operator == corev1.NodeSelectorOpExists:
			parts = append(parts, "the label "+r.Key)
		case part.Operator == corev1.NodeSelectorOpDoesNotExist:
			parts = append(parts, "no "+r.Key)
		case len(part.Values) == 1:
			sign := map[corev1.NodeSelectorOperator]string{
				corev1.NodeSelectorOpIn: "=", corev1.NodeSelectorOpNotIn: "!=", v1.NodeSelectorOpGte: ">=", v1.NodeSelectorOpLte: "<=",
			}[part.Operator]
			parts = append(parts, r.Key+sign+values)
		default:
			parts = append(parts, fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(string(part.Operator)), values))
		}
	}
	return strings.Join(parts, " and ")
}
