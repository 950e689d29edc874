package rollup

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/workload"
)

// APIVersion is the version of the JSON forms of [Report] and [Plan]. Within it, fields are only added.
const APIVersion = "nodedrift.io/v1"

// Report is the state of a cluster. Pools are sorted by name, and claims by pool and name.
type Report struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Time       time.Time `json:"time"`
	// Warnings say what went unchecked or was taken on trust, and point out risky settings.
	Warnings []string `json:"warnings"`
	// WarningDetails has the same warnings in the same order, with their codes.
	WarningDetails []Warning   `json:"warningDetails"`
	NodePools      []NodePool  `json:"nodePools"`
	NodeClaims     []NodeClaim `json:"nodeClaims"`
	// Workloads are those with a pod on a node that has drifted, by namespace and name.
	Workloads []workload.Workload `json:"workloads"`
	// Problems are sorted by pool, kind and object.
	Problems []Problem `json:"problems"`
}

// Phase is where a pool's rollout stands. A pool has the first that fits.
type Phase string

const (
	// UpToDate means that no claim is Drifted or Unknown.
	UpToDate Phase = "UpToDate"
	// Unknown means that drift can be neither shown nor ruled out.
	Unknown Phase = "Unknown"
	// Looping means that replacements drift too.
	Looping Phase = "Looping"
	// Progressing means that some drifted claim has no blocker, or only passing ones.
	Progressing Phase = "Progressing"
	// Paused means that the budget in force for drift is zero.
	Paused Phase = "Paused"
	// Blocked means that every drifted claim has a blocker.
	Blocked Phase = "Blocked"
)

// NodePool is one pool's row.
type NodePool struct {
	Name       string `json:"name"`
	Generation int64  `json:"generation"`
	// NodeClass is "Kind/name".
	NodeClass           string `json:"nodeClass,omitempty"`
	NodeClassGeneration int64  `json:"nodeClassGeneration,omitempty"`
	// Ready is Karpenter's own Ready condition.
	Ready   bool                   `json:"ready"`
	Drifted metav1.ConditionStatus `json:"drifted"`
	Phase   Phase                  `json:"phase"`
	// Message says why the pool is Unknown, not ready or stalled.
	Message string `json:"message,omitempty"`
	Counts  Counts `json:"counts"`
	Budget  Budget `json:"budget"`

	// DriftingSince is when Karpenter marked the claim that has been drifted longest.
	DriftingSince time.Time `json:"driftingSince,omitzero"`
	// Origins counts the drifted claims by origin, all as Unknown while the class has an edit that is not observed.
	Origins map[drift.Origin]int `json:"origins,omitempty"`
	// Tolerance is the one in force: the pool's annotation, or else the option.
	Tolerance Tolerance `json:"tolerance,omitempty"`
	// WithinTolerance says that the pool has drift, but no more of the chosen origins than is
	// tolerated, and no Unknown claim.
	WithinTolerance bool `json:"withinTolerance"`
	// SettlingUntil is set while Karpenter may still be finding drift from a change of the class.
	SettlingUntil time.Time `json:"settlingUntil,omitzero"`

	Loop *drift.Loop `json:"loop,omitempty"`
	// Estimate is nil without a measured pace, and while a blocker stands that time alone will not lift.
	Estimate *Estimate `json:"estimate,omitempty"`
	// Blockers are those of the pool's claims, grouped by object, the widest first.
	Blockers []BlockerGroup `json:"blockers,omitempty"`
	// UnreadyReplacements are the pool's new claims that fail to become Ready.
	UnreadyReplacements []UnreadyReplacement `json:"unreadyReplacements,omitempty"`
	Risks               Risks                `json:"risks,omitzero"`
}

// Finished reports whether a pipeline may go on: the pool is ready, has settled, and has no more
// drift than is tolerated.
func (p *NodePool) Finished() bool {
	return p.Ready && p.SettlingUntil.IsZero() && (p.Phase == UpToDate || p.WithinTolerance && p.Phase != Looping)
}

// Counts tallies a pool's claims. Total is the sum of Current, Drifted and Unknown.
type Counts struct {
	Total   int `json:"total"`
	Current int `json:"current"`
	Drifted int `json:"drifted"`
	Unknown int `json:"unknown"`
	Ready   int `json:"ready"`
	// Replacing, Blocked and BlockedByPDB are among the drifted.
	Replacing    int `json:"replacing"`
	Blocked      int `json:"blocked"`
	BlockedByPDB int `json:"blockedByPDB"`
	// Interrupted counts claims that the cloud is taking away.
	Interrupted int `json:"interrupted"`
}

