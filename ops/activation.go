package ops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

var reluOp = elementwise(perMove(1), unaryDef("ReLU", numberTypes, kernels.ReLU))

// ReLU returns max(x, 0). A NaN stays a NaN.
func ReLU(d Dispatcher, x Handle) Handle { return apply(d, reluOp, Attrs{}, x) }

var tanhOp = elementwise(perVector(15, kernels.Tanh), floatDef("Tanh", kernels.Tanh))

// Tanh returns the hyperbolic tangent of x, for floats.
func Tanh(d Dispatcher, x Handle) Handle { return apply(d, tanhOp, Attrs{}, x) }

var sigmoidOp = elementwise(perVector(15, kernels.Sigmoid), floatDef("Sigmoid", kernels.Sigmoid))

// Sigmoid returns 1 / (1 + Exp(-x)), for floats.
func Sigmoid(d Dispatcher, x Handle) Handle { return apply(d, sigmoidOp, Attrs{}, x) }

var geluOp = elementwise(perVector(25, kernels.GELU), floatDef("GELU", kernels.GELU))

// GELU returns x times the standard normal distribution function at x, for
// floats. It is the exact form, not the approximation by Tanh.
func GELU(d Dispatcher, x Handle) Handle { return apply(d, geluOp, Attrs{}, x) }

var siluOp = elementwise(perVector(15, kernels.SiLU), floatDef("troupe.SiLU", kernels.SiLU))

// SiLU returns x times [Sigmoid] of x, for floats.
func SiLU(d Dispatcher, x Handle) Handle { return apply(d, siluOp, Attrs{}, x) }

// ReLUGrad gives its first input where its second is positive or a NaN, and 0 elsewhere.
var reluGradOp = elementwise(perMove(1), binaryDef("ReLUGrad", floatTypes, kernels.ReLUGrad))

// The slopes are ops, since formulas of other ops would lose them in the tails.
var (
	tanhSlopeOp = elementwise(perVector(15, kernels.TanhSlope), floatDef("troupe.TanhSlope", kernels.TanhSlope))
	geluSlopeOp = elementwise(perVector(40, kernels.GELUSlope), floatDef("troupe.GELUSlope", kernels.GELUSlope))
)

func init() {
	reluOp.chain(func(d Dispatcher, g, _, y Handle) Handle { return apply(d, reluGradOp, Attrs{}, g, y) })
	reluGradOp.chainBoth(func(d Dispatcher, g, _, y, _ Handle) Handle { return apply(d, reluGradOp, Attrs{}, g, y) }, nil)
	tanhOp.chainSlope(tanhSlopeOp)
	tanhSlopeOp.chain(func(d Dispatcher, g, x, y Handle) Handle { return Mul(d, g, scale(d, Mul(d, Tanh(d, x), y), -2)) })
	// 1 - y would round to 0 for large x.
	sigmoidOp.chain(func(d Dispatcher, g, x, y Handle) Handle { return Mul(d, g, Mul(d, y, Sigmoid(d, Neg(d, x)))) })
	siluOp.chain(func(d Dispatcher, g, x, _ Handle) Handle {
		x = Maximum(d, x, number(d, -800, x)) // the slope is just as much 0 there, and not 0 times Inf
		return Mul(d, g, Mul(d, Sigmoid(d, x), Sub(d, number(d, 1, x), SiLU(d, Neg(d, x)))))
	})
	geluOp.chainSlope(geluSlopeOp)
	geluSlopeOp.chain(func(d Dispatcher, g, x, _ Handle) Handle {
		x = nearZero(d, x)
		density := scale(d, Exp(d, scale(d, Square(d, x), -0.5)), 1/(math.Sqrt2*math.SqrtPi))
		return Mul(d, g, Sub(d, Add(d, density, density), Mul(d, x, Mul(d, x, density))))
	})
}
