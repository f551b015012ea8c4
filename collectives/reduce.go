package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Reduce combines every rank's src, element by element, into the root's dst.
// On other ranks dst is ignored, and may be nil.
func Reduce[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, root int, opts ...Option) error {
	c, err := beginReduction(r, round.Reduce, src, op, opts)
	if err != nil {
		return err
	}
	c.setRoot(root, r.size)
	if r.id == root {
		c.setDst(elem.Bytes(dst))
	}
	return r.do(ctx, c)
}

var _ = define(round.Reduce, definition{Collective: moves.Collective{
	Pass: func(p *moves.Pass, lo, hi int) { kernels.Reduce(p.Elem, p.Op, p.Dsts[p.Root:][:1], p.Srcs, lo, hi) },

	Inline: moves.InlineReduced,
	Unpack: func(c *round.Call, p moves.Payload) {
		if c.Rank == c.Root {
			moves.FinishReduction(c, c.Dst, p.Data, len(p.Records))
		}
	},
	Stages: func(j *moves.Job) { reduceByHalving(j, j.Seat == j.Call.Root, collectShares) },
	Shared: reduceShared,

	ReducesWhole: true,
}})

// collectShares brings the shares that halving left to the root.
func collectShares(j *moves.Job, n int, dst []byte) {
	root, size := j.Call.Root, j.Call.Elem.Size()
	_, largest, _ := blocksAround(0, j.Seats())
	for seat := range largest.size {
		switch piece := share(n, seat, largest.size).of(dst, size); {
		case seat == root:
		case j.Seat == root:
			j.Receive(seat, piece)
		case j.Seat == seat:
			j.Send(root, piece)
		}
	}
	j.Flush()
}
