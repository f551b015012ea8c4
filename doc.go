// Package troupe runs tensor ops and collectives on many devices at once,
// inside a Go program. Every device is an actor.
//
// An op or a round gives the right answer or a clear error, a failure costs
// only that op or round, and [Engine.Close] leaves nothing running.
//
// There are two ways in. [Engine.NewGroup] gives ranks that exchange plain
// slices through package collectives. [Engine.Stream] runs the tensor ops of
// package ops on a device, such as one from [Engine.Parallel]. Package actors
// runs a program's own actors on an engine.
//
// An engine changes no process-wide state, opens no port, and logs nothing
// unless it is given a logger. Its methods are safe for concurrent use.
// Options turn on OpenTelemetry metrics and spans, and [Engine.DebugHandler] shows
// who is waiting for whom.
package troupe
