package history

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/interruption"
)

// liveObjects are the claims and Nodes that exist.
type liveObjects struct {
	claims, claimOfNode map[string]*v1.NodeClaim
	nodes               map[string]*corev1.Node
}

func newLiveObjects(in Input) liveObjects {
	live := liveObjects{claims: kube.ByName(in.NodeClaims), nodes: kube.ByName(in.Nodes), claimOfNode: map[string]*v1.NodeClaim{}}
	for _, claim := range in.NodeClaims {
		// Of two claims with one node name, the older is the one that Events of an end can be about.
		if other := live.claimOfNode[claim.Status.NodeName]; other == nil || claim.CreationTimestamp.Before(&other.CreationTimestamp) {
			live.claimOfNode[claim.Status.NodeName] = claim
		}
	}
	return live
}

// Departed says why a claim went, from the last that was seen of it and of its Node.
func Departed(in interruption.Input) interruption.Termination {
	if t := interruption.Classify(in); t != nil && !t.Advisory {
		return *t
	}
	return interruption.Termination{Cause: interruption.Unknown, Evidence: interruption.None, Message: "The NodeClaim was gone before its deletion was seen."}
}

func fromClaim(claim *v1.NodeClaim, node *corev1.Node, events []*corev1.Event, in Input) Termination {
	t := Termination{
		NodeClaim: claim.Name, Node: claim.Status.NodeName, NodePool: claim.Labels[v1.NodePoolLabelKey], Drift: driftOf(claim),
		Termination: Departed(interruption.Input{NodeClaim: claim, Node: node, Events: events, Providers: in.Providers, Now: in.Now}),
	}
	t.Message = kube.Shorten(t.Message)
	if t.Cause == interruption.Unknown && t.Node == "" {
		t.Message = "The NodeClaim never had a Node, as when a launch fails or times out."
	}
	if claim.DeletionTimestamp != nil {
		t.Time = claim.DeletionTimestamp.UTC()
	}
	return t
}

func driftOf(claim *v1.NodeClaim) *Drift {
	c := kube.TrueCondition(claim, v1.ConditionTypeDrifted)
	if c == nil {
		return nil
	}
	return &Drift{Reason: c.Reason, Created: claim.CreationTimestamp.UTC(), Since: c.LastTransitionTime.UTC(), Launch: launchOf(claim)}
}

// launchOf digests the image and the hashes of pool and class, whatever the provider calls them.
func launchOf(claim *v1.NodeClaim) string {
	digest := sha256.New()
	fmt.Fprintln(digest, claim.Status.ImageID)
	for _, key := range slices.Sorted(maps.Keys(claim.Annotations)) {
		if strings.HasSuffix(key, "-hash") {
			fmt.Fprintln(digest, key, claim.Annotations[key])
		}
	}
	return hex.EncodeToString(digest.Sum(nil)[:4])
}
