package collectives

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A rank that has voted may not return before it knows the verdict, so asking
// outlasts its context by verdictGrace, and takes verdictLimit at most.
const (
	verdictGrace = time.Second
	verdictLimit = 30 * time.Second
)

var errVotedDown = errs.New(errs.Unavailable, "another rank gave up on the round before it was decided")

// performAtomically is perform for an Atomic round across processes. Results
// wait in a copy. Each rank that has them votes; one that hears every vote
// proposes success, one that gives up proposes failure, and the first proposal
// that the membership receives holds for all.
func (r *Rank) performAtomically(ctx context.Context, c *call) error {
	dst := c.Dst
	c.Dst = elem.Alloc(len(dst))
	r.post(c)
	r.await(ctx, c)
	if c.Ballot == nil {
		return c.err()
	}

	ask := verdictRequest{r.group.network, *c.Ballot, c.Kind != round.Agree || c.Dst[0] != 0}
	committed, err := ask.propose(ctx, c.failure == nil)
	switch {
	case err != nil:
		return newRoundError(c.Kind, c.Key, &round.Failure{Rank: round.Nobody, Cause: &undecided{ask, err}})
	case committed && c.Kind == round.Transfer:
		copy(dst, c.Dst[:c.Filled])
		return nil
	case committed:
		copy(dst, c.Dst)
		return nil
	case c.failure == nil:
		return newRoundError(c.Kind, c.Key, &round.Failure{Rank: round.Nobody, Cause: errVotedDown})
	}
	return c.err()
}

// A verdictRequest is how to learn the verdict of one round.
type verdictRequest struct {
	network     groups.Network
	ballot      round.Ballot
	ifCommitted bool
}

// propose goes on for verdictGrace after ctx has ended.
func (q verdictRequest) propose(ctx context.Context, commit bool) (bool, error) {
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), verdictLimit)
	defer cancel()
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(verdictGrace):
			cancel()
		case <-asking.Done():
		}
	})
	defer stop()
	return q.network.Decide(asking, q.ballot, commit)
}

type undecided struct {
	verdictRequest
	why error
}

func (u *undecided) Error() string {
	if errors.Is(u.why, ErrUndecided) {
		return u.why.Error()
	}
	return fmt.Sprintf("%v: %v", ErrUndecided, u.why)
}

// Unwrap leaves out why, so that nobody takes the error for a plain failure.
func (u *undecided) Unwrap() error { return ErrUndecided }

// undecidedElsewhere is another call's ErrUndecided, as the cause of a Leave or a cancel
// that has failed this one. It hides that kind, or Recall would give the other's verdict.
type undecidedElsewhere struct{ error }

func (e undecidedElsewhere) Is(target error) bool {
	return target != ErrUndecided && errors.Is(e.error, target)
}

// Recall asks again for the verdict that a call could not learn. err is that
// call's ErrUndecided. For an [Agree] the result is what the other ranks were
// told, and for an [Atomic] round it is whether they succeeded; its dst stays
// untouched. It also works after the ranks have regrouped.
func Recall(ctx context.Context, err error) (bool, error) {
	u, ok := errors.AsType[*undecided](err)
	switch {
	case ctx == nil:
		return false, errNoContext
	case !ok:
		return false, errs.Invalid("recall: the error is not an ErrUndecided from a call in this process: %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, verdictLimit)
	defer cancel()
	committed, err := u.network.Decide(ctx, u.ballot, false)
	if err != nil {
		return false, &undecided{u.verdictRequest, err}
	}
	return committed && u.ifCommitted, nil
}
