// Package rollup turns a cluster's objects into answers about whole NodePools.
//
// [Summarize] gives the [Report]: each claim's verdict, what blocks its replacement and why it is
// going away, and each pool's counts, budget and phase. [Preview] gives the [Plan]: what applying
// some manifests would do to the running nodes. [NodePool.Condition] puts a pool's state in the
// form that controllers write.
//
// Every function is pure. None reads a clock or modifies its input, and the order of the input
// never changes the output.
package rollup
