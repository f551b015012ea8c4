package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// AllReduce combines every rank's src, element by element, into every rank's dst.
func AllReduce[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, opts ...Option) error {
	c, err := beginReduction(r, round.AllReduce, src, op, opts)
	if err != nil {
		return err
	}
	c.setDst(elem.Bytes(dst))
	return r.do(ctx, c)
}

var _ = define(round.AllReduce, definition{
	Collective: allReduceMoves,
	describeReplica: func(c *call, _, _ int) {
		c.Len = len(c.Src) / c.Elem.Size()
		c.setDst(c.Dst)
	},
})

var allReduceMoves = moves.Collective{
	Pass: func(p *moves.Pass, lo, hi int) { kernels.Reduce(p.Elem, p.Op, p.Dsts, p.Srcs, lo, hi) },

	Inline: moves.InlineReduced,
	Unpack: func(c *round.Call, p moves.Payload) { moves.FinishReduction(c, c.Dst, p.Data, len(p.Records)) },
	Stages: func(j *moves.Job) { reduceByHalving(j, true, spreadShares) },
	Shared: reduceShared,

	ReducesWhole: true,
}

// reduceShared gives each seat one share of each step's piece of the buffer. A seat's slot
// has the others' shares of its Src, and in the place of its own, its result of the step
// before. So each step is one meeting. A seat with no Dst only helps.
func reduceShared(j *moves.Job) {
	c, boards, n := j.Call, j.Boards, j.Seats()
	share := min(j.ShareBytes(), (len(c.Src)/n+moves.Alignment)&^(moves.Alignment-1))
	srcs, dsts := make([][]byte, n), make([][]byte, 0, 2)
	for at := 0; at < len(c.Src)+n*share; at += n * share {
		for seat := range j.Others {
			copy(boards.Next()[seat*share:], moves.Window(c.Src, at+seat*share, share))
		}
		if !j.Meet() {
			return
		}
		for seat := range j.Others {
			if srcs[seat] = boards.Shown(seat)[j.Seat*share:]; at > 0 {
				copy(moves.Window(c.Dst, at+(seat-n)*share, share), boards.Shown(seat)[seat*share:])
			}
		}
		srcs[j.Seat], dsts = moves.Window(c.Src, at+j.Seat*share, share), append(dsts[:0], boards.Next()[j.Seat*share:])
		if len(c.Dst) > 0 {
			dsts = append(dsts, moves.Window(c.Dst, at+j.Seat*share, share))
		}
		kernels.Reduce(c.Elem, c.Op, dsts, srcs, 0, len(srcs[j.Seat])/c.Elem.Size())
	}
}

// reduceAtOnce is a short cut for the commonest round in one process, a small
// all-reduce of few ranks. It needs no plan, whose memory would have to come from
// another core. It reports whether it has carried out the round.
func reduceAtOnce(calls []*round.Call) bool {
	var dsts, srcs [4][]byte
	first, n := calls[0], len(calls)
	if first.Kind != round.AllReduce || n > len(dsts) || len(first.Src)*n > maxActorBytes {
		return false
	}
	for i, c := range calls {
		dsts[i], srcs[i] = c.Dst, c.Src
	}
	kernels.Reduce(first.Elem, first.Op, dsts[:n], srcs[:n], 0, first.Len)
	for _, c := range calls {
		ownerOf(c).finish(nil)
	}
	return true
}

// spreadShares gives the shares that halving left to every seat, along the way that the sums came.
func spreadShares(j *moves.Job, n int, dst []byte) {
	size := j.Call.Elem.Size()
	larger, own, smaller := blocksAround(j.Seat, j.Seats())
	index := j.Seat - own.first
	for i := index; i < larger.size; i += own.size {
		j.Receive(larger.first+i, share(n, i, larger.size).of(dst, size))
	}
	j.Flush()
	if smaller.size > 0 {
		j.Send(smaller.first+index%smaller.size, share(n, index, own.size).of(dst, size))
	}
	for distance := own.size / 2; distance > 0; distance /= 2 {
		j.Send(own.first+(index^distance), share(n, index, 2*distance).of(dst, size))
		j.Receive(own.first+(index^distance), share(n, index^distance, 2*distance).of(dst, size))
		j.Flush()
	}
	j.Flush()
}
