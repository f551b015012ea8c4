package loops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// A Function is a function of one float, which serves for every float type.
type Function struct {
	// Of defines the function.
	Of func(x float64) float64
	// Vector, if it is set, is a quicker way to compute it in float32.
	Vector func(dst, x []float32)
}

// Map sets the floats of out to f of each element of in. out may be in.
func (f Function) Map(out, in Array) {
	z, x := standIn(out), widen(in)
	switch {
	case x.Type == elem.Float64:
		mapFloats(f.Of, values[float64](z.Array), values[float64](x.Array))
	case f.Vector != nil:
		f.Vector(values[float32](z.Array), values[float32](x.Array))
	default:
		mapFloats(f.Of, values[float32](z.Array), values[float32](x.Array))
	}
	x.release()
	z.finish(out)
}

func mapFloats[T float](f func(float64) float64, dst, src []T) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = T(f(float64(v)))
	}
}

// ZipFunction sets the floats of out to f of a and b, with broadcasting.
func ZipFunction(f func(a, b float64) float64, out, a, b Array) {
	z, x, y := standIn(out), widen(a), widen(b)
	if z.Type == elem.Float32 {
		zipRows(f, z.Array, x.Array, y.Array, zipFunctionRow[float32])
	} else {
		zipRows(f, z.Array, x.Array, y.Array, zipFunctionRow[float64])
	}
	x.release()
	y.release()
	z.finish(out)
}

func zipFunctionRow[T float](f func(a, b float64) float64, dst []T, a, b strided[T]) {
	for i := range dst {
		dst[i] = T(f(float64(a.at(i)), float64(b.at(i))))
	}
}

// Log32 is precise.Log without its test for subnormals, which no widened float32 is.
func Log32(dst, src []float32) {
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = float32(math.Log(float64(x)))
	}
}

// TanhSlope32 is precise.TanhSlope on the vector kernel for Exp.
func TanhSlope32(dst, src []float32) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = -2 * math.Float32frombits(math.Float32bits(v)&^(1<<31))
	}
	kernels.Exp(dst, dst)
	for i, e := range dst {
		dst[i] = 4 * e / (1 + e*(2+e))
	}
}
