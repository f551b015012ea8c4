package moves

import (
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A Block is the calls of consecutive seats that lie in one process, in a round that
// reduces whole buffers. Its size is a power of two and the same for all blocks, so each
// is a subtree of the pairwise tree, and the bits do not change.
//
// The buffers are cut into one share for each call. The i-th call reduces share i of the
// block, goes on with the i-th calls of the other blocks, and copies the result to the
// whole block. So all calls work at once, and no byte leaves the process twice.
type Block struct {
	Srcs, Dsts [][]byte
}

// Reduce is the Stages of the index-th call of b. The seats of j are the blocks, and
// across moves the data between them.
func (b *Block) Reduce(j *Job, index int, across func(*Job)) {
	c, size := j.Call, j.Call.Elem.Size()
	each := (c.Len/len(b.Srcs) + Alignment) &^ (Alignment - 1) * size
	var srcs, dsts [][]byte
	for i, src := range b.Srcs {
		if srcs = append(srcs, Window(src, index*each, each)); len(b.Dsts[i]) > 0 {
			dsts = append(dsts, Window(b.Dsts[i], index*each, each))
		}
	}
	inner := &round.Call{Owner: c.Owner, Rank: j.Seat, Desc: round.Desc{
		Kind: c.Kind, Elem: Accumulator(c.Elem), Op: PartialOp(c.Op), Root: c.Root / len(b.Srcs), Len: len(srcs[0]) / size,
	}}
	if len(dsts) > 0 && inner.Elem == c.Elem {
		inner.Src = dsts[0]
	} else {
		inner.Src = elem.Alloc(inner.Len * inner.Elem.Size())
	}
	if len(dsts) > 0 {
		inner.Dst = inner.Src
	}
	ReducePartly(c, inner.Src, srcs)

	j.Call = inner
	across(j)
	j.Flush()
	if j.Call = c; j.err != nil || len(dsts) == 0 {
		return
	}
	FinishReduction(c, dsts[0], inner.Dst, j.Seats()*len(b.Srcs))
	for _, dst := range dsts[1:] {
		elem.Copy(dst, dsts[0])
	}
}
