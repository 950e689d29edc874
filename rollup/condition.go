package rollup

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// ConditionType is the type of the condition on NodePools and NodeClasses.
const ConditionType = "Drifted"

// The condition's reason is the pool's [Phase], or one of these.
const (
	ReasonWithinTolerance = "WithinTolerance"
	ReasonStalled         = "Stalled"
	// ReasonSettling is that of a pool that is not ready, just after a change of its class that may mend it.
	ReasonSettling = "Settling"
)

// OwnsCondition reports whether a Drifted condition has one of our reasons. Karpenter may one day write
// a condition of this type itself: leave any other alone.
func OwnsCondition(c metav1.Condition) bool {
	return slices.Contains([]Phase{UpToDate, Unknown, Looping, Progressing, Paused, Blocked, ReasonWithinTolerance, ReasonStalled, ReasonSettling}, Phase(c.Reason))
}

// Progress remembers when a pool's rollout last moved. Store it to outlive a restart.
type Progress struct {
	Generation          int64 `json:"generation"`
	NodeClassGeneration int64 `json:"nodeClassGeneration"`
	Drifted             int   `json:"drifted"`
	// Moving is the most that the clock has seen of drifted claims without a blocker plus those being replaced.
	Moving int       `json:"moving,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// Track brings a pool's Progress up to date. The clock starts when the pool should be moving, and
// restarts whenever a drifted node goes, the pool or its class is edited, or more nodes are free to
// move than before. A blocker that comes and goes restarts it only once.
func (p *NodePool) Track(previous Progress, now time.Time) Progress {
	next := Progress{Generation: p.Generation, NodeClassGeneration: p.NodeClassGeneration, Drifted: p.Counts.Drifted}
	if p.Phase != Progressing && p.Phase != Blocked || p.WithinTolerance {
		return next
	}
	moving := p.Counts.Drifted - p.Counts.Blocked + p.Counts.Replacing
	// A stored clock may be that of a rollout which ended unseen. Karpenter marks within a minute.
	earlierRollout := p.DriftingSince.Sub(previous.Since) > time.Minute
	if previous.Since.IsZero() || earlierRollout || next.Drifted < previous.Drifted || moving > previous.Moving ||
		next.Generation != previous.Generation || next.NodeClassGeneration != previous.NodeClassGeneration {
		next.Moving, next.Since = moving, now.UTC().Truncate(time.Second)
	} else {
		next.Moving, next.Since = previous.Moving, previous.Since
	}
	return next
}

// ConditionOptions is what a condition depends on besides the pool's row.
type ConditionOptions struct {
	// Now becomes the lastTransitionTime, which meta.SetStatusCondition ignores unless the status changes.
	Now time.Time
	// StalledAfter is how long after Progress.Since the reason becomes Stalled. Zero means never.
	StalledAfter time.Duration
	Progress     Progress
}

// Condition returns the pool's Drifted condition, for the generation that was evaluated. It is
// never False, nor WithinTolerance, while the pool's class is settling.
func (p *NodePool) Condition(opts ConditionOptions) metav1.Condition {
	c := metav1.Condition{
		Type: ConditionType, Status: p.Drifted, Reason: string(p.Phase),
		ObservedGeneration: p.Generation, LastTransitionTime: metav1.NewTime(opts.Now),
		Message: fmt.Sprintf("%d of %d nodes drifted", p.Counts.Drifted, p.Counts.Total),
	}
	if p.Counts.BlockedByPDB > 0 {
		c.Message += fmt.Sprintf(", %d blocked by PDB", p.Counts.BlockedByPDB)
	}
	since := opts.Progress.Since
	tolerated := p.WithinTolerance && p.Phase != Looping
	detail := ""
	switch {
	case !p.SettlingUntil.IsZero() && !p.Ready:
		c.Reason, detail = ReasonSettling, p.NodeClass+" has just changed, and Karpenter may yet find the pool ready."
		if c.Status != metav1.ConditionTrue {
			c.Status = metav1.ConditionUnknown
		}
	case !p.SettlingUntil.IsZero() && (tolerated || p.Phase == UpToDate):
		c.Status, c.Reason, detail = metav1.ConditionUnknown, string(Unknown), p.NodeClass+" has just changed, and Karpenter may still find drift."
	case tolerated:
		c.Reason = ReasonWithinTolerance
	case p.Phase == Looping:
		detail = p.Loop.Message
	case p.Phase == Unknown:
		detail = p.Message
	case (p.Phase == Progressing || p.Phase == Blocked) && opts.StalledAfter > 0 && !since.IsZero() && opts.Now.Sub(since) >= opts.StalledAfter:
		c.Reason, detail = ReasonStalled, "No progress since "+since.Format(time.RFC3339)+"."
	}
	if detail != "" {
		c.Message += ". " + kube.Shorten(detail)
	}
	return c
}
