package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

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

var _ = define(round.Agree, definition{Collective: allReduceMoves})
