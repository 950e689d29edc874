package rollup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/workload"
)

// podStarts is how long an evicted pod's successor may take to be Ready in a healthy rollout.
const podStarts = 5 * time.Minute

// podBlockers lists what protects the pods of a claim's node, each object once.
func (r *rollout) podBlockers(m *claimState) []Blocker {
	var out []Blocker
	for pod := range r.pods().On(m.podsNode()) {
		out = append(out, r.protections(pod)...)
	}
	return distinct(out)
}

// podsNode is the node name of the claim's pods, or "" if that name is now another instance's.
func (m *claimState) podsNode() string {
	if m.nodeWithSameName != nil {
		return ""
	}
	return m.claim.Status.NodeName
}

// distinct keeps, of the blockers about one object, the one that lasts longest.
func distinct(blockers []Blocker) []Blocker {
	slices.SortFunc(blockers, func(a, b Blocker) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Object, b.Object), b.Until.Compare(a.Until), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(blockers, func(a, b Blocker) bool { return a.Kind == b.Kind && a.Object == b.Object })
}

// protections does not stop at a pod's annotation, as Karpenter does: the pod's PDB would be next.
func (r *rollout) protections(pod *corev1.Pod) []Blocker {
	var out []Blocker
	if active, until := workload.DoNotDisrupt(pod, r.Now); active {
		b := podBlocker(pod.Namespace + "/" + pod.Name)
		if b.Until = until; !until.IsZero() {
			b.Message += " until " + until.Format(time.RFC3339)
		}
		out = append(out, b)
	}
	refusing := r.pdbs().Refusing(pod)
	if len(refusing) == 1 {
		return append(out, r.pdbBlocker(refusing[0].Name))
	}
	var names []string
	for _, pdb := range refusing {
		names = append(names, pdb.Name)
	}
	return append(out, r.overlapBlockers(names)...)
}

func podBlocker(pod string) Blocker {
	return Blocker{
		Kind: BlockerPodDoNotDisrupt, Object: pod,
		Message: "the pod is annotated " + v1.DoNotDisruptAnnotationKey,
		Remedy:  "remove the annotation, or let the pod finish",
	}
}

// pdbBlocker takes a name, since an Event may name a PDB that was not read.
func (r *rollout) pdbBlocker(name string) Blocker {
	b := Blocker{
		Kind: BlockerPDB, Object: name, Message: "it allows no disruption",
		Remedy: "relax the PodDisruptionBudget, or bring more of its pods to health",
	}
	pdb := r.pdbs().Named(name)
	if pdb == nil || pdb.Status == nil {
		return b
	}
	s := *pdb.Status
	b.PDB = &s
	switch missing := s.Required + 1 - s.Healthy; {
	case s.Permanent && (s.Expected == 0 || s.Required < s.Expected):
		b.Message = "it can never allow a disruption: Kubernetes cannot count its pods"
		b.Remedy = "use minAvailable with a whole number, or select only pods whose controller has a scale"
	case s.Permanent:
		b.Message = fmt.Sprintf("it can never allow a disruption: it requires %d of %s", s.Required, kube.Plural(s.Expected, "pod"))
		b.Remedy = "add replicas, or relax the PodDisruptionBudget, for example to maxUnavailable: 1"
		if s.Healthy < s.Expected {
			b.Message += fmt.Sprintf(", and has %d Ready", s.Healthy)
			b.Remedy += "; unhealthyPodEvictionPolicy: AlwaysAllow lets the others go"
		}
	case missing > 0:
		b.Message = fmt.Sprintf("it is waiting for %s to be Ready: %d of %d are, and it requires %d", kube.Plural(missing, "more pod"), s.Healthy, s.Expected, s.Required)
		b.Remedy = "find out why its pods are not Ready, or set unhealthyPodEvictionPolicy: AlwaysAllow if those on the node are the ones"
	}
	// Each eviction uses a PDB up until the next pod is Ready.
	b.Passing = !s.Permanent && r.Now.Sub(pdb.Since) <= podStarts && r.nodesAreMoving()
	return b
}

func (r *rollout) overlapBlockers(names []string) []Blocker {
	var out []Blocker
	for _, name := range names {
		b := Blocker{
			Kind: BlockerPDB, Object: name,
			Message: fmt.Sprintf("a pod under more than one PodDisruptionBudget cannot be evicted (%s)", kube.SomeOf(names)),
			Remedy:  "change their selectors so that each pod has one",
		}
		if pdb := r.pdbs().Named(name); pdb != nil && pdb.Status != nil {
			b.PDB = new(*pdb.Status)
			b.PDB.Permanent = true
		}
		out = append(out, b)
	}
	return out
}
