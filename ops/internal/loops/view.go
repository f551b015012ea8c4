package loops

import (
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// A view reads an array in the order of an output. Neighbouring axes that it
// reads evenly are merged, so that rows are as long as they can be.
type view struct {
	data []byte
	size int // of an element
	rank int
	axes [dense.MaxRank]step // innermost first; axes[0] is a row
}

// A step is an axis of a view. Its stride counts elements, and 0 repeats one.
type step struct{ length, stride int }

func (v *view) begin(in Array) {
	v.data, v.size, v.rank = in.Data, in.Type.Size(), 0
	v.axes[0], v.axes[1] = step{1, 1}, step{1, 0}
}

// push adds an axis outside those already there.
func (v *view) push(length, stride int) {
	switch inner := &v.axes[max(v.rank-1, 0)]; {
	case length == 1:
	case v.rank > 0 && stride == inner.stride*inner.length:
		inner.length *= length
	default:
		v.axes[v.rank] = step{length, stride}
		v.rank++
	}
}

// broadcast sets v to read in as if it had the given shape.
func (v *view) broadcast(in Array, shape []int) {
	v.begin(in)
	for back, span := 1, 1; back <= len(shape); back++ {
		if length := shape[len(shape)-back]; back <= len(in.Shape) && in.Shape[len(in.Shape)-back] != 1 {
			v.push(length, span)
			span *= length
		} else {
			v.push(length, 0)
		}
	}
}

// seek returns the data from the element for a position of the output, and what is left of its row.
func (v *view) seek(at int) (data []byte, left int) {
	offset, left := 0, v.axes[0].length
	for i := 0; at > 0; i++ {
		index := at % v.axes[i].length
		at, offset = at/v.axes[i].length, offset+index*v.axes[i].stride
		if i == 0 {
			left -= index
		}
	}
	return v.data[offset*v.size:], left
}

// read fills dst with the elements from a position of the output. A row's stride is 0 or 1.
func (v *view) read(dst []byte, at int) {
	row, next := v.axes[0], v.axes[1]
	for n := len(dst) / v.size; n > 0; {
		src, left := v.seek(at)
		width, rows := min(left, n), 1
		if width == row.length {
			rows = min(n/width, next.length-at/width%next.length)
		}
		tile := dst[:rows*width*v.size]
		if row.stride == 0 {
			kernels.Spread(v.size, tile, src, width, next.stride)
		} else {
			kernels.CopyRows(v.size, tile, src, width, next.stride)
		}
		dst, at, n = dst[len(tile):], at+rows*width, n-rows*width
	}
}

// period returns after how many elements v repeats itself, or else its length.
func (v *view) period() int {
	n := 1
	for i, axis := range v.axes[:v.rank] {
		if i < v.rank-1 || axis.stride != 0 {
			n *= axis.length
		}
	}
	return n
}
