package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// AllGatherInto fills dst with every rank's src, end to end in rank order. The
// lengths may differ, and must add up to len(dst). src may be the rank's own
// part of dst.
func AllGatherInto[T Element](ctx context.Context, r *Rank, dst, src []T, opts ...Option) error {
	c, err := beginWith(r, round.AllGatherInto, src, opts)
	if err != nil {
		return err
	}
	c.Dst = elem.Bytes(dst)
	c.partition(c.Dst, c.Src)
	return r.do(ctx, c)
}

var _ = define(round.AllGatherInto, definition{Collective: moves.Collective{
	Pass: allGatherIntoPass,

	Inline: moves.InlineJoined,
	Unpack: func(c *round.Call, p moves.Payload) { elem.Copy(c.Dst, p.Data) },
	Stages: func(j *moves.Job) { gatherByDoubling(j, moves.Partition(j.Call.Dst, j.Records, j.Call.Elem.Size())) },
	Shared: func(j *moves.Job) { j.GatherShared(moves.Partition(j.Call.Dst, j.Records, j.Call.Elem.Size())) },
	Fits:   func(c *round.Call, r moves.Record) bool { return r.Bytes == r.Part*c.Elem.Size() },
}})

func allGatherIntoPass(p *moves.Pass, lo, hi int) {
	size := p.Elem.Size()
	for lo < hi {
		owner, start, end := p.Part(lo)
		piece := p.Srcs[owner][(lo-start)*size : (min(end, hi)-start)*size]
		for _, dst := range p.Dsts {
			elem.Copy(dst[lo*size:], piece)
		}
		lo = end
	}
}
