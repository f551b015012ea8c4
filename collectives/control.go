package collectives

import (
	"cmp"
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Barrier returns once every rank has called it.
func Barrier(ctx context.Context, r *Rank, opts ...Option) error {
	c, err := r.begin(round.Barrier, opts)
	if err != nil {
		return err
	}
	return r.do(ctx, c)
}

var errAborted = errs.New(context.Canceled, "aborted")

// Abort stands in for r's next collective with the given key, and fails that
// round on the other ranks with cause, or with context.Canceled if cause is nil.
// In a [Quorum] round it only leaves r out. It does not wait for the others.
func Abort(r *Rank, cause error, opts ...Option) error {
	c, err := r.begin(round.Skip, opts)
	if err != nil {
		return err
	}
	c.Blocking, c.Withdrawn = false, cmp.Or(cause, errAborted)
	return r.do(context.Background(), c)
}

// Resync realigns ranks that no longer know which calls meet. Once every rank
// has called it, all other open rounds fail and every count starts again.
// Resyncs have a count of their own, so they meet however far the ranks drifted.
func Resync(ctx context.Context, r *Rank) error {
	c, err := r.begin(round.Resync, nil)
	if err != nil {
		return err
	}
	return r.do(ctx, c)
}

// Agree reports whether every rank voted true. No two ranks get different
// verdicts. After an error no rank has been told true, unless it is ErrUndecided.
func Agree(ctx context.Context, r *Rank, vote bool, opts ...Option) (bool, error) {
	c, err := r.begin(round.Agree, opts)
	if err != nil {
		return false, err
	}
	votes := []bool{vote}
	c.Elem, c.Op, c.Len, c.Atomic = elem.Bool, elem.All, 1, true
	c.Src, c.Dst = elem.Bytes(votes), elem.Bytes(votes)
	if err := r.do(ctx, c); err != nil {
		return false, err
	}
	return votes[0], nil
}

// Split divides the ranks into subgroups, one for each colour, and returns r's
// place in its own. A subgroup is numbered by order, and then by rank. A rank
// with a negative colour joins none, and gets nil. A subgroup has rounds of its
// own. In one process it needs no closing. Across processes it is remembered until
// its ranks [Rank.Leave] it or its parent, and a rank can be in 65,536 at most.
func Split(ctx context.Context, r *Rank, colour, order int, opts ...Option) (*Rank, error) {
	c, err := r.begin(round.Split, opts)
	if err != nil {
		return nil, err
	}
	defer r.group.recycle(c, r.cache)
	c.Part, c.At = colour, order
	if err := r.exchange(ctx, c); err != nil || colour < 0 {
		return nil, err
	}
	return r.admitted(&c.Admission), nil
}
