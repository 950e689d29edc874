package rollup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
)

// Proposal is a change to be planned. Each manifest replaces the spec of the object of its name.
type Proposal struct {
	// Manifests may hold other kinds than NodePools and NodeClasses, which are ignored.
	Manifests []Manifest
	// Prune deletes the pools that no manifest names.
	Prune bool
}

// Manifest is an object as it stands in Git, without defaults.
type Manifest struct {
	// Source names the file in errors and in the Plan.
	Source string
	// Line is where the object starts in it, or zero.
	Line   int
	Object *unstructured.Unstructured
}

// Plan is what a [Proposal] would do. Pools are sorted by name, and claims by pool and name.
type Plan struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Time       time.Time `json:"time"`
	Warnings   []string  `json:"warnings"`
	// WarningDetails has the same warnings in the same order, with their codes.
	WarningDetails []Warning `json:"warningDetails"`
	// NodePools has the pools that the manifests name, use the class of, or prune.
	NodePools []PlannedPool `json:"nodePools"`
	// NodeClaims has only the claims that are known to be affected.
	NodeClaims []PlannedClaim `json:"nodeClaims"`
}

// Disrupts reports whether any node will or may be replaced or deleted.
func (p *Plan) Disrupts() bool {
	return slices.ContainsFunc(p.NodePools, func(pool PlannedPool) bool {
		return pool.Counts.WillDrift+pool.Counts.MayDrift+pool.Counts.WillBeDeleted > 0
	})
}

// Action is what a [Proposal] does to a pool.
type Action string

// The actions. Update covers an edit of the pool's class too.
const (
	ActionNone   Action = "None"
	ActionCreate Action = "Create"
	ActionUpdate Action = "Update"
	ActionDelete Action = "Delete"
)

// PlannedPool is one pool's row in a Plan.
type PlannedPool struct {
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Source and Line locate the manifest that is responsible.
	Source string `json:"source,omitempty"`
	Line   int    `json:"line,omitempty"`
	// Counts is in nodes, and CPU in cores.
	Counts Impact[int]     `json:"counts"`
	CPU    Impact[float64] `json:"cpu"`
	// Revert says that the change restores what drifted claims were launched from, and drifts only
	// claims that were launched since.
	Revert bool `json:"revert"`
	// Changes are the edits that drift or recover nodes, or may. Harmless are the rest.
	Changes  []drift.Change `json:"changes"`
	Harmless []drift.Change `json:"harmless"`
	// Budget, Blockers and Risks are those of the proposed pool, for the claims that will or may drift.
	Budget   Budget         `json:"budget"`
	Blockers []BlockerGroup `json:"blockers,omitempty"`
	Risks    Risks          `json:"risks,omitzero"`
}

// Impact is how much of a pool has each effect.
type Impact[T int | float64] struct {
	Total         T `json:"total"`
	WillDrift     T `json:"willDrift"`
	MayDrift      T `json:"mayDrift"`
	WillRecover   T `json:"willRecover"`
	WillBeDeleted T `json:"willBeDeleted"`
}

func (i *Impact[T]) add(effect drift.Effect, amount T) {
	i.Total += amount
	switch effect {
	case drift.WillDrift:
		i.WillDrift += amount
	case drift.MayDrift:
		i.MayDrift += amount
	case drift.WillRecover:
		i.WillRecover += amount
	case drift.WillBeDeleted:
		i.WillBeDeleted += amount
	}
}

// PlannedClaim is one affected claim.
type PlannedClaim struct {
	Name     string `json:"name"`
	NodePool string `json:"nodePool"`
	Node     string `json:"node,omitempty"`
	drift.Outcome
}

// Preview says what applying a proposal would do to the cluster's running nodes. It fails with
// [ErrNoNodePools], with [ErrNoManifests], or with a [*ManifestError] for a manifest that the API
// server would refuse.
func Preview(in Input, proposal Proposal) (*Plan, error) {
	cluster, err := NewCluster(in)
	if err != nil {
		return nil, err
	}
	return cluster.Plan(proposal)
}

