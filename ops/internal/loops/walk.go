package loops

import "github.com/troupe-engine/troupe/internal/numeric/dense"

// offsets holds one position or stride, in elements, for each of three inputs.
type offsets [3]int

// walk steps through an output in order, one row at a time, and tracks where
// that row starts in each input. Neighbouring axes that every input reads
// evenly are merged, so that rows are as long as they can be.
type walk struct {
	at   offsets
	rank int
	axes [dense.MaxRank]struct { // innermost first; axes[0] is the row
		length, index int
		stride        offsets
	}
}

// push adds an axis outside those already there.
func (w *walk) push(length int, stride offsets) {
	if length == 1 {
		return
	}
	if w.rank > 0 {
		inner := &w.axes[w.rank-1]
		n := inner.length
		if stride == (offsets{inner.stride[0] * n, inner.stride[1] * n, inner.stride[2] * n}) {
			inner.length *= length
			return
		}
	}
	w.axes[w.rank].length, w.axes[w.rank].stride = length, stride
	w.rank++
}

// broadcast sets w to read inputs of the given shapes as if they had shape out.
func (w *walk) broadcast(out []int, inputs ...[]int) {
	span := offsets{1, 1, 1}
	for back := 1; back <= len(out); back++ {
		var stride offsets
		for i, in := range inputs {
			if back <= len(in) && in[len(in)-back] != 1 {
				stride[i] = span[i]
				span[i] *= in[len(in)-back]
			}
		}
		w.push(out[len(out)-back], stride)
	}
}

// row returns the length of every row, and each input's stride along it.
func (w *walk) row() (int, offsets) {
	if w.rank == 0 {
		return 1, offsets{}
	}
	return w.axes[0].length, w.axes[0].stride
}

// next moves to the next row.
func (w *walk) next() {
	for k := 1; k < w.rank; k++ {
		axis := &w.axes[k]
		axis.index++
		steps := 1
		if axis.index == axis.length {
			axis.index, steps = 0, 1-axis.length
		}
		for i := range w.at {
			w.at[i] += steps * axis.stride[i]
		}
		if axis.index != 0 {
			return
		}
	}
}

// strided is a row of an input. A stride of 0 repeats its first element.
type strided[T any] struct {
	data   []T
	stride int
}

func (s strided[T]) at(i int) T { return s.data[i*s.stride] }

// zipRows calls row for each row of out, with a and b broadcast to match.
func zipRows[Op, D, T any](op Op, out, a, b Array, row func(Op, []D, strided[T], strided[T])) {
	var w walk
	w.broadcast(out.Shape, a.Shape, b.Shape)
	n, stride := w.row()
	x, y := values[T](a), values[T](b)
	for dst := values[D](out); len(dst) > 0; dst = dst[n:] {
		row(op, dst[:n], strided[T]{x[w.at[0]:], stride[0]}, strided[T]{y[w.at[1]:], stride[1]})
		w.next()
	}
}
