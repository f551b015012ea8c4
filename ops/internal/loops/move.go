package loops

import "github.com/troupe-engine/troupe/internal/numeric/dense"

// Broadcast repeats in to fill out.
func Broadcast(out, in Array) {
	var w walk
	w.broadcast(out.Shape, in.Shape)
	w.copy(out, in)
}

// Transpose makes axis perm[i] of in axis i of out.
func Transpose(out, in Array, perm []int) {
	var strides [dense.MaxRank]int
	for axis := range in.Shape {
		strides[axis] = product(in.Shape[axis+1:])
	}
	var w walk
	for axis := len(perm) - 1; axis >= 0; axis-- {
		w.push(out.Shape[axis], offsets{strides[perm[axis]]})
	}
	w.copy(out, in)
}

// copy fills out with the elements of in that w visits.
func (w *walk) copy(out, in Array) {
	switch out.Type.Size() {
	case 1:
		copyWords(w, out.Data, in.Data)
	case 2:
		copyWords(w, values[uint16](out), values[uint16](in))
	case 4:
		copyWords(w, values[uint32](out), values[uint32](in))
	default:
		copyWords(w, values[uint64](out), values[uint64](in))
	}
}

// transposeTile is how many rows a transpose writes at once: enough to use up
// each cache line that it reads.
const transposeTile = 16

func copyWords[T word](w *walk, dst, src []T) {
	n, stride := w.row()
	for len(dst) > 0 {
		rows, from := 1, src[w.at[0]:]
		switch step := stride[0]; step {
		case 0:
			fill(dst[:n], from[0])
		case 1:
			copy(dst[:n], from)
		default:
			if outer := &w.axes[1]; outer.stride[0] == 1 {
				rows = min(transposeTile, outer.length-outer.index)
			}
			for i := range n {
				for r, v := range from[i*step:][:rows] {
					dst[r*n+i] = v
				}
			}
		}
		for range rows {
			w.next()
		}
		dst = dst[rows*n:]
	}
}

// CopyRange copies length entries along an axis, from position from of in to
// position to of out. The two agree on every other axis.
func CopyRange(out Array, to int, in Array, from, length, axis int) {
	if len(out.Data) == 0 || length == 0 {
		return
	}
	entry := product(in.Shape[axis+1:]) * in.Type.Size()
	for i := range product(in.Shape[:axis]) {
		copy(out.Data[(i*out.Shape[axis]+to)*entry:], in.Data[(i*in.Shape[axis]+from)*entry:][:length*entry])
	}
}
