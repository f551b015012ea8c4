package kernels

import (
	"math"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/precise"
)

// These take every integer type, float32 and float64. Integers wrap. Add, Sub, Mul and Div
// take the 16-bit floats too, for which a pass to widen them would be most of the time.
var (
	Add, Sub, Mul = new(Function), new(Function), new(Function)
	// Div panics if an integer is divided by zero, and Pow takes no negative integer as an exponent.
	Div, Pow = new(Function), OfFloats(precise.Pow)
	// Minimum and Maximum are Go's min and max.
	Minimum, Maximum = new(Function), new(Function)
	Neg, Abs, Square = new(Function), new(Function), new(Function)
	// Sign leaves zeros and NaNs as they are. ReLU is max(x, 0).
	Sign, ReLU = new(Function), new(Function)

	// The comparisons give bools. Only NotEqual holds for a NaN.
	Equal, NotEqual, Less, LessEqual = new(Function), new(Function), new(Function), new(Function)
)

// These take float32 and float64, and have the same bits on every CPU.
var (
	// Rsqrt is 1 over the rounded Sqrt.
	Sqrt, Rsqrt, Floor = new(Function), new(Function), OfFloat(math.Floor)
	// DivNoNaN is 0 where the divisor is zero.
	DivNoNaN = new(Function)
	// ReLUGrad is 0 where its second input is at most 0, and its first input elsewhere.
	ReLUGrad = new(Function)
	// Attains is Equal, but also holds where its first input is a NaN.
	Attains = new(Function)
	// MulAdd is a·b + c, and rounds the product first.
	MulAdd = new(Function)
	// SubBoth is (a - b) - c.
	SubBoth = new(Function)
	// DivisorGrad is -g·a/b². Nothing overflows or underflows on the way.
	DivisorGrad = new(Function)
)

// These take float32 and float64, and are approximated. docs/ops.md says how closely.
var (
	Exp, Log, Log1p = OfFloat(precise.Exp), OfFloat(precise.Log), OfFloat(math.Log1p)
	Sin, Cos        = OfFloat(precise.Sin), OfFloat(precise.Cos)
	Tanh, TanhSlope = OfFloat(math.Tanh), OfFloat(precise.TanhSlope)
	Erf, ErfSlope   = OfFloat(math.Erf), OfFloat(precise.ErfSlope)
	GELU, GELUSlope = OfFloat(precise.GELU), OfFloat(precise.GELUSlope)
	Sigmoid, SiLU   = OfFloat(precise.Sigmoid), OfFloat(precise.SiLU)
	PowSlope        = OfFloats(precise.PowSlope)
	// ExpOfDifference is Exp(a-b), where a is at most b. In float32 it may round the difference.
	ExpOfDifference = OfFloats(precise.ExpOfDifference)
)

var (
	// Not takes bools.
	Not = new(Function)
	// Select takes bools, and two inputs of an unsigned type. It gives the first of those for true.
	Select = new(Function)
)

// OfFloat returns the function that f defines, for float32 and float64. It runs f on
// each element, unless internal/tools/genvector describes it too.
func OfFloat(f func(x float64) float64) *Function {
	var of Function
	defineUnary(&of, elem.Float32, eachOf[float32](f)).approximate = true
	defineUnary(&of, elem.Float64, eachOf[float64](f)).approximate = true
	return &of
}

// OfFloats is OfFloat for two inputs.
func OfFloats(f func(a, b float64) float64) *Function {
	var of Function
	defineBinary(&of, elem.Float32, eachPairOf[float32](f)).approximate = true
	defineBinary(&of, elem.Float64, eachPairOf[float64](f)).approximate = true
	return &of
}

func eachOf[T float](f func(float64) float64) func(dst, x []T) {
	return func(dst, x []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v)))
		}
	}
}

