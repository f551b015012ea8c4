package ops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/numeric/precise"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

var reluOp = elementwise(perElement(1), unaryDef("ReLU", numberTypes, loops.ReLU))

// ReLU returns max(x, 0). A NaN stays a NaN.
func ReLU(d Dispatcher, x Handle) Handle { return apply(d, reluOp, Attrs{}, x) }

var tanhOp = elementwise(perElement(15), floatDef("Tanh", loops.Function{Of: math.Tanh, Vector: kernels.Tanh}))

// Tanh returns the hyperbolic tangent of x, for floats.
func Tanh(d Dispatcher, x Handle) Handle { return apply(d, tanhOp, Attrs{}, x) }

var sigmoidOp = elementwise(perElement(15), floatDef("Sigmoid", loops.Function{Of: precise.Sigmoid, Vector: kernels.Sigmoid}))

// Sigmoid returns 1 / (1 + Exp(-x)), for floats.
func Sigmoid(d Dispatcher, x Handle) Handle { return apply(d, sigmoidOp, Attrs{}, x) }

var geluOp = elementwise(perElement(25), floatDef("GELU", loops.Function{Of: precise.GELU, Vector: loops.GELU32}))

// GELU returns x times the standard normal distribution function at x, for
// floats. It is the exact form, not the approximation by Tanh.
func GELU(d Dispatcher, x Handle) Handle { return apply(d, geluOp, Attrs{}, x) }

// ReLUGrad gives its first input where its second is positive or a NaN, and 0 elsewhere.
var reluGradOp = elementwise(perElement(1), binaryDef("ReLUGrad", floatTypes, loops.WherePositive))

func init() {
	reluOp.chain(func(d Dispatcher, g, _, y Handle) Handle { return apply(d, reluGradOp, Attrs{}, g, y) })
	reluGradOp.chainBoth(func(d Dispatcher, g, _, y, _ Handle) Handle { return apply(d, reluGradOp, Attrs{}, g, y) }, nil)
	tanhOp.chain(func(d Dispatcher, g, _, y Handle) Handle { return Mul(d, g, Sub(d, number(d, 1, y), Square(d, y))) })
	sigmoidOp.chain(func(d Dispatcher, g, _, y Handle) Handle { return Mul(d, g, Mul(d, y, Sub(d, number(d, 1, y), y))) })
	geluOp.chain(func(d Dispatcher, g, x, _ Handle) Handle {
		distribution := scale(d, Add(d, number(d, 1, x), Erf(d, scale(d, x, 1/math.Sqrt2))), 0.5)
		density := scale(d, Exp(d, scale(d, Square(d, x), -0.5)), 1/(math.Sqrt2*math.SqrtPi))
		return Mul(d, g, Add(d, distribution, Mul(d, x, density)))
	})
}
