// Package history says what happened to the Karpenter nodes that have gone.
//
// [Read] puts together the terminations and rollouts that a cluster's objects still show: the record
// that a controller kept in ConfigMaps and, with or without it, the Events that are left. A
// [Recorder] keeps that record. It says what to write and when, and its caller does the writing.
//
// The package performs no I/O, reads no clock and never modifies its input.
package history
