package checkpoint

import (
	"iter"
	"slices"

	"github.com/troupe-engine/troupe/tensor"
)

// A band is where a range along an axis lies in a tensor's bytes: it has length
// bytes of every stride, from offset on. On its own it has those with no gaps.
type band struct{ stride, offset, length int64 }

func bandOf(t tensor.DType, shape []int, axis, start, end int) band {
	inner := sizeOf(t, shape[axis+1:])
	return band{inner * int64(shape[axis]), inner * int64(start), inner * int64(end-start)}
}

func sizeOf(t tensor.DType, shape []int) int64 {
	size := int64(t.Size())
	for _, n := range shape {
		size *= int64(n)
	}
	return size
}

func withLength(shape []int, axis, length int) []int {
	shape = slices.Clone(shape)
	shape[axis] = length
	return shape
}

// before counts the band's bytes that come before one of the whole tensor's.
func (b band) before(position int64) int64 {
	if b.length == 0 {
		return 0
	}
	return position/b.stride*b.length + min(max(position%b.stride-b.offset, 0), b.length)
}

// runs yields the band's parts of data, which is the whole tensor from position on.
func (b band) runs(data []byte, position int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if b.length == 0 {
			return
		}
		size := int64(len(data))
		for start := b.offset - position%b.stride; start < size; start += b.stride {
			if end := min(start+b.length, size); end > 0 && !yield(data[max(start, 0):end]) {
				return
			}
		}
	}
}

// fill copies the band's bytes from own to their places in data, which is the whole
// tensor from position on. It returns the rest of own.
func (b band) fill(data []byte, position int64, own []byte) []byte {
	for run := range b.runs(data, position) {
		own = own[copy(run, own):]
	}
	return own
}
