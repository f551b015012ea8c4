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
		Shared: reduceScatterShared,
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

// cutParts returns each seat's part of the Src, and the length of the longest.
func cutParts(j *moves.Job) (parts [][]byte, longest int) {
	parts = moves.Partition(j.Call.Src, j.Records, j.Call.Elem.Size())
	for _, part := range parts {
		longest = max(longest, len(part))
	}
	return parts, longest
}

// reduceScatterStages sends each part straight to its owner, a window at a time.
func reduceScatterStages(j *moves.Job) {
	// Only a power of two of seats is a subtree of the pairwise tree.
	if perHost := j.PerHost & -j.PerHost; perHost > 1 && j.PerHost < j.Seats() {
		reduceScatterByHost(j, perHost)
		return
	}
	c, size := j.Call, j.Call.Elem.Size()
	parts, longest := cutParts(j)
	window := max(j.Segment()/j.Seats()/size, 1) * size
	for at := 0; at < longest; at += window {
		dst := moves.Window(c.Dst, at, window)
		columns := j.Columns(len(dst))
		columns[j.Seat] = moves.Window(parts[j.Seat], at, window)
		for seat := range j.Others {
			j.Send(seat, moves.Window(parts[seat], at, window))
			j.Receive(seat, columns[seat])
		}
		if !j.Flush() {
			return
		}
		kernels.Reduce(c.Elem, c.Op, [][]byte{dst}, columns, 0, len(dst)/size)
	}
}

// reduceScatterByHost has each host reduce its own Srcs first. A seat does so for the
// owners that have its place in their hosts, and sends them the partial results.
func reduceScatterByHost(j *moves.Job, perHost int) {
	c := j.Call
	size, wide := c.Elem.Size(), moves.Accumulator(c.Elem).Size()
	within, between := j.Lines(perHost)
	parts, longest := cutParts(j)
	window := max(j.Segment()/j.Seats()/wide, 1) * size
	room := window / size * wide
	scratch := j.Scratch((j.Seats() + 2*between.Len) * room)
	for at := 0; at < longest; at += window {
		free := scratch
		take := func(bytes int) (b []byte) {
			b, free = free[:bytes], free[room:]
			return b
		}
		srcs := make([][][]byte, between.Len) // by the owner's host, and then by seat of this one
		for i := range within.Len {
			for host := range srcs {
				piece := moves.Window(parts[between.Seat(host)], at, window)
				if i != within.Own {
					piece = take(len(piece))
					j.Send(within.Seat(i), moves.Window(parts[host*perHost+i], at, window))
					j.Receive(within.Seat(i), piece)
				}
				srcs[host] = append(srcs[host], piece)
			}
		}
		if !j.Flush() {
			return
		}
		dst, partials := moves.Window(c.Dst, at, window), make([][]byte, between.Len)
		for host := range srcs {
			partials[host] = take(len(srcs[host][0]) / size * wide)
			if moves.ReducePartly(c, partials[host], srcs[host]); host != between.Own {
				j.Send(between.Seat(host), partials[host])
				partials[host] = take(len(dst) / size * wide)
				j.Receive(between.Seat(host), partials[host])
			}
		}
		if !j.Flush() {
			return
		}
		moves.CombineAll(c, partials[0], partials)
		moves.FinishReduction(c, dst, partials[0], j.Seats())
	}
}

// reduceScatterShared shows a piece of every other seat's part in each step.
func reduceScatterShared(j *moves.Job) {
	c, share := j.Call, j.ShareBytes()
	parts, longest := cutParts(j)
	srcs := make([][]byte, len(parts))
	for at := 0; at < longest; at += share {
		for seat := range j.Others {
			copy(j.Boards.Next()[seat*share:], moves.Window(parts[seat], at, share))
		}
		if !j.Meet() {
			return
		}
		for seat := range j.Others {
			srcs[seat] = j.Boards.Shown(seat)[j.Seat*share:]
		}
		dst := moves.Window(c.Dst, at, share)
		srcs[j.Seat] = moves.Window(parts[j.Seat], at, share)
		kernels.Reduce(c.Elem, c.Op, [][]byte{dst}, srcs, 0, len(dst)/c.Elem.Size())
	}
}
