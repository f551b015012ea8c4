package netround

import (
	"math/bits"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Large reductions run by recursive halving and doubling, at distances 1, 2, 4….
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
	if half >= 16*Alignment {
		half &^= Alignment - 1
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

func (j *Job) reduce() {
	c := j.Call
	size, wide := c.Elem.Size(), accumulator(c.Elem).Size()
	wantsResult := c.Kind != round.Reduce || c.Rank == c.Root
	for lo := 0; lo < c.Len && j.err == nil; lo += segmentBytes / wide {
		segment := span{lo, min(lo+segmentBytes/wide, c.Len)}
		n, src := segment.hi-lo, segment.of(c.Src, size)
		var work, dst []byte
		if wantsResult && size == wide {
			dst = segment.of(c.Dst, size)
			work = dst
		} else {
			scratch := j.pipes.Scratch(n * (wide + size))
			work, dst = scratch[:n*wide], scratch[n*wide:]
			if wantsResult {
				dst = segment.of(c.Dst, size)
			}
		}
		if size != wide {
			widen(c.Elem, work, src)
			src = work
		}
		j.halve(n, dst, work, src)
		if c.Kind == round.Reduce {
			j.collect(n, dst)
		} else {
			j.double(n, dst)
		}
	}
}

// halve leaves each seat of the largest block with its share of the result in dst.
func (j *Job) halve(n int, dst, work, src []byte) {
	c := j.Call
	wide := accumulator(c.Elem).Size()
	larger, own, smaller := blocksAround(j.seat, len(j.seats))
	index := j.seat - own.first
	for distance := 1; distance < own.size; distance *= 2 {
		kept, given := share(n, index, 2*distance), share(n, index^distance, 2*distance)
		j.send(own.first+(index^distance), given.of(src, wide))
		j.receiveFolded(own.first+(index^distance), kept.of(work, wide), kept.of(src, wide))
		j.flush()
		src = work
	}
	mine := share(n, index, own.size)
	if smaller.size > 0 {
		j.receiveFolded(smaller.first+index%smaller.size, mine.of(work, wide), mine.of(src, wide))
		j.flush()
		src = work
	}
	for i := index; i < larger.size; i += own.size {
		j.send(larger.first+i, share(n, i, larger.size).of(src, wide))
	}
	if j.flush() && larger.size == 0 {
		conclude(c, mine.of(dst, c.Elem.Size()), mine.of(src, wide), len(j.seats))
	}
}

// double spreads the shares to every seat, along the way that the sums came.
func (j *Job) double(n int, dst []byte) {
	size := j.Call.Elem.Size()
	larger, own, smaller := blocksAround(j.seat, len(j.seats))
	index := j.seat - own.first
	for i := index; i < larger.size; i += own.size {
		j.receive(larger.first+i, share(n, i, larger.size).of(dst, size))
	}
	j.flush()
	if smaller.size > 0 {
		j.send(smaller.first+index%smaller.size, share(n, index, own.size).of(dst, size))
	}
	for distance := own.size / 2; distance > 0; distance /= 2 {
		j.send(own.first+(index^distance), share(n, index, 2*distance).of(dst, size))
		j.receive(own.first+(index^distance), share(n, index^distance, 2*distance).of(dst, size))
		j.flush()
	}
	j.flush()
}

// collect brings the shares to the root.
func (j *Job) collect(n int, dst []byte) {
	root, size := j.Call.Root, j.Call.Elem.Size()
	_, largest, _ := blocksAround(0, len(j.seats))
	for seat := range largest.size {
		switch piece := share(n, seat, largest.size).of(dst, size); {
		case seat == root:
		case j.seat == root:
			j.receive(seat, piece)
		case j.seat == seat:
			j.send(root, piece)
		}
	}
	j.flush()
}
