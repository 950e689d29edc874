// Package snapshot keeps the configuration that a node was launched from, which Karpenter forgets
// as soon as someone edits it.
//
// [Capture] copies a NodePool and its NodeClass. The copy has a canonical encoding and a digest,
// and converts to and from three stores: a ConfigMap ([Snapshot.ToConfigMap]), annotations on the
// claim ([Snapshot.ToAnnotations]) and a log record ([Snapshot.ToLog]). An [Index] finds a claim's
// snapshot again, and [Diff] says what has changed since.
//
// Text that may hold credentials, such as userData, is replaced by its digest unless
// [Options].Sensitive is set.
package snapshot
