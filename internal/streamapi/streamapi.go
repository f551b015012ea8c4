// Package streamapi is how the engine reaches the unexported side of package
// scheduler.
package streamapi

import (
	"context"

	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
)

// Start returns a scheduler for devices. Importing package scheduler sets it.
var Start func(devices dispatch.Set, observer *observe.Observer) Scheduler

// A Scheduler makes the streams of one engine.
type Scheduler interface {
	// NewStream takes a []scheduler.Option and returns a *scheduler.Stream.
	NewStream(ctx context.Context, options any) any
	// Bind makes the replicas of a new stream part of a group that spans processes.
	Bind(stream any, series groups.Series)
	// Snapshot describes the streams that have ops pending.
	Snapshot() []snapshot.Stream
	// Close refuses new ops, and returns when it has ended all pending ones.
	// Their kernels have been signalled, but may still be running.
	Close()
}
