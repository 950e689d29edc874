package workload

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// Simulation foretells the check that Karpenter makes before it replaces a drifted node: that each
// pod fits on another node, or on one that it can launch. It is safe for concurrent use.
type Simulation struct {
	mutex  sync.Mutex
	placer *placer
}

// NewSimulation takes the cluster as it is: every node [Stays], drifted or not, unless it is going already.
func NewSimulation(in Input) *Simulation { return &Simulation{placer: newPlacer(in, true)} }

// Unschedulable returns the first pod, by name, for which Karpenter is sure to leave a node alone, or nil.
func (s *Simulation) Unschedulable(nodeName string) *Misfit {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	p := s.placer
	n := p.byNode[nodeName]
	if n == nil || p.PartialNodes || !p.simulates(n) {
		return nil
	}
	var first *Misfit
	for pod := range p.Pods.On(nodeName) {
		if !podutil.IsActive(pod) || isDaemon(pod) || isMirror(pod) {
			continue
		}
		d := p.demandOf(pod)
		if d == nil || p.launchFor(d, p.byPool[n.pool]).possible || !p.isSimulated(pod, d) {
			continue
		}
		r := p.roomFor(pod, d)
		elsewhere := func() bool { return len(r.nodes) > 1 || len(r.nodes) == 1 && r.nodes[0] != n }
		if name := pod.Namespace + "/" + pod.Name; !p.count(r, elsewhere) && (first == nil || name < first.Pod) {
			first = &Misfit{Workload: Of(pod), Pod: name, NodePool: n.pool}
			first.Message, first.Remedy = p.whyNot(d, n)
		}
	}
	return first
}

// simulates reports whether Karpenter looks for room before it drains a node. For a static pool it does not.
func (p *placer) simulates(n *node) bool {
	own := p.byPool[n.pool]
	return n.fate != Deleted && own != nil && own.NodePool.Spec.Replicas == nil
}

// isSimulated is false for a pod that Karpenter looks for no room for: one that it does not expect
// to evict, or whose volumes it cannot find.
func (p *placer) isSimulated(pod *corev1.Pod, d *demand) bool {
	if active, _ := DoNotDisrupt(pod, p.Now); active {
		return false
	}
	if d.doubts&volumesNotRead != 0 && p.PersistentVolumeClaims != nil && p.PersistentVolumes != nil {
		return false
	}
	pdbs := p.PDBs.Refusing(pod)
	return len(pdbs) == 0 || len(pdbs) == 1 && !pdbs[0].forbidsByItsSpec()
}

// forbidsByItsSpec is Karpenter's narrower test for a budget that is permanent.
func (p *PDB) forbidsByItsSpec() bool {
	is := func(v *intstr.IntOrString, text string) bool { return v != nil && v.String() == text }
	spec := &p.object.Spec
	return is(spec.MaxUnavailable, "0") || is(spec.MaxUnavailable, "0%") || is(spec.MinAvailable, "100%")
}
