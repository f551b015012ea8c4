package kernels

import (
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// foldWidth is the most sources that a fold takes. It is a power of two, so
// each aligned run of that many sources is a subtree of the pairwise tree.
const foldWidth = 8

// foldBudget bounds the bytes that one call of a fold reads and writes.
const foldBudget = 1 << 19

// A pass is the argument of a fold: a kernel that combines 1 to foldWidth
// sources in pairwise order and stores the result in 1 or more destinations. It
// reads an element from all sources before it writes that element anywhere.
type pass struct {
	dsts, srcs   [][]byte
	dstAt, srcAt int // where to start in each, in bytes
	size         int // in bytes
	divisor      int // if not 0, what a floating-point Sum is divided by
}

// Reduce combines elements [lo,hi) of every src and stores the result in the
// same range of every dst. Any dst may be exactly some src. It allocates
// nothing. Callers have checked op.Check(t) and the lengths.
//
// The order is the pairwise tree, split at the largest power of two below the
// count: five sources give ((0+1)+(2+3))+4. Mean divides that sum by the count.
// Integers wrap. Min and Max are Go's min and max. Float16 and bfloat16
// accumulate in float32 and round once.
func Reduce(t elem.Type, op elem.Op, dsts, srcs [][]byte, lo, hi int) {
	if lo >= hi || len(dsts) == 0 {
		return
	}
	from, to := lo*t.Size(), hi*t.Size()
	checkBuffers(dsts, srcs, from, to)
	op, mean := splitMean(op)
	fold := active.folds[t][op]
	if fold == nil || len(srcs) > foldWidth {
		runTree((*tree).reduce, t, op, mean, dsts, srcs, from, to)
		return
	}
	var p pass
	p.dsts, p.srcs = dsts, srcs
	if mean {
		p.divisor = len(srcs)
	}
	p.sweep(fold, from, to)
}

// Scan stores in elements [lo,hi) of dsts[i] exactly what Reduce gives for
// srcs[:i+1]. dsts[i] may be exactly srcs[i], or srcs[i+1] as in an exclusive
// scan. It allocates nothing.
func Scan(t elem.Type, op elem.Op, dsts, srcs [][]byte, lo, hi int) {
	if lo >= hi || len(dsts) == 0 {
		return
	}
	srcs = borrow(srcs, 0, len(dsts))
	from, to := lo*t.Size(), hi*t.Size()
	checkBuffers(dsts, srcs, from, to)
	op, mean := splitMean(op)
	runTree((*tree).scan, t, op, mean, dsts, srcs, from, to)
}

// Divide divides float32 or float64 elements by count in place, with the bits
// of Reduce's Mean step.
func Divide(t elem.Type, buf []byte, count int) {
	if t != elem.Float32 && t != elem.Float64 {
		panic("kernels: Divide takes float32 or float64, not " + t.String())
	}
	raceWrite(buf)
	bufs := [][]byte{buf}
	p := pass{dsts: bufs, srcs: bufs, divisor: count}
	p.sweep(active.folds[t][elem.Sum], 0, len(buf)&^(t.Size()-1))
}

// sweep folds bytes [from,to), in calls that stay within foldBudget.
func (p *pass) sweep(fold func(*pass), from, to int) {
	const unrolled = 128 // the bytes in one turn of a fold's widest loop
	step := max(foldBudget>>bits.Len(uint(len(p.dsts)+len(p.srcs))), unrolled)
	for from < to {
		p.dstAt, p.srcAt, p.size = from, from, min(step, to-from)
		fold(unescaped(p))
		if from += step; from < to {
			preemptionPoint()
		}
	}
}

// splitMean turns Mean into Sum and a note to divide.
func splitMean(op elem.Op) (_ elem.Op, mean bool) {
	if op == elem.Mean {
		return elem.Sum, true
	}
	return op, false
}

// checkBuffers does for bytes [from,to) what assembly does not: it checks
// bounds and informs the race detector.
func checkBuffers(dsts, srcs [][]byte, from, to int) {
	_ = srcs[0]
	for _, src := range srcs {
		raceRead(src[:len(src):len(src)][from:to])
	}
	for _, dst := range dsts {
		raceWrite(dst[:len(dst):len(dst)][from:to])
	}
}
