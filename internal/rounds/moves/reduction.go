package moves

import (
	"slices"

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
	CombineAll(c, dst, [][]byte{low, high})
}

// CombineAll is Combine for any number of partial results, in rank order.
func CombineAll(c *round.Call, dst []byte, partials [][]byte) {
	t := Accumulator(c.Elem)
	kernels.Reduce(t, PartialOp(c.Op), [][]byte{dst}, partials, 0, len(dst)/t.Size())
}

// PartialOp returns the op that combines partial results. A mean divides only at the end.
func PartialOp(op elem.Op) elem.Op {
	if op == elem.Mean {
		return elem.Sum
	}
	return op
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

// ReducePartly reduces srcs, which have c's type, into a partial result, which
// has its Accumulator type.
func ReducePartly(c *round.Call, partial []byte, srcs [][]byte) {
	t, wide, op := c.Elem, Accumulator(c.Elem), PartialOp(c.Op)
	if wide == t {
		kernels.Reduce(t, op, [][]byte{partial}, srcs, 0, len(partial)/t.Size())
		return
	}
	const batch = 4096 // elements, so that the widened ones stay in the cache
	scratch := elem.Alloc(batch * wide.Size() * len(srcs))
	columns := slices.Collect(slices.Chunk(scratch, batch*wide.Size()))
	for at := 0; at*wide.Size() < len(partial); at += batch {
		dst := Window(partial, at*wide.Size(), batch*wide.Size())
		for i, src := range srcs {
			Widen(t, columns[i][:len(dst)], Window(src, at*t.Size(), batch*t.Size()))
		}
		kernels.Reduce(wide, op, [][]byte{dst}, columns, 0, len(dst)/wide.Size())
	}
}
