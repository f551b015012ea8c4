package ops

import "github.com/troupe-engine/troupe/internal/numeric/kernels"

var negOp = elementwise(perMove(1), unaryDef("Neg", numberTypes, kernels.Neg))

// Neg returns -x.
func Neg(d Dispatcher, x Handle) Handle { return apply(d, negOp, Attrs{}, x) }

var absOp = elementwise(perMove(1), unaryDef("Abs", numberTypes, kernels.Abs))

// Abs returns the magnitude of x. The least signed integer wraps to itself.
func Abs(d Dispatcher, x Handle) Handle { return apply(d, absOp, Attrs{}, x) }

var signOp = elementwise(perMove(2), unaryDef("Sign", numberTypes, kernels.Sign))

// Sign returns -1 where x is negative and 1 where it is positive. Zeros and
// NaNs stay as they are.
func Sign(d Dispatcher, x Handle) Handle { return apply(d, signOp, Attrs{}, x) }

var squareOp = elementwise(perMove(1), unaryDef("Square", numberTypes, kernels.Square))

// Square returns x times x.
func Square(d Dispatcher, x Handle) Handle { return apply(d, squareOp, Attrs{}, x) }

var expOp = elementwise(perVector(10, kernels.Exp), floatDef("Exp", kernels.Exp))

// Exp returns e to the power x, for floats.
func Exp(d Dispatcher, x Handle) Handle { return apply(d, expOp, Attrs{}, x) }

var logOp = elementwise(perVector(10, kernels.Log), floatDef("Log", kernels.Log))

// Log returns the natural logarithm of x, for floats.
func Log(d Dispatcher, x Handle) Handle { return apply(d, logOp, Attrs{}, x) }

var log1pOp = elementwise(perVector(10, kernels.Log1p), floatDef("Log1p", kernels.Log1p))

// Log1p returns Log(1 + x), and stays accurate for x near zero.
func Log1p(d Dispatcher, x Handle) Handle { return apply(d, log1pOp, Attrs{}, x) }

var sqrtOp = elementwise(perVector(3, kernels.Sqrt), floatDef("Sqrt", kernels.Sqrt))

// Sqrt returns the square root of x, for floats.
func Sqrt(d Dispatcher, x Handle) Handle { return apply(d, sqrtOp, Attrs{}, x) }

var rsqrtOp = elementwise(perVector(4, kernels.Rsqrt), floatDef("Rsqrt", kernels.Rsqrt))

// Rsqrt returns 1 / Sqrt(x).
func Rsqrt(d Dispatcher, x Handle) Handle { return apply(d, rsqrtOp, Attrs{}, x) }

var floorOp = elementwise(perVector(3, kernels.Floor), floatDef("Floor", kernels.Floor))

// Floor rounds floats down to whole numbers.
func Floor(d Dispatcher, x Handle) Handle { return apply(d, floorOp, Attrs{}, x) }

var sinOp = elementwise(perVector(20, kernels.Sin), floatDef("Sin", kernels.Sin))

// Sin returns the sine of x, for floats in radians.
func Sin(d Dispatcher, x Handle) Handle { return apply(d, sinOp, Attrs{}, x) }

var cosOp = elementwise(perVector(20, kernels.Cos), floatDef("Cos", kernels.Cos))

// Cos returns the cosine of x, for floats in radians.
func Cos(d Dispatcher, x Handle) Handle { return apply(d, cosOp, Attrs{}, x) }

var erfOp = elementwise(perVector(20, kernels.Erf), floatDef("Erf", kernels.Erf))

// Erf returns the error function of x, for floats.
func Erf(d Dispatcher, x Handle) Handle { return apply(d, erfOp, Attrs{}, x) }

var erfSlopeOp = elementwise(perVector(20, kernels.ErfSlope), floatDef("troupe.ErfSlope", kernels.ErfSlope))

func init() {
	noGradient(signOp, floorOp)
	negOp.chain(func(d Dispatcher, g, _, _ Handle) Handle { return Neg(d, g) })
	absOp.chain(func(d Dispatcher, g, x, _ Handle) Handle { return Mul(d, g, Sign(d, x)) })
	squareOp.chain(func(d Dispatcher, g, x, _ Handle) Handle {
		half := Mul(d, g, x) // 2x could overflow where the gradient does not
		return Add(d, half, half)
	})
	expOp.chain(func(d Dispatcher, g, _, y Handle) Handle { return Mul(d, g, y) })
	logOp.chain(func(d Dispatcher, g, x, _ Handle) Handle { return Div(d, g, x) })
	log1pOp.chain(func(d Dispatcher, g, x, _ Handle) Handle { return Div(d, g, Add(d, x, number(d, 1, x))) })
	sqrtOp.chain(func(d Dispatcher, g, _, y Handle) Handle { return Div(d, g, Add(d, y, y)) })
	// In this order both steps grow or both shrink, so neither leaves the range early.
	rsqrtOp.chain(func(d Dispatcher, g, x, y Handle) Handle { return Div(d, Mul(d, g, scale(d, y, -0.5)), x) })
	sinOp.chain(func(d Dispatcher, g, x, _ Handle) Handle { return Mul(d, g, Cos(d, x)) })
	cosOp.chain(func(d Dispatcher, g, x, _ Handle) Handle { return Neg(d, Mul(d, g, Sin(d, x))) })
	erfOp.chainSlope(erfSlopeOp)
	erfSlopeOp.chain(func(d Dispatcher, g, x, y Handle) Handle { return Mul(d, g, scale(d, Mul(d, nearZero(d, x), y), -2)) })
}

// nearZero moves x to where e to the power -x²/2 is just as much 0, so that their
// product is never Inf times 0.
func nearZero(d Dispatcher, x Handle) Handle {
	return Minimum(d, Maximum(d, x, number(d, -50, x)), number(d, 50, x))
}
