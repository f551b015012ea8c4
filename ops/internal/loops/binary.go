package loops

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/numeric/precise"
)

// Binary is an elementwise function of two numbers. On bools, Minimum is "and"
// and Maximum is "or".
type Binary uint8

// The binary functions. Those up to Maximum have float32 vector kernels.
const (
	Add Binary = iota
	Sub
	Mul
	Div
	Minimum
	Maximum
	DivNoNaN
	Pow
	WherePositive // 0 where b <= 0, and a elsewhere, so also where b is a NaN
)

var vectorKernels = [...]kernels.Binary{
	Add: kernels.Add, Sub: kernels.Sub, Mul: kernels.Mul, Div: kernels.Div,
	Minimum: kernels.Minimum, Maximum: kernels.Maximum,
}

var zippers = [...]func(op Binary, out, a, b Array) error{
	elem.Bool: zipIntegers[uint8],
	elem.Int8: zipIntegers[int8], elem.Int16: zipIntegers[int16], elem.Int32: zipIntegers[int32], elem.Int64: zipIntegers[int64],
	elem.Uint8: zipIntegers[uint8], elem.Uint16: zipIntegers[uint16], elem.Uint32: zipIntegers[uint32], elem.Uint64: zipIntegers[uint64],
	elem.Float32: zipFloats[float32], elem.Float64: zipFloats[float64],
}

// ZipTensors is Zip for whole tensors. Float32s that need no broadcasting skip
// the views and the walk, which are most of what a small op costs.
func ZipTensors(op Binary, out, a, b *dense.Tensor) error {
	if n := out.Len(); out.Type() != elem.Float32 || a.Len() != n || b.Len() != n {
		return Zip(op, Of(out), Of(a), Of(b))
	}
	zipRow(op, dense.Data[float32](out), strided[float32]{dense.Data[float32](a), 1}, strided[float32]{dense.Data[float32](b), 1})
	return nil
}

// Zip sets out to a op b, with broadcasting. out may be a or b.
func Zip(op Binary, out, a, b Array) error {
	if !isHalf(out.Type) {
		return zippers[out.Type](op, out, a, b)
	}
	z, x, y := standIn(out), widen(a), widen(b)
	defer x.release()
	defer y.release()
	defer z.finish(out)
	return zipFloats[float32](op, z.Array, x.Array, y.Array)
}

// AddAll sets out to the sum of n inputs, with broadcasting, from first to last.
func AddAll(out Array, n int, input func(i int) Array) error {
	sum := standIn(out)
	defer sum.finish(out)
	first := widen(input(0))
	Broadcast(sum.Array, first.Array)
	first.release()
	for i := 1; i < n; i++ {
		x := widen(input(i))
		err := Zip(Add, sum.Array, sum.Array, x.Array)
		x.release()
		if err != nil {
			return err
		}
	}
	return nil
}

func zipFloats[T float](op Binary, out, a, b Array) error {
	zipRows(op, out, a, b, zipRow[T])
	return nil
}

func zipIntegers[T integer](op Binary, out, a, b Array) error {
	if len(out.Data) == 0 {
		return nil
	}
	switch right := values[T](b); op {
	case Div:
		if i := slices.Index(right, 0); i >= 0 {
			return errs.Invalid("integer division by zero, at position %d of the divisor", i)
		}
	case Pow:
		if least := slices.Min(right); least < 0 {
			return errs.Invalid("an integer cannot be raised to the negative power %d", least)
		}
	}
	zipRows(op, out, a, b, zipRow[T])
	return nil
}

func zipRow[T number](op Binary, dst []T, a, b strided[T]) {
	if len(dst) > 1 && op <= Maximum && isFloat32[T]() && a.stride+b.stride > 0 {
		z, x, y := asFloat32(dst), asFloat32(a.data), asFloat32(b.data)
		switch {
		case a.stride == 0:
			kernels.ZipScalarLeft(vectorKernels[op], z, x[0], y)
		case b.stride == 0:
			kernels.ZipScalarRight(vectorKernels[op], z, x, y[0])
		default:
			kernels.Zip(vectorKernels[op], z, x, y)
		}
		return
	}
	switch op {
	case Add:
		for i := range dst {
			dst[i] = a.at(i) + b.at(i)
		}
	case Sub:
		for i := range dst {
			dst[i] = a.at(i) - b.at(i)
		}
	case Mul:
		for i := range dst {
			dst[i] = a.at(i) * b.at(i)
		}
	case Div:
		for i := range dst {
			dst[i] = a.at(i) / b.at(i)
		}
	case Minimum:
		for i := range dst {
			dst[i] = min(a.at(i), b.at(i))
		}
	case Maximum:
		for i := range dst {
			dst[i] = max(a.at(i), b.at(i))
		}
	case DivNoNaN:
		for i := range dst {
			if divisor := b.at(i); divisor == 0 {
				dst[i] = 0
			} else {
				dst[i] = a.at(i) / divisor
			}
		}
	case Pow:
		for i := range dst {
			dst[i] = power(a.at(i), b.at(i))
		}
	case WherePositive:
		wherePositive(dst, a, b)
	}
}

func wherePositive[T number](dst []T, a, b strided[T]) {
	if isFloat32[T]() && a.stride == 1 && b.stride == 1 {
		kernels.ReLUGrad(asFloat32(dst), asFloat32(a.data), asFloat32(b.data))
		return
	}
	for i := range dst {
		if b.at(i) <= 0 {
			dst[i] = 0
		} else {
			dst[i] = a.at(i)
		}
	}
}

func power[T number](base, exponent T) T {
	if isFloat[T]() {
		return T(precise.Pow(float64(base), float64(exponent)))
	}
	result := T(1)
	for e := uint64(exponent); e > 0; e >>= 1 {
		if e&1 == 1 {
			result *= base
		}
		base *= base
	}
	return result
}
