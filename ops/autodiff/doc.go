// Package autodiff computes gradients.
//
// A [Tape] is a dispatcher that passes ops on to another, and remembers those
// that depend on what it watches. [Tape.Gradient] then issues the ops of the
// backward pass to that other dispatcher, and waits for none. So a tape
// works over a stream, over a tracer, and over a tape, for second derivatives.
//
// On a parallel device, gradients are those that one device would compute. A
// tensor that is the same on all replicas by construction is one tensor: as a
// target it counts once, and as a source it gets the sum from all replicas. Any
// other target counts as its sum over the replicas, and any other source gets a
// gradient for each component.
//
// On a stream that is bound to a node, that holds for the replicas of all processes.
// They may list their sources in any order: see [Tape.Gradient], [ops.Named] and [Key].
//
// The rules belong to the ops: see [ops.Gradient], [ops.CustomGradient] and
// [ops.StopGradient]. [Check] tests them against central differences.
package autodiff
