package rollup

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
)

// These say when something was last done, as far as the objects show. The zero time is "not seen".

func (x *index) findLastReplaced() map[string]time.Time {
	last := map[string]time.Time{}
	for pool, claims := range x.claims {
		for _, claim := range claims {
			if c := kube.TrueCondition(claim, v1.ConditionTypeDisruptionReason); c != nil && c.Reason == string(v1.DisruptionReasonDrifted) {
				last[pool] = kube.Latest(last[pool], c.LastTransitionTime.Time)
			}
		}
	}
	for name, events := range x.events.byClaim {
		for _, e := range events {
			if pool := poolOfClaim(name); e.Reason == reasonTerminating && strings.Contains(e.Message, string(v1.DisruptionReasonDrifted)) {
				last[pool] = kube.Latest(last[pool], kube.LastSeen(e))
			}
		}
	}
	return last
}

func (x *index) findLastDisrupted() time.Time {
	var last time.Time
	for _, at := range x.lastReplaced() {
		last = kube.Latest(last, at)
	}
	for _, claim := range x.NodeClaims {
		if isDeleting(claim) {
			last = kube.Latest(last, claim.DeletionTimestamp.Time)
		}
	}
	return last
}

// nodesAreMoving reports whether pods may have been evicted a moment ago, in this pool or another.
func (x *index) nodesAreMoving() bool { return x.Now.Sub(x.lastDisrupted()) <= 2*podStarts }

func (x *index) findLastSignOfKarpenter() time.Time {
	var last time.Time
	see := func(at time.Time) { last = kube.Latest(last, at) }
	for _, pool := range x.NodePools {
		for _, c := range pool.Status.Conditions {
			if c.Type != ConditionType {
				see(c.LastTransitionTime.Time)
			}
		}
	}
	for _, class := range x.NodeClasses {
		for _, c := range kube.ClassConditions(class) {
			see(c.LastTransitionTime.Time)
		}
	}
	for _, claim := range x.NodeClaims {
		see(claim.CreationTimestamp.Time)
		see(claim.Status.LastPodEventTime.Time)
		for _, c := range claim.Status.Conditions {
			see(c.LastTransitionTime.Time)
		}
		for _, e := range x.events.byClaim[claim.Name] {
			if e.Reason == reasonBlocked {
				see(kube.LastSeen(e))
			}
		}
	}
	for _, events := range x.events.byPool {
		for _, e := range events {
			see(kube.LastSeen(e))
		}
	}
	return last.UTC()
}

// lastEdited is zero for an edited object without managedFields, which kubectl leaves out by default.
func lastEdited(o metav1.Object) time.Time {
	var last time.Time
	for _, entry := range o.GetManagedFields() {
		if entry.Subresource != "status" && entry.Time != nil && !strings.Contains(entry.Manager, "nodedrift") {
			last = kube.Latest(last, entry.Time.UTC())
		}
	}
	if last.IsZero() && o.GetGeneration() == 1 {
		return o.GetCreationTimestamp().UTC()
	}
	return last
}
