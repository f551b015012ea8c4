// Package wiring declares the parts of an engine, as package cluster and the tests
// see them. The root package's Internal gives them out.
package wiring

import (
	"context"
	"log/slog"

	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/scheduler"
)

// An Engine is the parts that a troupe.Engine wires together.
type Engine interface {
	// Rounds returns what the engine makes groups with: its actor system,
	// observer, round timeout and scope limit.
	Rounds() groups.Config
	// Logger is never nil.
	Logger() *slog.Logger
	// Devices returns the devices that ops can be placed on.
	Devices() Devices
	// Scheduler returns what makes the engine's streams.
	Scheduler() Scheduler
	// Snapshot says who waits for whom. A group that has not answered when ctx
	// ends is marked unresponsive.
	Snapshot(ctx context.Context) snapshot.Engine
	// Show adds a node to the snapshots and the metrics, until hide is called.
	Show(node func() snapshot.Node) (hide func(), err error)
	// ShowActors does the same for users' actors. An engine has one set of them at a time.
	// inHandler reports whether its caller is one of them, which Close would wait for.
	ShowActors(actors func() snapshot.Actors, inHandler func() bool) (hide func(), err error)
	// OnClose has Close call f, after it has ended the pending ops and while
	// the actor system still runs. The last added is called first. Whoever
	// closes earlier calls forget, which never waits. Once Close has begun, the
	// error is errs.Closed.
	OnClose(f func() error) (forget func(), err error)
}

// Devices is an engine's devices, with the ways to add those that users write.
type Devices interface {
	dispatch.Set
	// AddCustom adds a device under a name such as CUSTOM:0.
	AddCustom(name string, custom devices.Custom) error
	// AddBackend opens a backend, and adds all its devices or none.
	AddBackend(backend devices.Backend) error
	// Backend returns the backend of a device type, or errs.NotFound.
	Backend(deviceType string) (devices.Backend, error)
}

// A Scheduler makes the streams of one engine.
type Scheduler interface {
	// NewStream returns a stream whose ops are cancelled when ctx ends.
	NewStream(ctx context.Context, options []scheduler.Option) *scheduler.Stream
	// Bind makes the replicas of a new stream part of a group that spans processes.
	// number counts the node's streams since it joined or regrouped, from 1.
	Bind(stream *scheduler.Stream, series groups.Series, number int)
	// Regrouped counts afresh the streams that make unnamed variables, so that a
	// process that makes its model again agrees with one that has just joined.
	Regrouped()
	// Snapshot describes the streams that have ops pending.
	Snapshot() []snapshot.Stream
	// Close refuses new ops, and returns when it has ended all pending ones.
	// Their kernels have been signalled, but may still be running.
	Close()
}
