package conformance

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/tensor"
)

// An array is the models' tensor: every element is a float64, whatever its
// type. The models share no arithmetic with the engine.
//
// An integer may lie outside its type, and then stands for what it wraps to.
// An infinite one stands for that end of the type's range.
type array struct {
	dtype  tensor.DType
	shape  []int
	values []float64
}

func count(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}

// indices yields each index of shape in row-major order, reusing one slice.
func indices(shape []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		index := make([]int, len(shape))
		for flat := range count(shape) {
			for axis := len(shape) - 1; axis >= 0; axis-- {
				index[axis], flat = flat%shape[axis], flat/shape[axis]
			}
			if !yield(index) {
				return
			}
		}
	}
}

// tabulate returns the array whose element at each index is f of that index.
func tabulate(t tensor.DType, shape []int, f func(index []int) float64) array {
	a := array{t, shape, make([]float64, 0, count(shape))}
	for index := range indices(shape) {
		a.values = append(a.values, f(index))
	}
	return a
}

// offset finds an index of any shape that a broadcasts to.
func (a array) offset(index []int) int {
	flat := 0
	for axis, i := range index[len(index)-len(a.shape):] {
		flat = flat*a.shape[axis] + i%a.shape[axis]
	}
	return flat
}

func (a array) at(index ...int) float64 { return a.values[a.offset(index)] }

// each returns the array of type t that holds f of each element.
func (a array) each(t tensor.DType, f func(float64) float64) array {
	out := array{t, a.shape, slices.Clone(a.values)}
	for i, v := range out.values {
		out.values[i] = f(v)
	}
	return out
}

func broadcast(shapes ...[]int) []int {
	out := []int{}
	for _, shape := range shapes {
		for len(out) < len(shape) {
			out = slices.Insert(out, 0, 1)
		}
		for axis, n := range shape {
			if n != 1 {
				out[len(out)-len(shape)+axis] = n
			}
		}
	}
	return out
}

// with returns a copy of list in which element i is v.
func with(list []int, i, v int) []int {
	list = slices.Clone(list)
	list[i] = v
	return list
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func isFloat(t tensor.DType) bool { return elem.Type(t).IsFloat() }

func isSigned(t tensor.DType) bool { return slices.Contains(signedTypes, t) }

// A format describes a floating-point type. Its finite numbers are below
// 2^maxExp, and its normal ones start at 2^(2-maxExp).
type format struct{ precision, maxExp int }

var formats = map[tensor.DType]format{
	tensor.Float16: {11, 16}, tensor.BFloat16: {8, 128}, tensor.Float32: {24, 128}, tensor.Float64: {53, 1024},
}

// ulp returns the gap between the format's numbers at v.
func (f format) ulp(v float64) float64 {
	_, exp := math.Frexp(max(math.Abs(v), math.Ldexp(1, 2-f.maxExp)))
	return math.Ldexp(1, exp-f.precision)
}

// round returns the format's nearest number, ties to even.
func (f format) round(v float64) float64 {
	ulp := f.ulp(v)
	v = math.RoundToEven(v/ulp) * ulp
	if math.Abs(v) >= math.Ldexp(1, f.maxExp) {
		return math.Copysign(math.Inf(1), v)
	}
	return v
}

// bits returns v as the low bytes of a word hold it in type t.
func bits(t tensor.DType, v float64) uint64 {
	switch {
	case t == tensor.Float64:
		return math.Float64bits(v)
	case isFloat(t):
		exact := float32(formats[t].round(v))
		if t == tensor.Float16 {
			return uint64(tensor.F16FromFloat32(exact))
		}
		return uint64(math.Float32bits(exact) >> (32 - 8*t.Size()))
	case math.IsInf(v, 0):
		lowest := uint64(truth(isSigned(t))) << (8*t.Size() - 1)
		return lowest - uint64(truth(v > 0))
	}
	return uint64(int64(v))
}

// number undoes bits. It is exact for all but the largest integers.
func number(t tensor.DType, word uint64) float64 {
	switch spare := 64 - 8*t.Size(); {
	case t == tensor.Float64:
		return math.Float64frombits(word)
	case t == tensor.Float16:
		return float64(tensor.F16(word).Float32())
	case isFloat(t):
		return float64(math.Float32frombits(uint32(word << (spare - 32))))
	case isSigned(t):
		return float64(int64(word<<spare) >> spare)
	default:
		return float64(word << spare >> spare)
	}
}

func (a array) tensor() (*tensor.Tensor, error) {
	var data []byte
	for _, v := range a.values {
		data = binary.LittleEndian.AppendUint64(data, bits(a.dtype, v))[:len(data)+a.dtype.Size()]
	}
	return tensor.FromBytes(a.dtype, data, a.shape...)
}

// words returns t's elements in the form of bits.
func words(t *tensor.Tensor) []uint64 {
	out := make([]uint64, 0, t.Len())
	for element := range slices.Chunk(t.AppendBytes(nil), t.DType().Size()) {
		var word [8]byte
		copy(word[:], element)
		out = append(out, binary.LittleEndian.Uint64(word[:]))
	}
	return out
}
