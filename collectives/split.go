package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Split divides the ranks into subgroups, one for each colour, and returns r's
// place in its own. A subgroup is numbered by order, and then by rank. A rank
// with a negative colour joins none, and gets nil. A subgroup has rounds of its
// own. In one process it needs no closing. Across processes it is remembered until
// its ranks [Rank.Leave] it or its parent, and a rank can be in 65,536 at most.
//
// Across processes, a Split that is not [Atomic] can fail on some ranks only, like any round. A
// rank that gets an error has left its subgroup, so the others' rounds there do not wait for it.
// So has one whose Atomic Split gives ErrUndecided, whatever [Recall] then says.
func Split(ctx context.Context, r *Rank, colour, order int, opts ...Option) (*Rank, error) {
	c, err := r.begin(round.Split, opts)
	if err != nil {
		return nil, err
	}
	defer r.group.recycle(c, r.cache)
	c.Part, c.At = colour, order
	err = r.perform(ctx, c)
	if c.NewScope == nil { // it has failed, or the colour is negative
		return nil, err
	}
	sub := r.admitted(&c.Admission)
	if err != nil { // an Atomic call is admitted before its verdict
		sub.Leave(err)
		return nil, err
	}
	return sub, nil
}

// The machines make the subgroups, and a split moves no data.
var _ = define(round.Split, definition{})
