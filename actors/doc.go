// Package actors lets a program write actors of its own, on one engine or across a job.
//
// An actor is a Go value whose methods run one at a time, so its state needs no lock.
// [Register] its constructor with a [System], [Spawn] it, and call a method by naming it:
//
//	func (c *Counter) Add(ctx *actors.Context, n int) (int, error)
//
//	total, err := actors.Call(ctx, counter, (*Counter).Add, 1)
//
// A method of that form is a handler. [Call] waits for its reply, [Start] returns a
// [Future], and [Tell] wants no reply. One goroutine's messages to an actor are handled
// in the order in which it sent them. Within a process nothing is copied, so leave a
// request alone once it is sent, and do not reply with what a later call will change.
//
// A [Mesh] is a row of actors of one type: one for each replica of a device, each rank of
// a job or each worker. [CallAll] calls them together, and gives each handler a rank for
// collectives with the others.
//
// A panic fails its own call. The actor is then made anew by its constructor, and goes on
// with the messages that were waiting: see [Restarts].
//
// To reach other processes, set the Actors field of package cluster's configuration.
// Everything here is safe for concurrent use.
package actors
