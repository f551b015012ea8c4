package round

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Causes that callers tell apart. Package collectives exports them.
var (
	ErrMismatch  = errs.Mismatch
	ErrPeerLost  = errs.PeerLost
	ErrLeftOut   = errs.LeftOut
	ErrOutOfStep = errs.OutOfStep
)

// Other causes, which read the same on every transport.
var (
	ErrLeft         = errs.New(errs.FailedPrecondition, "it has ended its part, and makes no more calls")
	ErrBusyKey      = errs.New(errs.FailedPrecondition, "another call of this rank is waiting on the same key; concurrent calls need different keys")
	ErrResynced     = errs.New(errs.FailedPrecondition, "a resync ended the round")
	ErrTimeout      = errs.New(context.DeadlineExceeded, "%v: the call has no deadline, so the group's timeout applied", context.DeadlineExceeded)
	ErrTooManyCalls = errs.New(errs.ResourceExhausted, "%d calls are already waiting in this group", MaxPending)
	ErrLagging      = errs.New(ErrOutOfStep, "out of step: rounds of too many keys have ended without it; every rank must call Resync")
	ErrFellBehind   = errs.New(errs.Unavailable, "it fell behind: it has yet to leave too many scopes that their openers have left")

	ErrForgotten = errs.New(errs.FailedPrecondition, "the round ended long before this rank came to it")
)

// Nobody is the Rank of a failure that no one rank caused.
const Nobody = -1

// A Failure is why a call failed. Calls of one round share it.
type Failure struct {
	Kind    Kind  // of the round, or Skip if nobody described it
	Rank    int   // who caused it, or Nobody
	Missing []int // who had not come, ascending
	Cause   error
}

// Mismatch is the cause when two ranks describe one round differently.
func Mismatch(rankA int, a Desc, rankB int, b Desc) error {
	if rankA > rankB {
		rankA, a, rankB, b = rankB, b, rankA, a
	}
	return errs.New(ErrMismatch, "%v: rank %d brought %v; rank %d brought %v", ErrMismatch, rankA, a, rankB, b)
}

// BadPartition is the cause when the ranks' parts do not add up to the whole.
func BadPartition(parts []int, whole int) error {
	return errs.New(ErrMismatch, "%v: they brought parts of lengths %v, which do not add up to %d", ErrMismatch, parts, whole)
}

// Misplaced is the cause when a rank works in place at the wrong offset.
func Misplaced(at, want int) error {
	return errs.Invalid("dst and src overlap at element %d, but this rank's part starts at element %d", at, want)
}

// TooManyScopes is the cause when a Run or Open would pass the limit.
func TooManyScopes(limit int) error {
	return errs.New(errs.ResourceExhausted, "%d scopes are already open in this group", limit)
}

// LeftOut is what a rank is told when a quorum round goes on without it. why
// is its own reason for dropping out, or nil if it was late.
func LeftOut(kind Kind, rank int, why error) *Failure {
	cause := errs.New(ErrLeftOut, "%v: it came after the cut-off", ErrLeftOut)
	if why != nil {
		cause = errs.New(ErrLeftOut, "%v: %w", ErrLeftOut, why)
	}
	return &Failure{Kind: kind, Rank: rank, Cause: cause}
}

// IsDeadline reports whether cause is a deadline that passed.
func IsDeadline(cause error) bool { return errors.Is(cause, context.DeadlineExceeded) }

// Forgotten is the answer to a call whose round is no longer remembered. last is the
// failure of the latest such round with its key, or nil.
func Forgotten(c *Call, last *Failure) *Failure {
	switch {
	case c.Kind == Skip:
		return nil
	case c.Quorum > 0 && c.Rank != c.Root:
		return LeftOut(c.Kind, c.Rank, nil)
	case last == nil:
		return &Failure{Rank: c.Rank, Cause: ErrForgotten}
	}
	return &Failure{Rank: c.Rank, Cause: fmt.Errorf("%w; it or a later one failed with: %w", ErrForgotten, last.Cause)}
}

// QuorumCulprit returns whom to blame when a quorum fails because a rank has dropped out.
// One whose deadline passed while it waited for others is not at fault.
func QuorumCulprit(root, dropped int, missing []int, cause error) int {
	if dropped != root && len(missing) > 0 && !slices.Contains(missing, dropped) && IsDeadline(cause) {
		return Nobody
	}
	return dropped
}
