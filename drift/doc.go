// Package drift says whether a NodeClaim has drifted from its NodePool and NodeClass, why, and
// which fields changed.
//
// [Evaluate] works from the NodePool's spec, so it is right in the moment after an apply, while
// Karpenter's own annotations and conditions still describe the old one. [Predict] does the same
// for an edit that has not been applied. Where the objects cannot decide, the answer
// is [Unknown] or [MayDrift], with the reason.
package drift
