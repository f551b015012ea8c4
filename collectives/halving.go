package collectives

import (
	"math/bits"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
)

// Between processes, large reductions run by recursive halving and doubling, at distances 1, 2, 4….
// That follows the pairwise tree, takes 2 log n stages, and sends 2(n-1)/n of
// the buffer, which is the least possible.
//
// A count that is no power of two is cut into blocks that are, largest first:
// 7 is 4+2+1. Each block halves on its own. Then the sums pass from the smallest
// block to the largest, which is the tree's order, and the results pass back.

// A block is a run of seats whose size is a power of two. Size 0 means none.
type block struct{ first, size int }

// blocksAround returns the block of a seat, and those before and after it.
func blocksAround(seat, seats int) (larger, own, smaller block) {
	largest := func(first int) block {
		if first == seats {
			return block{}
		}
		return block{first, 1 << (bits.Len(uint(seats-first)) - 1)}
	}
	for own = largest(0); seat >= own.first+own.size; own = largest(own.first + own.size) {
		larger = own
	}
	return larger, own, largest(own.first + own.size)
}

// A span is a range of elements.
type span struct{ lo, hi int }

func (s span) of(b []byte, size int) []byte { return b[s.lo*size : s.hi*size] }

// middle keeps the halves aligned, unless that would make them far from even.
func (s span) middle() int {
	half := (s.hi - s.lo) / 2
	if half >= 16*moves.Alignment {
		half &^= moves.Alignment - 1
	}
	return s.lo + half
}

// share returns what a seat is left with after halving n elements among size
// seats. It lies inside its share among fewer.
func share(n, index, size int) span {
	s := span{0, n}
	for distance := 1; distance < size; distance *= 2 {
		if middle := s.middle(); index&distance == 0 {
			s.hi = middle
		} else {
			s.lo = middle
		}
	}
	return s
}

// reduceByHalving reduces one segment at a time. deliver takes the shares of its n
// elements to the seats that want the result, which get it in dst.
func reduceByHalving(j *moves.Job, wantsResult bool, deliver func(j *moves.Job, n int, dst []byte)) {
	c := j.Call
	size, wide := c.Elem.Size(), moves.Accumulator(c.Elem).Size()
	for lo, each := 0, j.Segment()/wide; lo < c.Len && j.Flush(); lo += each {
		segment := span{lo, min(lo+each, c.Len)}
		n, src := segment.hi-lo, segment.of(c.Src, size)
		var work, dst []byte
		if wantsResult && size == wide {
			dst = segment.of(c.Dst, size)
			work = dst
		} else {
			scratch := j.Scratch(n * (wide + size))
			work, dst = scratch[:n*wide], scratch[n*wide:]
			if wantsResult {
				dst = segment.of(c.Dst, size)
			}
		}
		if size != wide {
			moves.Widen(c.Elem, work, src)
			src = work
		}
		halve(j, n, dst, work, src)
		deliver(j, n, dst)
	}
}

// halve leaves each seat of the largest block with its share of the result in dst.
func halve(j *moves.Job, n int, dst, work, src []byte) {
	c := j.Call
	wide := moves.Accumulator(c.Elem).Size()
	larger, own, smaller := blocksAround(j.Seat, j.Seats())
	index := j.Seat - own.first
	for distance := 1; distance < own.size; distance *= 2 {
		kept, given := share(n, index, 2*distance), share(n, index^distance, 2*distance)
		j.Send(own.first+(index^distance), given.of(src, wide))
		j.ReceiveCombined(own.first+(index^distance), kept.of(work, wide), kept.of(src, wide))
		j.Flush()
		src = work
	}
	mine := share(n, index, own.size)
	if smaller.size > 0 {
		j.ReceiveCombined(smaller.first+index%smaller.size, mine.of(work, wide), mine.of(src, wide))
		j.Flush()
		src = work
	}
	for i := index; i < larger.size; i += own.size {
		j.Send(larger.first+i, share(n, i, larger.size).of(src, wide))
	}
	if j.Flush() && larger.size == 0 {
		moves.FinishReduction(c, mine.of(dst, c.Elem.Size()), mine.of(src, wide), j.Seats())
	}
}
