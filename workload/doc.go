// Package workload says whether a pod may be evicted, and where it could run then.
//
// [Of] names a pod's workload. [InDrain], [DoNotDisrupt] and [PDBs] follow Karpenter's rules of
// eviction.
//
// The package does no I/O, reads no clock and never modifies its inputs.
package workload
