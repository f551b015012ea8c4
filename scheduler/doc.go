// Package scheduler holds streams, which decide when each op runs.
//
// A [Stream] is the unit of order, cancellation and error reporting. Make one
// for each request, with Engine.Stream; it is cheap, safe for
// concurrent use, and needs no closing.
//
// Issuing an op returns at once, unless the stream is [Synchronous] or has
// reached its limit of ops in flight. A pure op runs when its inputs are ready.
// Stateful ops, such as those on variables, also wait for the stream's earlier
// stateful ops. A failure reaches only the ops that depend on it, and
// [Stream.Sync] reports it once.
//
// When the stream's context ends or the engine closes, every pending op ends
// at once, and the kernels that are running are signalled.
//
// A stream also runs the compiled functions of package graph, and a [Session]
// runs parts of a graph on one.
package scheduler