func eachPairOf[T float](f func(a, b float64) float64) func(dst, a, b []T) {
	return func(dst, a, b []T) {
		for i := range dst {
			dst[i] = T(f(float64(a[i]), float64(b[i])))
		}
	}
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

func define[D any](f *Function, t elem.Type, loop goLoop, sizes ...int) *Kernel {
	f.kernels[t] = &Kernel{dstSize: sizeOf[D](), sizes: sizes, twin: loop}
	return f.kernels[t]
}

func defineUnary[D, T any](f *Function, t elem.Type, loop func(dst []D, x []T)) *Kernel {
	return define[D](f, t, func(dst, x, _, _ []byte) { loop(elem.Slice[D](dst), elem.Slice[T](x)) }, sizeOf[T]())
}

func defineBinary[D, T any](f *Function, t elem.Type, loop func(dst []D, a, b []T)) *Kernel {
	return define[D](f, t, func(dst, a, b, _ []byte) {
		loop(elem.Slice[D](dst), elem.Slice[T](a), elem.Slice[T](b))
	}, sizeOf[T](), sizeOf[T]())
}

func defineTernary[A, T any](f *Function, t elem.Type, loop func(dst []T, a []A, b, c []T)) {
	define[T](f, t, func(dst, a, b, c []byte) {
		loop(elem.Slice[T](dst), elem.Slice[A](a), elem.Slice[T](b), elem.Slice[T](c))
	}, sizeOf[A](), sizeOf[T](), sizeOf[T]())
}

// This runs before the generated files give the kernels their assembly, since files go by name.
func init() {
	defineIntegers[int8](elem.Int8)
	defineIntegers[int16](elem.Int16)
	defineIntegers[int32](elem.Int32)
	defineIntegers[int64](elem.Int64)
	defineWords[uint8](elem.Uint8)
	defineWords[uint16](elem.Uint16)
	defineWords[uint32](elem.Uint32)
	defineWords[uint64](elem.Uint64)
	defineFloats(elem.Float32, divisorGrad32)
	defineFloats(elem.Float64, divisorGrad64)
	defineUnary(Not, elem.Uint8, notEach)
	defineUnary(copyBytes, elem.Uint8, func(dst, x []uint8) { copy(dst, x) })
	defineHalves(elem.Float16, widenFloat16Go, narrowFloat16Go)
	defineHalves(elem.BFloat16, widenBFloat16Go, narrowBFloat16Go)
}

func defineNumbers[T number](t elem.Type) {
	defineBinary(Add, t, addPairs[T])
	defineBinary(Sub, t, subPairs[T])
	defineBinary(Mul, t, mulPairs[T])
	defineBinary(Div, t, divPairs[T])
	defineBinary(Minimum, t, minPairs[T])
	defineBinary(Maximum, t, maxPairs[T])
	defineBinary(Equal, t, equalPairs[T])
	defineBinary(NotEqual, t, notEqualPairs[T])
	defineBinary(Less, t, lessPairs[T])
	defineBinary(LessEqual, t, lessEqualPairs[T])
	defineUnary(Neg, t, negEach[T])
	defineUnary(Abs, t, absEach[T])
	defineUnary(Sign, t, signEach[T])
	defineUnary(ReLU, t, reluEach[T])
	defineUnary(Square, t, func(dst, x []T) { mulPairs(dst, x, x) })
	defineCasts[T](t)
}

func defineIntegers[T integer](t elem.Type) {
	defineNumbers[T](t)
	defineBinary(Pow, t, powPairs[T])
}

func defineWords[T integer](t elem.Type) {
	defineIntegers[T](t)
	defineTernary(Select, t, selectEach[T])
}

func defineFloats[T float](t elem.Type, divisorGrad func(dst, g, a, b []T)) {
	defineNumbers[T](t)
	defineUnary(Sqrt, t, sqrtEach[T])
	defineUnary(Rsqrt, t, rsqrtEach[T])
	defineBinary(DivNoNaN, t, divNoNaNPairs[T])
	defineBinary(ReLUGrad, t, reluGradPairs[T])
	defineBinary(Attains, t, attainsPairs[T])
	defineTernary(MulAdd, t, mulAddEach[T])
	defineTernary(SubBoth, t, subBothEach[T])
	defineTernary(DivisorGrad, t, divisorGrad)
}
