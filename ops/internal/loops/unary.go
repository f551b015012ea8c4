package loops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Unary is an elementwise function of one number that has a loop of its own. For
// other functions of floats, see [Function].
type Unary uint8

// The unary functions. Sqrt and Rsqrt take only floats.
const (
	Not Unary = iota
	Neg
	Abs
	Sign
	Square
	ReLU
	Sqrt
	Rsqrt
	unaryCount
)

var (
	float32Kernels = [unaryCount]func(dst, x []float32){
		ReLU:   kernels.ReLU,
		Square: func(dst, x []float32) { kernels.Zip(kernels.Mul, dst, x, x) },
		Neg:    func(dst, x []float32) { kernels.ZipScalarRight(kernels.Mul, dst, x, -1) },
	}
	mappers = [...]func(op Unary, out, in Array){
		elem.Bool: mapAll[uint8],
		elem.Int8: mapAll[int8], elem.Int16: mapAll[int16], elem.Int32: mapAll[int32], elem.Int64: mapAll[int64],
		elem.Uint8: mapAll[uint8], elem.Uint16: mapAll[uint16], elem.Uint32: mapAll[uint32], elem.Uint64: mapAll[uint64],
		elem.Float32: mapAll[float32], elem.Float64: mapAll[float64],
	}
)

// Map sets out to op of each element of in. out may be in.
func Map(op Unary, out, in Array) {
	z, x := standIn(out), widen(in)
	mappers[x.Type](op, z.Array, x.Array)
	x.release()
	z.finish(out)
}

func mapAll[T number](op Unary, out, in Array) { mapSlice(op, values[T](out), values[T](in)) }

func mapSlice[T number](op Unary, dst, src []T) {
	if kernel := float32Kernels[op]; kernel != nil && isFloat32[T]() {
		kernel(asFloat32(dst), asFloat32(src))
		return
	}
	dst = dst[:len(src)]
	switch op {
	case Not:
		for i, v := range src {
			dst[i] = 1 - v
		}
	case Neg:
		for i, v := range src {
			dst[i] = -v
		}
	case Abs:
		for i, v := range src {
			dst[i] = abs(v)
		}
	case Sign:
		for i, v := range src {
			dst[i] = sign(v)
		}
	case Square:
		for i, v := range src {
			dst[i] = v * v
		}
	case ReLU:
		for i, v := range src {
			dst[i] = max(v, 0)
		}
	case Sqrt:
		for i, v := range src {
			dst[i] = T(math.Sqrt(float64(v)))
		}
	case Rsqrt:
		for i, v := range src {
			dst[i] = T(1 / math.Sqrt(float64(v)))
		}
	}
}

func abs[T number](v T) T {
	if isFloat[T]() {
		return T(math.Abs(float64(v)))
	}
	if v < 0 {
		return -v
	}
	return v
}

// sign leaves zeros and NaNs as they are.
func sign[T number](v T) T {
	switch one := T(1); {
	case v > 0:
		return one
	case v < 0:
		return -one
	}
	return v
}

// CheckFinite returns an error that names in's first NaN or infinity.
func CheckFinite(in Array) error {
	x := widen(in)
	defer x.release()
	if x.Type == elem.Float32 {
		return checkFinite(values[float32](x.Array))
	}
	return checkFinite(values[float64](x.Array))
}

func checkFinite[T float](src []T) error {
	if i := firstNonFinite(src); i >= 0 {
		return errs.Invalid("the element at position %d is %v", i, src[i])
	}
	return nil
}

func firstNonFinite[T float](src []T) int {
	for i, v := range src {
		if v*0 != 0 {
			return i
		}
	}
	return -1
}
