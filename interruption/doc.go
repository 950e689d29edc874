// Package interruption says why a Karpenter node is going away.
//
// [Classify] weighs a NodeClaim, its Node, their Events and any cloud notices.
// [Parse] turns a cloud's message into such notices. The methods of
// [Termination] give controllers marks that preserve the answer after the
// Events have expired.
//
// The package performs no I/O, reads no clock and never modifies its input.
// Answers do not depend on the order or repetition of Events and notices.
// Without evidence the cause is [Unknown]: capacity type is never evidence.
package interruption