// Plan is [Preview] on a cluster that is already indexed.
func (cluster *Cluster) Plan(proposal Proposal) (*Plan, error) {
	c := cluster.index.evaluate()
	m, err := c.readManifests(proposal.Manifests)
	if err != nil {
		return nil, err
	}
	plan := &Plan{
		APIVersion: APIVersion, Kind: "Plan", Time: c.Now,
		NodePools: []PlannedPool{}, NodeClaims: make([]PlannedClaim, 0, len(c.NodeClaims)),
	}
	names := slices.Concat(slices.Collect(maps.Keys(c.pools)), slices.Collect(maps.Keys(m.pools)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		row := PlannedPool{Name: name, Changes: []drift.Change{}, Harmless: []drift.Change{}}
		outcomes := make([]drift.Outcome, len(c.claims[name]))
		proposed, named := m.pools[name]
		pool := cmp.Or(proposed.pool, c.pools[name])
		class := m.classes[kube.ClassOf(pool)]
		switch {
		case !named && proposal.Prune:
			row.Action = ActionDelete
			c.warn("NodePoolPruned", "NodePool/"+name, "no manifest names it, so pruning deletes it with all its nodes")
			for i, claim := range c.claims[name] {
				if claim.DeletionTimestamp == nil {
					outcomes[i] = drift.Outcome{Effect: drift.WillBeDeleted, Changes: []drift.Change{}}
				}
			}
		case !named && class.Object == nil:
			continue
		default:
			outcomes = c.previewPool(&row, pool, proposed, class)
		}
		if live := c.pools[name]; live != nil && row.Action != ActionNone && len(outcomes) == 0 && countsNodes(live) {
			c.warn("NodeClaimsMissing", "NodePool/"+name, "its status counts nodes but the input has none of its NodeClaims, so what this change replaces is unknown")
			row.countUnread(live)
		}
		plan.add(row, c.claims[name], outcomes)
	}
	for name, claims := range c.claims {
		if name != "" && c.pools[name] == nil && slices.ContainsFunc(claims, isLive) {
			c.warn("NodePoolMissing", "NodePool/"+name, "claims name it but it is not in the input, so what this change does to them is unknown")
		}
	}
	plan.shareReverts()
	plan.Warnings, plan.WarningDetails = c.sortedWarnings()
	return plan, nil
}

// shareReverts extends the revert of a class to its other pools, which cannot be left out of it,
// even if they have finished rolling and have no old claim left to prove it by.
func (p *Plan) shareReverts() {
	reverted := map[string]bool{}
	for i := range p.NodePools {
		if pool := &p.NodePools[i]; pool.Revert {
			for _, c := range pool.Changes {
				reverted[c.Object] = true
			}
		}
	}
	for i := range p.NodePools {
		pool := &p.NodePools[i]
		pool.Revert = pool.Revert || len(pool.Changes) > 0 && !slices.ContainsFunc(pool.Changes, func(c drift.Change) bool { return !reverted[c.Object] })
	}
}

// countUnread takes the nodes from the pool's status, so that missing claims never pass for no drift.
func (p *PlannedPool) countUnread(live *v1.NodePool) {
	var effect drift.Effect
	// With no claim to fail them, edits of requirements were filed as harmless.
	requirements := func(c drift.Change) bool { return strings.HasPrefix(c.Path, "spec.template.") }
	if p.Action == ActionDelete {
		effect = drift.WillBeDeleted
	} else if len(p.Changes) > 0 || slices.ContainsFunc(p.Harmless, requirements) {
		effect = drift.MayDrift
	}
	nodes := live.Status.Resources["nodes"]
	p.Counts.add(effect, int(max(nodes.Value(), *cmp.Or(live.Status.Nodes, new(int64)), 1)))
}

func (p *Plan) add(row PlannedPool, claims []*v1.NodeClaim, outcomes []drift.Outcome) {
	var milli Impact[int] // Whole numbers, so that no rounding error shows.
	for i, claim := range claims {
		if claim.DeletionTimestamp != nil {
			continue
		}
		row.Counts.add(outcomes[i].Effect, 1)
		milli.add(outcomes[i].Effect, int(claim.Status.Capacity.Cpu().MilliValue()))
		if outcomes[i].Effect != "" {
			p.NodeClaims = append(p.NodeClaims, PlannedClaim{claim.Name, row.Name, claim.Status.NodeName, outcomes[i]})
		}
	}
	cores := func(n int) float64 { return float64(n) / 1000 }
	row.CPU = Impact[float64]{cores(milli.Total), cores(milli.WillDrift), cores(milli.MayDrift), cores(milli.WillRecover), cores(milli.WillBeDeleted)}
	p.NodePools = append(p.NodePools, row)
}

func (c *evaluation) previewPool(row *PlannedPool, pool *v1.NodePool, proposed poolManifest, class Manifest) []drift.Outcome {
	liveClass := c.classes[kube.ClassOf(pool)]
	outcomes := make([]drift.Outcome, len(c.claims[row.Name]))
	responsible := proposed.Manifest
	if c.pools[row.Name] == nil {
		row.Action = ActionCreate
		c.warnOfUnknownFields(proposed)
		for i, claim := range c.claims[row.Name] {
			if claim.DeletionTimestamp == nil {
				outcomes[i] = drift.Outcome{Effect: drift.MayDrift, Reason: drift.ReasonNodePool, Changes: []drift.Change{}}
			}
		}
	} else {
		forecast := drift.Predict(c.driftInput(row.Name), drift.Proposal{
			NodePool: proposed.pool, RawNodePool: proposed.Object, NodeClass: class.Object, LiveNodeClass: liveClass,
		})
		outcomes, row.Revert, row.Changes, row.Harmless = forecast.Outcomes, forecast.Revert, forecast.Changes, forecast.Harmless
		c.passOn(forecast.Warnings)
		row.Action = ActionNone
		if edits := slices.Concat(row.Changes, row.Harmless); len(edits) > 0 {
			row.Action = ActionUpdate
			if edits[0].Object != "NodePool/"+row.Name {
				responsible = class
			}
		}
		if before, after := c.pools[row.Name].Spec.Replicas, pool.Spec.Replicas; before != nil && after != nil && *after < *before {
			c.scaleDown(row, *before, *after)
		}
	}
	responsible = cmp.Or(responsible, class)
	row.Source, row.Line = responsible.Source, responsible.Line
	if class.Object == nil && liveClass == nil {
		c.warn("NodeClassMissing", "NodePool/"+row.Name, "its "+kube.ClassName(kube.ClassOf(pool))+" is neither in the input nor in the manifests")
	}
	if addsGracePeriod(row.Changes) {
		c.warn("GracePeriodAdded", "NodePool/"+row.Name, gracePeriodWarning)
	}

	r := c.newRollout(row.Name, pool)
	var holds blockerGroups
	waiting := 0
	for i := range r.members {
		if m := &r.members[i]; !m.leaving && (outcomes[i].Effect == drift.WillDrift || outcomes[i].Effect == drift.MayDrift) {
			waiting++
			holds.add(m.claim.Name, r.blockers(m))
		}
	}
	row.Budget, row.Blockers, row.Risks = r.budget.forWaiting(waiting), holds.sorted(), r.risks(cmp.Or(class.Object, liveClass))
	return outcomes
}

// scaleDown counts the nodes that a static pool loses. Which they are is Karpenter's choice.
func (c *evaluation) scaleDown(row *PlannedPool, before, after int64) {
	c.warn("ReplicasLowered", "NodePool/"+row.Name, fmt.Sprintf("replicas goes from %d to %d: Karpenter chooses which nodes to remove, so they are counted but not listed", before, after))
	var running int64
	for _, claim := range c.claims[row.Name] {
		if isLive(claim) {
			running++
		}
	}
	row.Counts.WillBeDeleted = int(max(min(running, before)-after, 0))
	if i := slices.IndexFunc(row.Harmless, func(c drift.Change) bool { return c.Path == "spec.replicas" }); i >= 0 {
		row.Changes = slices.Insert(row.Changes, 0, row.Harmless[i])
		row.Harmless = slices.Delete(row.Harmless, i, i+1)
	}
}
