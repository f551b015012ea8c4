// Package engineapi is how a package above the root one, such as cluster,
// reaches the inside of an engine.
package engineapi

import (
	"context"
	"log/slog"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/streamapi"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
)

// Of returns the inside of a *troupe.Engine, or an error if New did not make
// it. Importing the root package sets it.
var Of func(engine any) (Engine, error)

// An Engine is the parts that a troupe.Engine wires together.
type Engine interface {
	// Rounds returns what the engine makes groups with: its actor system, round
	// timeout and scope limit.
	Rounds() groups.Config
	// Logger is never nil.
	Logger() *slog.Logger
	Devices() dispatch.Set
	Scheduler() streamapi.Scheduler
	// Snapshot says who waits for whom. A group that has not answered when ctx
	// ends is marked unresponsive.
	Snapshot(ctx context.Context) snapshot.Engine
	// OnClose has Close call f, after it has ended the pending ops and while
	// the actor system still runs. The last added is called first. Whoever
	// closes earlier calls forget, which never waits. Once Close has begun, the
	// error is errs.Closed.
	OnClose(f func() error) (forget func(), err error)
}
