// Package workload says whether a pod may be evicted, and where it could run then.
//
// [Of] names a pod's workload. [InDrain], [DoNotDisrupt] and [PDBs] follow Karpenter's rules of
// eviction. [Assess] says what the replacement of some nodes will do to each workload, and a
// [Simulation] which nodes Karpenter will leave alone because a pod has nowhere to go. Both report
// only what the objects prove.
//
// The package does no I/O, reads no clock and never modifies its inputs.
package workload
