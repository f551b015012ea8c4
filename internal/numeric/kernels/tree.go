package kernels

import (
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A tree walks the pairwise tree over any number of sources, for one block of
// elements at a time, in scratch space that fits the L1 cache.
//
// It works like a binary counter. A stack holds the results of complete
// subtrees, largest first, and two of one size are merged as soon as they meet.
// Combining what is left, from the top down, gives the whole tree.
type tree struct {
	t          elem.Type
	mean       bool
	dsts, srcs [][]byte

	// Partial results have type t, or float32 if t is a 16-bit float.
	widened bool
	fold    func(*pass) // on partial results

	at, size int // the block, in bytes of a source
	slotSize int // the block, in bytes of a partial result
	scratch  []byte

	pushed, depth int // subtrees pushed in this block, and slots that they now fill
}

// The first slots of the scratch space have fixed uses; the stack follows.
const (
	resultSlot = iota
	stackBase
)

// The sizes of scratch space, in bytes. Go zeroes it, so small jobs take less.
const (
	smallScratch = 512
	largeScratch = 16 << 10
)

// runTree calls walk on each block of bytes [from,to).
func runTree(walk func(*tree), t elem.Type, op elem.Op, mean bool, dsts, srcs [][]byte, from, to int) {
	r := unescaped(&tree{t: t, mean: mean, fold: active.folds[t][op]})
	r.dsts, r.srcs = *unescaped(&dsts), *unescaped(&srcs)
	if t == elem.Float16 || t == elem.BFloat16 {
		r.widened, r.fold = true, active.folds[elem.Float32][op]
	}
	if r.partialSize(to-from) <= smallScratch/r.slots()&^7 {
		var scratch [smallScratch / 8]uint64
		r.walkBlocks(walk, unescaped(&scratch)[:], to-from, from, to)
		return
	}
	r.walkLargeBlocks(walk, from, to)
}

// walkLargeBlocks is apart so that only large jobs pay for its frame.
//
//go:noinline
func (r *tree) walkLargeBlocks(walk func(*tree), from, to int) {
	var scratch [largeScratch / 8]uint64
	block := largeScratch / r.slots() / r.partialSize(1) &^ 63
	r.walkBlocks(walk, unescaped(&scratch)[:], block, from, to)
}

func (r *tree) walkBlocks(walk func(*tree), scratch []uint64, block, from, to int) {
	r.scratch = elem.Bytes(scratch)
	for r.at = from; r.at < to; r.at += block {
		r.size = min(block, to-r.at)
		r.slotSize = r.partialSize(r.size)
		r.pushed, r.depth = 0, 0
		walk(r)
	}
}

// reduce stores the result for all sources in every destination.
func (r *tree) reduce() {
	width := foldWidth
	if r.widened {
		width = 1
	}
	for i := 0; i < len(r.srcs); i += width {
		r.push(r.srcs[i:min(i+width, len(r.srcs))])
	}
	r.total(len(r.srcs))
	r.store(r.dsts)
}

// scan stores the result for each prefix of the sources in its destination.
func (r *tree) scan() {
	r.push(r.srcs[:1])
	for i := range r.dsts {
		r.total(i + 1)
		if i+1 < len(r.srcs) {
			r.push(r.srcs[i+1 : i+2]) // first, because dsts[i] may be this source
		}
		r.store(r.dsts[i : i+1])
	}
}

// push adds the subtree over srcs to the stack.
func (r *tree) push(srcs [][]byte) {
	top := r.slot(stackBase + r.depth)
	if r.widened {
		Widen(r.t, elem.Slice[float32](top), elem.Slice[uint16](srcs[0][r.at:r.at+r.size]))
	} else {
		r.fold(unescaped(&pass{dsts: [][]byte{top}, srcs: srcs, srcAt: r.at, size: r.size}))
	}
	r.depth++
	r.pushed++
	for range bits.TrailingZeros(uint(r.pushed)) {
		r.depth--
		left := r.slot(stackBase + r.depth - 1)
		r.combine(left, 0, left, r.slot(stackBase+r.depth))
	}
}

// total puts in resultSlot the result for the count sources pushed so far. It
// leaves the stack as it is.
func (r *tree) total(count int) {
	divisor := 0
	if r.mean {
		divisor = count
	}
	result, right := r.slot(resultSlot), r.slot(stackBase+r.depth-1)
	if r.depth == 1 {
		r.combine(result, divisor, right)
		return
	}
	for i := r.depth - 2; i > 0; i-- {
		r.combine(result, 0, r.slot(stackBase+i), right)
		right = result
	}
	r.combine(result, divisor, r.slot(stackBase), right)
}

// store copies resultSlot to the block's place in dsts.
func (r *tree) store(dsts [][]byte) {
	result := r.slot(resultSlot)
	for i, dst := range dsts {
		dst = dst[r.at : r.at+r.size]
		if r.widened && i == 0 {
			Narrow(r.t, elem.Slice[uint16](dst), elem.Slice[float32](result))
			result = dst
			continue
		}
		copy(dst, result)
	}
}

func (r *tree) combine(dst []byte, divisor int, slots ...[]byte) {
	r.fold(unescaped(&pass{dsts: [][]byte{dst}, srcs: slots, size: r.slotSize, divisor: divisor}))
}

func (r *tree) slot(i int) []byte { return r.scratch[i*r.slotSize:][:r.slotSize] }

// slots returns how many slots a walk can need.
func (r *tree) slots() int { return stackBase + bits.Len(uint(len(r.srcs))) }

// partialSize returns the bytes of partial result for size bytes of a source.
func (r *tree) partialSize(size int) int {
	if r.widened {
		return 2 * size
	}
	return size
}
