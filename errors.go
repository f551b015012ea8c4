package troupe

import "github.com/troupe-engine/troupe/internal/errs"

// The kinds of error that every package reports, to match with errors.Is. Work
// that was cancelled or ran out of time matches context.Canceled or
// context.DeadlineExceeded instead, and the error of a user's function comes
// back wrapped, with no kind added.
var (
	// ErrInvalidArgument is a mistake in the call itself.
	ErrInvalidArgument = errs.InvalidArgument
	// ErrNotFound is a name or a variable that does not exist.
	ErrNotFound = errs.NotFound
	// ErrAlreadyExists is a name that is taken.
	ErrAlreadyExists = errs.AlreadyExists
	// ErrFailedPrecondition is a call at the wrong time, as after Close.
	ErrFailedPrecondition = errs.FailedPrecondition
	// ErrUnavailable is a peer or a library that cannot be reached.
	ErrUnavailable = errs.Unavailable
	// ErrResourceExhausted is a limit that was reached.
	ErrResourceExhausted = errs.ResourceExhausted
	// ErrInternal is a panic or a runtime.Goexit. The text has the stack.
	ErrInternal = errs.Internal
)
