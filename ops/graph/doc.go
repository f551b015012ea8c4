// Package graph records ops in place of running them, and compiles what it has
// recorded.
//
// A [Graph] is an [ops.Dispatcher], so the Go function that runs op by op on a
// stream also builds a graph. Shapes are checked as each node is added. [Trace]
// makes a [Function] that way, and [Function.Call] issues it like one op. Its
// results have the bits, and lie on the devices, that running the Go function
// would have given; the [Passes] only make it quicker. To run parts of a graph
// that is still growing, use a session of package scheduler.
//
// Graphs, functions, libraries and sets of optimizers are safe for concurrent
// use. Handles carry the errors, as they do on a stream.
package graph
