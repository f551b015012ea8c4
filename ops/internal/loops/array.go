// Package loops holds the arithmetic of the built-in ops. Each function fills
// an output whose type and shape a shape rule has already worked out from the
// inputs, so it checks only what depends on the elements' values. It writes
// every element of the output, and none of an input.
package loops

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Array is a row-major view of a tensor or of scratch memory.
type Array struct {
	Type    elem.Type
	streams bool // it is best written around the cache
	Shape   []int
	Data    []byte
}

// Of views a tensor.
func Of(d *dense.Tensor) Array { return Array{Type: d.Type(), Shape: d.Shape(), Data: d.Bytes()} }

// Len returns the number of elements.
func (a Array) Len() int { return product(a.Shape) }

// count is Len for an array that may lack its shape.
func (a Array) count() int { return len(a.Data) >> bits.TrailingZeros(uint(a.Type.Size())) }

// part returns n elements from a position, with no shape.
func (a Array) part(at, n int) Array {
	size := a.Type.Size()
	return Array{Type: a.Type, streams: a.streams, Data: a.Data[at*size:][:n*size]}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func product(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float  interface{ float32 | float64 }
	number interface{ integer | float }
	// word stands for any element of its size, where bits are only moved.
	word interface {
		uint8 | uint16 | uint32 | uint64
	}
)

func values[T any](a Array) []T { return elem.Slice[T](a.Data) }

// scratch is working memory. It is pooled, so that an op leaves no garbage.
type scratch struct{ bytes []byte }

// maxPooled bounds the bytes that one idle scratch keeps alive.
const maxPooled = 4 << 20

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// borrow returns n Ts of unspecified value, good until the scratch is released.
func borrow[T number | int](n int) ([]T, *scratch) {
	size := n * int(unsafe.Sizeof(T(0)))
	s := scratchPool.Get().(*scratch)
	if len(s.bytes) < size {
		s.bytes = elem.Alloc(size)
	}
	return elem.Slice[T](s.bytes[:size]), s
}

// scratchOf is borrow for an array, which has no shape.
func scratchOf(t elem.Type, n int) (Array, *scratch) {
	data, s := borrow[uint8](n * t.Size())
	return Array{Type: t, Data: data}, s
}

func (s *scratch) release() {
	if s != nil && len(s.bytes) <= maxPooled {
		scratchPool.Put(s)
	}
}

func isHalf(t elem.Type) bool { return t == elem.Float16 || t == elem.BFloat16 }

func computedIn(t elem.Type) elem.Type {
	if isHalf(t) {
		return elem.Float32
	}
	return t
}

// widened is an array as the loops compute on it: a half's float32 stand-in, or
// any other array itself.
type widened struct {
	Array
	scratch *scratch
}

// standIn returns room to compute out in. Pass it to finish afterwards.
func standIn(out Array) widened {
	if !isHalf(out.Type) {
		return widened{Array: out}
	}
	wide, s := borrow[float32](len(out.Data) / 2)
	return widened{Array{Type: elem.Float32, Shape: out.Shape, Data: elem.Bytes(wide)}, s}
}

// widen returns an input's values. Release it afterwards.
func widen(in Array) widened {
	w := standIn(in)
	if w.scratch != nil {
		kernels.Widen(in.Type, values[float32](w.Array), values[uint16](in))
	}
	return w
}

func (w widened) release() { w.scratch.release() }

// finish rounds a stand-in into out, once.
func (w widened) finish(out Array) {
	if w.scratch != nil {
		kernels.Narrow(out.Type, values[uint16](out), values[float32](w.Array))
		w.release()
	}
}

func fill[T any](dst []T, v T) {
	for i := range dst {
		dst[i] = v
	}
}
