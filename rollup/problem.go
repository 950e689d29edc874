package rollup

import "time"

// ProblemKind is a kind of trouble with a node or pool.
type ProblemKind string

// The kinds of problem, each with what its Object names.
const (
	ProblemDrainStuck      ProblemKind = "DrainStuck"      // the NodeClaim
	ProblemNotLaunched     ProblemKind = "NotLaunched"     // the NodeClaim
	ProblemNotRegistered   ProblemKind = "NotRegistered"   // the NodeClaim
	ProblemNotInitialized  ProblemKind = "NotInitialized"  // the NodeClaim
	ProblemLaunchLoop      ProblemKind = "LaunchLoop"      // the NodePool
	ProblemNodeNotReady    ProblemKind = "NodeNotReady"    // the NodeClaim
	ProblemOrphaned        ProblemKind = "Orphaned"        // the Node or NodeClaim that is left
	ProblemClassNotReady   ProblemKind = "ClassNotReady"   // the NodeClass, once for each pool that uses it
	ProblemKarpenterSilent ProblemKind = "KarpenterSilent" // the object that waits for Karpenter
	ProblemStarved         ProblemKind = "Starved"         // the NodePool
)

// Problem is trouble with a node or pool, drifted or not, that has lasted longer than a healthy
// cluster needs. It changes no state and no phase.
type Problem struct {
	Kind ProblemKind `json:"kind"`
	// Object is "Kind/name".
	Object   string `json:"object"`
	NodePool string `json:"nodePool"`
	// Since is zero if the objects do not show when it began.
	Since time.Time `json:"since,omitzero"`
	// Message names the cause, and Remedy the way out.
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}
