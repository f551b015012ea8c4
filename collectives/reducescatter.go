package collectives

import (
	"context"
	"sync"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// ReduceScatter combines every rank's src, and divides the result in rank
// order: each rank takes the next len(dst) elements. Those lengths may differ,
// and must add up to len(src). dst may be the rank's own part of src.
func ReduceScatter[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, opts ...Option) error {
	c, err := beginReduction(r, round.ReduceScatter, src, op, opts)
	if err != nil {
		return err
	}
	c.Dst = elem.Bytes(dst)
	c.partition(c.Src, c.Dst)
	return r.do(ctx, c)
}

var _ = define(round.ReduceScatter, definition{
	Collective: moves.Collective{
		Pass: reduceScatterPass,

		Inline: moves.InlineReduced,
		Unpack: func(c *round.Call, p moves.Payload) {
			parts := moves.Partition(p.Data, p.Records, moves.Accumulator(c.Elem).Size())
			moves.FinishReduction(c, c.Dst, parts[p.Seat], len(parts))
		},
		Stages: reduceScatterStages,
	},
	describeReplica: func(c *call, _, _ int) { c.partition(c.Src, c.Dst) },
})

// sliceLists keeps reduceScatterPass from allocating a list for each range.
var sliceLists = sync.Pool{New: func() any { return new([][]byte) }}

func reduceScatterPass(p *moves.Pass, lo, hi int) {
	list := sliceLists.Get().(*[][]byte)
	defer sliceLists.Put(list)
	for lo < hi {
		owner, start, end := p.Part(lo)
		srcs := (*list)[:0]
		for _, src := range p.Srcs {
			srcs = append(srcs, src[start*p.Elem.Size():])
		}
		kernels.Reduce(p.Elem, p.Op, p.Dsts[owner:][:1], srcs, lo-start, min(end, hi)-start)
		clear(srcs)
		*list, lo = srcs, end
	}
}

// reduceScatterStages sends each part straight to its owner, a window at a time.
func reduceScatterStages(j *moves.Job) {
	c, size := j.Call, j.Call.Elem.Size()
	parts, longest := moves.Partition(c.Src, j.Records, size), 0
	for _, part := range parts {
		longest = max(longest, len(part))
	}
	window := max(j.Segment()/j.Seats()/size, 1) * size
	cut := func(part []byte, at int) []byte { return part[min(at, len(part)):min(at+window, len(part))] }
	for at := 0; at < longest; at += window {
		dst := cut(c.Dst, at)
		columns := j.Columns(len(dst))
		columns[j.Seat] = cut(parts[j.Seat], at)
		for seat := range j.Others {
			j.Send(seat, cut(parts[seat], at))
			j.Receive(seat, columns[seat])
		}
		if !j.Flush() {
			return
		}
		kernels.Reduce(c.Elem, c.Op, [][]byte{dst}, columns, 0, len(dst)/size)
	}
}
