package rollup

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/workload"
)

// Workloads is what the replacement of some nodes today would do to the workloads on them.
type Workloads struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Time       time.Time `json:"time"`
	Warnings   []string  `json:"warnings"`
	// WarningDetails has the same warnings in the same order, with their codes.
	WarningDetails []Warning `json:"warningDetails"`
	// Workloads are sorted by namespace and name.
	Workloads []workload.Workload `json:"workloads"`
}

// WorkloadScope narrows [Cluster.Workloads]. The zero value is every workload on Karpenter's nodes.
type WorkloadScope struct {
	// NodePools and NodeClaims each limit the nodes that are replaced, unless they are empty.
	NodePools, NodeClaims []string
	// Namespace limits the workloads that are listed.
	Namespace string
}

// Workloads says what would happen if nodes were replaced today, drifted or not, by the pools as
// they are. The name of a pool that does not exist is an error.
func (cluster *Cluster) Workloads(scope WorkloadScope) (*Workloads, error) {
	c := cluster.index.evaluate()
	names, err := c.poolNames(scope.NodePools)
	if err != nil {
		return nil, err
	}
	claims := slices.Sorted(slices.Values(scope.NodeClaims))
	effects := map[string]drift.Effect{}
	for _, name := range names {
		for _, claim := range c.claims[name] {
			if _, named := slices.BinarySearch(claims, claim.Name); name != "" && (named || len(claims) == 0) {
				effects[claim.Name] = drift.WillDrift
			}
		}
	}
	out := &Workloads{APIVersion: APIVersion, Kind: "Workloads", Time: c.Now}
	out.Workloads = c.assess(c.workloadInput(c.poolsToday(), effects), scope.Namespace).Workloads
	out.Warnings, out.WarningDetails = c.sortedWarnings()
	return out, nil
}

// driftedWorkloads covers the workloads on the claims of a Report that have drifted.
func (c *evaluation) driftedWorkloads(claims []NodeClaim) []workload.Workload {
	effects := map[string]drift.Effect{}
	for i := range claims {
		if claims[i].State == drift.Drifted && len(c.Pods) > 0 {
			effects[claims[i].Name] = drift.WillDrift
		}
	}
	if len(effects) == 0 {
		return []workload.Workload{}
	}
	return c.assess(c.workloadInput(c.poolsToday(), effects), "").Workloads
}

// assess passes on the warnings about the workloads of a namespace, or of all.
func (c *evaluation) assess(in workload.Input, namespace string) workload.Assessment {
	found := workload.Assess(in)
	elsewhere := func(ref workload.Ref) bool { return ref.Namespace != cmp.Or(namespace, ref.Namespace) }
	found.Workloads = slices.DeleteFunc(found.Workloads, func(w workload.Workload) bool { return elsewhere(w.Ref) })
	for _, w := range found.Warnings {
		if !elsewhere(w.Workload) {
			c.warn(w.Code, workloadName(w.Workload), w.Message)
		}
	}
	return found
}

func workloadName(ref workload.Ref) string { return ref.Kind + "/" + ref.String() }

func (x *index) newSimulation() *workload.Simulation {
	// Karpenter moves pods to nodes that have drifted, too.
	effects := map[string]drift.Effect{}
	for _, claim := range x.NodeClaims {
		effects[claim.Name] = drift.WillRecover
	}
	return workload.NewSimulation(x.workloadInput(x.poolsToday(), effects))
}

// withUnschedulable adds the blocker that Karpenter will report, if a pod of the node has nowhere to
// go. It takes the place of what an Event says of it, which is vaguer.
func (r *rollout) withUnschedulable(s *claimState, blockers []Blocker) []Blocker {
	if s.leaving || s.node == nil || len(r.Pods) == 0 {
		return blockers
	}
	misfit := r.simulation().Unschedulable(s.node.Name)
	if misfit == nil {
		return blockers
	}
	b := Blocker{Kind: BlockerUnschedulable, Object: misfit.Pod, Message: misfit.Message, Remedy: misfit.Remedy}
	if i := slices.IndexFunc(blockers, func(b Blocker) bool { return b.Kind == BlockerUnschedulable }); i >= 0 {
		b.Since = blockers[i].Since
		return slices.Replace(blockers, i, i+1, b)
	}
	return slices.Insert(blockers, len(blockers)-len(r.poolBlockers), b)
}
