package actors

import (
	"context"
	"errors"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Causes to match with errors.Is. Each is also a failed precondition.
var (
	// ErrStopped says that the actor has stopped, or that its system has closed.
	ErrStopped = errs.Stopped
	// ErrDeadlock fails a call that could be handled only after its own caller had
	// finished, as when a handler calls its own actor.
	ErrDeadlock = errs.Deadlock
)

var (
	errClosed    = errs.New(ErrStopped, "the system of actors is closed")
	errNoSystem  = errs.Invalid("the system is nil or did not come from New")
	errNoContext = errs.Invalid("the context is nil")
	errNoHandler = errs.Invalid("the Context did not come from an actor")
	errNoRef     = errs.Invalid("the Ref did not come from Spawn, Find or a message")
	errNoMesh    = errs.Invalid("the Mesh did not come from SpawnMesh, FindMesh or a message")
	errReturned  = errs.New(context.Canceled, "the handler has returned")
)

// calleeLost reports whether a wait under ctx failed for the loss of the process that was asked.
// The loss of another may be why ctx ended.
func calleeLost(ctx context.Context, err error) bool {
	return errors.Is(err, errs.PeerLost) && !errors.Is(err, ctx.Err())
}

// stopped returns the cause of an actor's stop.
func stopped(format string, args ...any) error {
	return errs.New(ErrStopped, "the actor has stopped: "+format, args...)
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return errNoContext
	}
	return errs.FromContext(ctx)
}
