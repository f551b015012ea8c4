package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Scan sets the dst of rank i to what AllReduce would give among ranks 0 to i.
func Scan[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, opts ...Option) error {
	c, err := beginReduction(r, round.Scan, src, op, opts)
	if err != nil {
		return err
	}
	c.setDst(elem.Bytes(dst))
	return r.do(ctx, c)
}

var _ = define(round.Scan, definition{Collective: moves.Collective{
	Pass:   scanPass,
	Stages: func(j *moves.Job) { j.RunPass(scanPass) },
}})

func scanPass(p *moves.Pass, lo, hi int) { kernels.Scan(p.Elem, p.Op, p.Dsts, p.Srcs, lo, hi) }
