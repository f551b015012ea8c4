package loops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// MulAdd sets the floats of out to a times b plus c, with broadcasting.
func MulAdd(out, a, b, c Array) { zipThree(out, a, b, c, mulAddRow[float32], mulAddRow[float64]) }

// DivisorGradient sets the floats of out to -g·a/b², with broadcasting. Nothing
// overflows or underflows on the way.
func DivisorGradient(out, g, a, b Array) { zipThree(out, g, a, b, divisorRow32, divisorRow64) }

type rowOfThree[T float] func(dst []T, a, b, c strided[T])

func zipThree(out, a, b, c Array, row32 rowOfThree[float32], row64 rowOfThree[float64]) {
	z, x, y, w := standIn(out), widen(a), widen(b), widen(c)
	if z.Type == elem.Float32 {
		row32.each(z.Array, x.Array, y.Array, w.Array)
	} else {
		row64.each(z.Array, x.Array, y.Array, w.Array)
	}
	x.release()
	y.release()
	w.release()
	z.finish(out)
}

func (row rowOfThree[T]) each(out, a, b, c Array) {
	var w walk
	w.broadcast(out.Shape, a.Shape, b.Shape, c.Shape)
	n, stride := w.row()
	inputs := [...][]T{values[T](a), values[T](b), values[T](c)}
	from := func(i int) strided[T] { return strided[T]{inputs[i][w.at[i]:], stride[i]} }
	for dst := values[T](out); len(dst) > 0; dst = dst[n:] {
		row(dst[:n], from(0), from(1), from(2))
		w.next()
	}
}

func mulAddRow[T float](dst []T, a, b, c strided[T]) {
	if a.stride == 0 {
		a, b = b, a
	}
	if isFloat32[T]() && a.stride == 1 && b.stride == 0 && c.stride == 1 {
		kernels.ScaleAdd(asFloat32(dst), asFloat32(a.data), asFloat32(c.data), float32(b.data[0]))
		return
	}
	zipRow(Mul, dst, a, b)
	zipRow(Add, dst, strided[T]{dst, 1}, c)
}

// A float64 holds any product of four float32s.
func divisorRow32(dst []float32, g, a, b strided[float32]) {
	for i := range dst {
		divisor := float64(b.at(i))
		dst[i] = float32(-(float64(g.at(i)) * float64(a.at(i))) / (divisor * divisor))
	}
}

func divisorRow64(dst []float64, g, a, b strided[float64]) {
	isNormal := func(v float64) bool { return 0x1p-1022 <= v && v <= math.MaxFloat64 }
	for i := range dst {
		if product, square := g.at(i)*a.at(i), b.at(i)*b.at(i); isNormal(math.Abs(product)) && isNormal(square) {
			dst[i] = -product / square
			continue
		}
		x, xScale := math.Frexp(g.at(i))
		y, yScale := math.Frexp(a.at(i))
		z, zScale := math.Frexp(b.at(i))
		dst[i] = math.Ldexp(-(x*y)/(z*z), xScale+yScale-2*zScale)
	}
}
