package moves

import (
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Accumulator returns the type in which partial results travel, so that 16-bit
// floats are rounded only once.
func Accumulator(t elem.Type) elem.Type {
	if t == elem.Float16 || t == elem.BFloat16 {
		return elem.Float32
	}
	return t
}

// Widen converts src, whose elements are the 16-bit float t, to their Accumulator.
func Widen(t elem.Type, dst, src []byte) {
	kernels.Widen(t, elem.Slice[float32](dst), elem.Slice[uint16](src))
}

// Combine reduces two partial results, of lower and of higher ranks, by c's op.
// All three buffers hold the Accumulator type.
func Combine(c *round.Call, dst, low, high []byte) {
	t, op := Accumulator(c.Elem), c.Op
	if op == elem.Mean {
		op = elem.Sum
	}
	kernels.Reduce(t, op, [][]byte{dst}, [][]byte{low, high}, 0, len(dst)/t.Size())
}

// FinishReduction turns total, which combines all ranks, into the result: it
// divides for a mean, and rounds to c's type. total may be dst, and may be changed.
func FinishReduction(c *round.Call, dst, total []byte, ranks int) {
	t := Accumulator(c.Elem)
	if t == c.Elem {
		elem.Copy(dst, total)
		total = dst
	}
	if c.Op == elem.Mean {
		kernels.Divide(t, total, ranks)
	}
	if t != c.Elem {
		kernels.Narrow(c.Elem, elem.Slice[uint16](dst), elem.Slice[float32](total))
	}
}
