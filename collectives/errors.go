package collectives

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Causes to match with errors.Is. Each also matches one of the engine's kinds.
var (
	// ErrMismatch is an invalid argument: the ranks described one round differently.
	ErrMismatch = round.ErrMismatch
	// ErrPeerLost is unavailable: a rank that the round needs has died or been cut off.
	ErrPeerLost = round.ErrPeerLost
	// ErrLeftOut is unavailable: a [Quorum] round goes on without the caller.
	ErrLeftOut = round.ErrLeftOut
	// ErrOutOfStep is a failed precondition: a rank has missed the rounds of more than
	// 65,536 keys, and rounds that need it fail until a [Resync].
	ErrOutOfStep = round.ErrOutOfStep
	// ErrUndecided is unavailable: this rank voted in an [Agree] or [Atomic] round
	// across processes, and could not learn the verdict. [Recall] asks again.
	ErrUndecided = errs.Undecided
)

var (
	errGroupClosed  = errs.New(errs.FailedPrecondition, "the group is closed")
	errGroupClosing = errs.New(context.Canceled, "cancelled because the group closed")
	errNoGroup      = errs.Invalid("the group is nil or did not come from an engine")
	errNoRank       = errs.Invalid("the rank is nil or did not come from a group")
	errNoContext    = errs.Invalid("the context is nil")
	errNoFunction   = errs.Invalid("the function is nil")
)

// A RoundError says why a round failed.
type RoundError struct {
	Collective string // such as "all-reduce" or "send"
	Key        string
	Rank       int   // who caused it, or -1
	Missing    []int // who had not arrived, ascending; a list of over 64 is shared, so do not change it
	Err        error

	processOf func(rank int) int // nil in one process
	peer      string             // of a send or a receive, as in " to rank 2"
	leftOut   bool               // of the caller itself, whose Rank a subgroup may have renumbered
}

// maxRanksNamed keeps the text of an error in a huge group readable.
const maxRanksNamed = 32

// maxRanksCopied keeps the errors of one round from taking memory by the square of its ranks.
const maxRanksCopied = 64

func (e *RoundError) Error() string {
	var b strings.Builder
	b.WriteString(e.Collective)
	if e.Key != "" {
		fmt.Fprintf(&b, " %q", e.Key)
	}
	b.WriteString(e.peer + " failed")
	if named := e.Missing[:min(len(e.Missing), maxRanksNamed)]; len(named) > 0 {
		fmt.Fprintf(&b, " while waiting for ranks %v", named)
		if processes := e.processes(named...); processes != nil {
			fmt.Fprintf(&b, " (processes %v)", processes)
		}
		if more := len(e.Missing) - len(named); more > 0 {
			fmt.Fprintf(&b, " and %d more", more)
		}
	}
	if e.Rank >= 0 {
		fmt.Fprintf(&b, ": rank %d", e.Rank)
		if processes := e.processes(e.Rank); processes != nil {
			fmt.Fprintf(&b, " (process %d)", processes[0])
		}
	}
	fmt.Fprintf(&b, ": %v", e.Err)
	return b.String()
}

// processes returns those of ranks, unless their numbers are the same.
func (e *RoundError) processes(ranks ...int) []int {
	if e.processOf == nil {
		return nil
	}
	processes := make([]int, len(ranks))
	for i, rank := range ranks {
		processes[i] = e.processOf(rank)
	}
	if slices.Equal(processes, ranks) {
		return nil
	}
	return processes
}

// Unwrap returns the cause.
func (e *RoundError) Unwrap() error { return e.Err }

// newRoundError gives each caller an error of its own, which it may change.
func newRoundError(kind round.Kind, key string, f *round.Failure) *RoundError {
	err := &RoundError{Collective: kind.String(), Key: key, Rank: f.Rank, Missing: slices.Clip(f.Missing), Err: f.Cause}
	if len(f.Missing) <= maxRanksCopied {
		err.Missing = slices.Clone(f.Missing)
	}
	if errors.Is(f.Cause, errs.Blameless) {
		err.Rank = round.Nobody
	}
	return err
}

// onlyLeftOut reports whether all that err says is that a quorum went on
// without the rank that got it.
func onlyLeftOut(err error) bool {
	switch err := err.(type) {
	case *RoundError:
		return err.leftOut
	case interface{ Unwrap() error }:
		return onlyLeftOut(err.Unwrap())
	case interface{ Unwrap() []error }:
		joined := err.Unwrap()
		return len(joined) > 0 && !slices.ContainsFunc(joined, func(err error) bool { return !onlyLeftOut(err) })
	}
	return false
}
