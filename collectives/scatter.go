package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Scatter returns to rank i a copy of the root's parts[i]. Lengths may differ.
// On other ranks parts is ignored, and may be nil.
func Scatter[T Element](ctx context.Context, r *Rank, parts [][]T, root int, opts ...Option) ([]T, error) {
	c, err := beginWith[T](r, round.Scatter, nil, opts)
	if err != nil {
		return nil, err
	}
	c.setRoot(root, r.size)
	if r.id == root {
		c.Parts = untyped(parts)
		c.refuse(checkParts(len(parts), r.size))
	}
	return onlyPart[T](r.fetch(ctx, c))
}

var _ = define(round.Scatter, definition{Collective: moves.Collective{
	Collect: func(p *moves.Pass, seat int) ([][]byte, []int) { return [][]byte{p.Members[p.Root].Parts[seat]}, nil },
	Stages: func(j *moves.Job) {
		if c := j.Call; exchangeParts(j, func(seat int) bool { return seat == c.Root }) {
			c.Got = c.Got[c.Root:][:1]
		}
	},
}})
