package rollup

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/workload"
)

// briefly is how long a pool may be not ready while Karpenter takes in an edit of it or of its class.
const briefly = 2 * time.Minute

// poolsToday returns the pools as they are, by name.
func (x *index) poolsToday() map[string]workload.Pool {
	pools := map[string]workload.Pool{}
	for name, pool := range x.pools {
		class := x.classes[kube.ClassOf(pool)]
		pools[name] = workload.Pool{NodePool: pool, NodeClass: class, LiveNodeClass: class, Unusable: whyUnusable(pool, x.Now)}
	}
	for name, claims := range x.claims {
		if name != "" && x.pools[name] == nil && slices.ContainsFunc(claims, isLive) {
			pools[name] = unknownPool(name)
		}
	}
	return pools
}

// unknownPool stands for one that we cannot see, and that may be able to launch anything.
func unknownPool(name string) workload.Pool {
	return workload.Pool{NodePool: &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}, Uncertain: true}
}

func whyUnusable(pool *v1.NodePool, now time.Time) string {
	ready, class := kube.Condition(pool, "Ready"), kube.Condition(pool, v1.ConditionTypeNodeClassReady)
	switch {
	case pool.DeletionTimestamp != nil:
		return "is being deleted"
	case ready == nil || ready.Status == metav1.ConditionTrue:
		return ""
	case class != nil && class.Reason == "NodeClassNotFound":
		return lacksClass(pool)
	case now.Sub(ready.LastTransitionTime.Time) < briefly:
		return ""
	}
	return "is not ready"
}

func lacksClass(pool *v1.NodePool) string {
	return "names " + kube.ClassName(kube.ClassOf(pool)) + ", which does not exist"
}

// workloadInput takes the effects by claim. The nodes in question are those that will or may drift,
// or will be deleted.
func (x *index) workloadInput(pools map[string]workload.Pool, effects map[string]drift.Effect) workload.Input {
	in := workload.Input{
		Nodes: make([]workload.Node, 0, max(len(x.Nodes), len(x.NodeClaims))), PartialNodes: x.lacksNodes(),
		Pods: x.pods(), PDBs: x.pdbs(), PartialPDBs: x.PodDisruptionBudgets == nil,
		PersistentVolumeClaims: x.PersistentVolumeClaims, PersistentVolumes: x.PersistentVolumes, StorageClasses: x.StorageClasses,
		Providers: x.Options.Providers, Now: x.Now,
	}
	unclaimed := maps.Clone(x.nodes)
	quiet := x.evaluate() // What it warns of is said where the pool is reported.
	for _, name := range slices.Sorted(maps.Keys(x.claims)) {
		pool, exists := pools[name]
		r := quiet.newRollout(name, pool.NodePool)
		for i := range r.states {
			s := &r.states[i]
			in.Nodes = append(in.Nodes, workload.Node{Node: s.node, NodeClaim: s.claim, Fate: s.fate(effects[s.claim.Name])})
			if s.node != nil {
				delete(unclaimed, s.node.Name)
			}
		}
		if exists && !pool.Uncertain {
			pool.AtOnce = r.mostAtOnce()
			pools[name] = pool
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unclaimed)) {
		node := workload.Node{Node: unclaimed[name]}
		if node.Node.DeletionTimestamp != nil {
			node.Fate = workload.Leaves
		}
		in.Nodes = append(in.Nodes, node)
	}
	in.Pools = slices.Collect(maps.Values(pools))
	return in
}

func (s *claimState) fate(effect drift.Effect) workload.Fate {
	replaced := effect == drift.WillDrift || effect == drift.MayDrift
	switch {
	case effect == drift.WillBeDeleted, replaced && !isLive(s.claim):
		return workload.Deleted
	case replaced:
		return workload.Replaced
	case s.leaving, effect != drift.WillRecover && kube.IsTrue(s.claim, v1.ConditionTypeDrifted):
		return workload.Leaves
	}
	return workload.Stays
}

// mostAtOnce is the budget for drift at its widest, whenever that is.
func (r *rollout) mostAtOnce() int {
	b := &r.budget
	most := b.Allowed
	for len(b.calendar.windows) > 0 && most < b.calendar.always {
		at := b.calendar.next(r.Now, func(allowed int) bool { return allowed > most })
		if at.IsZero() {
			break
		}
		most, _ = b.calendar.at(at)
	}
	if room, limited := r.roomUnderLimit(); limited {
		return min(most, int(room))
	}
	return most
}

// lacksNodes is also true of an input with Karpenter's Nodes only, where pods show that there are others.
func (x *index) lacksNodes() bool {
	if x.Nodes == nil {
		return true
	}
	if slices.ContainsFunc(x.Nodes, func(n *corev1.Node) bool { return n.Labels[v1.NodePoolLabelKey] == "" }) {
		return false
	}
	return slices.ContainsFunc(x.Pods, func(pod *corev1.Pod) bool {
		// A DaemonSet's pod outlives its node by a minute.
		return pod.Spec.NodeName != "" && x.nodes[pod.Spec.NodeName] == nil && podutil.IsActive(pod) && !podutil.IsOwnedByDaemonSet(pod)
	})
}