// Budget is a pool's disruption budget for drift.
type Budget struct {
	// Allowed is how many nodes may be disrupted at once, before InUse is taken off. When the budget
	// is Unlimited it is the size of the pool.
	Allowed   int  `json:"allowed"`
	Unlimited bool `json:"unlimited,omitempty"`
	// InUse counts the nodes that are going away or not Ready, which InUseBy names.
	InUse   int      `json:"inUse"`
	InUseBy []string `json:"inUseBy,omitempty"`
	// NextChange is when a schedule next alters Allowed.
	NextChange time.Time `json:"nextChange,omitzero"`
	// RoomUnderLimit is set when a static pool's limits.nodes lets fewer nodes go at once than Allowed.
	RoomUnderLimit int `json:"roomUnderLimit,omitempty"`
	// Waves is the fewest rounds in which this budget replaces the nodes that still wait. It is zero
	// when none waits or none is allowed.
	Waves int `json:"waves,omitempty"`
}

// Risks are settings that surprise their owners.
type Risks struct {
	// UnlimitedOutsideSchedule says that at times no budget applies to drift.
	UnlimitedOutsideSchedule bool `json:"unlimitedOutsideSchedule,omitempty"`
	// UnpinnedImage is an alias that follows the latest image, so that each release starts a rollout.
	UnpinnedImage string `json:"unpinnedImage,omitempty"`
	// TerminationGracePeriod is the template's, or else that of the claims. Once it runs out, drains pass PDBs and do-not-disrupt.
	TerminationGracePeriod string `json:"terminationGracePeriod,omitempty"`
	// OverriddenPDBs would block a drifted claim, were it not for that claim's own grace period.
	OverriddenPDBs []string `json:"overriddenPDBs,omitempty"`
}

// UnreadyReplacement is a new claim that is taking too long, or has failed.
type UnreadyReplacement struct {
	NodeClaim string    `json:"nodeClaim"`
	Since     time.Time `json:"since,omitzero"`
	Message   string    `json:"message"`
}

// NodeClaim is one claim's row.
type NodeClaim struct {
	Name string `json:"name"`
	// NodePool is empty for a claim without a pool label, which counts towards no pool.
	NodePool string `json:"nodePool"`
	Node     string `json:"node,omitempty"`
	// CreatedAt and the fields after it describe the instance. ExpiresAt is zero if it never expires.
	CreatedAt    time.Time `json:"createdAt,omitzero"`
	ExpiresAt    time.Time `json:"expiresAt,omitzero"`
	Image        string    `json:"image,omitempty"`
	InstanceType string    `json:"instanceType,omitempty"`
	Zone         string    `json:"zone,omitempty"`
	CapacityType string    `json:"capacityType,omitempty"`
	drift.Verdict
	// Replacing says that the claim has drifted and Karpenter has begun to remove it.
	Replacing bool `json:"replacing,omitempty"`
	// Blockers is everything that holds a drifted claim, from the node's own to the pool's.
	Blockers []Blocker `json:"blockers"`
	// Termination is set for a claim that is going away or has been warned.
	Termination *interruption.Termination `json:"termination,omitempty"`
}

// BlockerKind is a kind of thing that keeps Karpenter from replacing a node.
type BlockerKind string

// The kinds of blocker, each with what its Object names.
const (
	BlockerPDB              BlockerKind = "PodDisruptionBudget" // namespace/name
	BlockerPodDoNotDisrupt  BlockerKind = "PodDoNotDisrupt"     // the pod's namespace/name
	BlockerNodeDoNotDisrupt BlockerKind = "NodeDoNotDisrupt"    // the node
	BlockerBudget           BlockerKind = "Budget"              // the pool
	BlockerNodeLimit        BlockerKind = "NodeLimit"           // the pool
	BlockerNotInitialized   BlockerKind = "NotInitialized"      // the node, or the claim if it has none
	BlockerUnschedulable    BlockerKind = "Unschedulable"       // the first pod named, or the node
	BlockerNominated        BlockerKind = "Nominated"           // the node
	BlockerNoInstanceType   BlockerKind = "NoInstanceType"      // the pool, or the node whose type has gone
	BlockerReservationFull  BlockerKind = "ReservationFull"     // the pool
	BlockerDrainStuck       BlockerKind = "DrainStuck"          // the node
)

// Blocker is one thing that holds a claim.
type Blocker struct {
	Kind    BlockerKind `json:"kind"`
	Object  string      `json:"object"`
	Message string      `json:"message"`
	// Remedy says what would lift it.
	Remedy string `json:"remedy"`
	// Since and Until are set where they are known.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Passing says that every healthy rollout meets it for a moment. It does not count as blocked.
	Passing bool `json:"passing,omitempty"`
	// PDB has the numbers of a PodDisruptionBudget, where they were read.
	PDB *workload.PDBStatus `json:"pdb,omitempty"`
}

// BlockerGroup is one blocker with the claims that it holds. Since is the earliest of theirs.
type BlockerGroup struct {
	Blocker
	NodeClaims []string `json:"nodeClaims"`
}
