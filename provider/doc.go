// Package provider holds what differs from one Karpenter cloud provider to the next: where a
// NodeClass keeps its hash, which of its fields cause drift, their defaults, which hold secrets,
// label aliases, and the drift reasons that Kubernetes objects can prove.
//
// A provider is one [Rules] value. [AWS], [Azure] and [GCP] are built in, and a [Set] puts an
// importer's own rules ahead of them. A NodeClass kind without rules still works: its hash
// annotations are compared, and nothing is claimed about its fields.
package provider
