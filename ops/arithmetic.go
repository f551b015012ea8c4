package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

var addOp = elementwise(perMove(1), binaryDef("Add", numberTypes, kernels.Add))

// Add returns a + b. As in every elementwise op, the inputs have one element
// type, their shapes broadcast as in NumPy, and integers wrap.
func Add(d Dispatcher, a, b Handle) Handle { return apply(d, addOp, Attrs{}, a, b) }

var subOp = elementwise(perMove(1), binaryDef("Sub", numberTypes, kernels.Sub))

// Sub returns a - b.
func Sub(d Dispatcher, a, b Handle) Handle { return apply(d, subOp, Attrs{}, a, b) }

var mulOp = elementwise(perMove(1), binaryDef("Mul", numberTypes, kernels.Mul))

// Mul returns a times b, element by element.
func Mul(d Dispatcher, a, b Handle) Handle { return apply(d, mulOp, Attrs{}, a, b) }

var divOp = elementwise(perVector(3, kernels.Div), binaryDef("Div", numberTypes, kernels.Div))

// Div returns a / b. Integers round toward zero, and dividing one by zero is an
// invalid argument.
func Div(d Dispatcher, a, b Handle) Handle { return apply(d, divOp, Attrs{}, a, b) }

var divNoNaNOp = elementwise(perMove(2), binaryDef("DivNoNaN", floatTypes, kernels.DivNoNaN))

// DivNoNaN returns a / b for floats, and 0 where b is zero.
func DivNoNaN(d Dispatcher, a, b Handle) Handle { return apply(d, divNoNaNOp, Attrs{}, a, b) }

// DivisorGrad takes the gradient g of a / b, and a and b, and gives -g·a/b². A
// formula of other ops would overflow or underflow for some inputs, in any order.
var divisorGradOp = elementwise(perElement(3), ternaryDef("troupe.DivisorGrad", kernels.DivisorGrad))

func divisorGrad(d Dispatcher, g, a, b Handle) Handle {
	return apply(d, divisorGradOp, Attrs{}, g, a, b)
}

var powOp = elementwise(perVector(20, kernels.Pow), binaryDef("Pow", numberTypes, kernels.Pow))

// Pow returns a to the power b. A negative integer power is an invalid argument.
func Pow(d Dispatcher, a, b Handle) Handle { return apply(d, powOp, Attrs{}, a, b) }

// PowSlope is the derivative of Pow by its base. The formula b times a to the
// power b-1 would round b-1, and can give 0 times Inf.
var powSlopeOp = elementwise(perVector(50, kernels.PowSlope), binaryDef("troupe.PowSlope", floatTypes, kernels.PowSlope))

var minimumOp = elementwise(perMove(1), binaryDef("Minimum", numberTypes, kernels.Minimum))

// Minimum returns the lesser of a and b. A NaN wins, and -0 is below 0.
func Minimum(d Dispatcher, a, b Handle) Handle { return apply(d, minimumOp, Attrs{}, a, b) }

var maximumOp = elementwise(perMove(1), binaryDef("Maximum", numberTypes, kernels.Maximum))

// Maximum returns the greater of a and b. A NaN wins, and -0 is below 0.
func Maximum(d Dispatcher, a, b Handle) Handle { return apply(d, maximumOp, Attrs{}, a, b) }

var addNOp = elementwise(
	func(c *ShapeContext) float64 { return float64(len(c.inputs)) * (20 + visits(c.outputs)) },
	Def{
		Name:   "AddN",
		Inputs: Variadic,
		Shape:  broadcastRule(numberTypes),
		Kernel: func(k *KernelContext) error {
			if k.NumInputs() == 1 {
				return passInput(k)
			}
			loops.AddAll(k.cores, k.result(), k.NumInputs(), k.array)
			return nil
		},
	})

// AddN adds one tensor or more, from first to last.
func AddN(d Dispatcher, terms ...Handle) Handle { return apply(d, addNOp, Attrs{}, terms...) }

var mulAddOp = elementwise(perMove(1), ternaryDef("MulAdd", kernels.MulAdd))

// MulAdd returns a times b plus c, for floats, with no tensor in between. It is
// not a fused multiply-add: in float32 and float64 it has the bits of [Mul] and
// then [Add].
func MulAdd(d Dispatcher, a, b, c Handle) Handle { return apply(d, mulAddOp, Attrs{}, a, b, c) }

var biasAddOp = elementwise(perMove(1), Def{
	Name:   "BiasAdd",
	Inputs: 2,
	Shape: func(c *ShapeContext) error {
		if err := numberTypes.require(c.inputs...); err != nil {
			return err
		}
		x, bias := c.inputs[0], c.inputs[1]
		if bias.UnknownRank {
			bias.Shape = c.unknownShape(1)
		}
		fits := len(bias.Shape) == 1 && (x.UnknownRank || len(x.Shape) > 0)
		if last := len(x.Shape) - 1; fits && last >= 0 {
			x.Shape = c.copyShape(x.Shape)
			x.Shape[last], fits = sameLength(x.Shape[last], bias.Shape[0])
		}
		if !fits {
			return fmt.Errorf("the bias %v must be a vector as long as the last axis of %v", c.inputs[1], c.inputs[0])
		}
		c.SetOutput(0, x)
		return nil
	},
	Kernel: binaryKernel(kernels.Add),
})

// BiasAdd adds the vector bias along x's last axis. Unlike [Add], it refuses a
// bias of any other shape.
func BiasAdd(d Dispatcher, x, bias Handle) Handle { return apply(d, biasAddOp, Attrs{}, x, bias) }

func init() {
	whole := func(_ Dispatcher, g, _, _, _ Handle) Handle { return g }
	addOp.chainBoth(whole, whole)
	biasAddOp.chainBoth(whole, whole)
	subOp.chainBoth(whole, func(d Dispatcher, g, _, _, _ Handle) Handle { return Neg(d, g) })
	mulOp.chainBoth(
		func(d Dispatcher, g, _, b, _ Handle) Handle { return Mul(d, g, b) },
		func(d Dispatcher, g, a, _, _ Handle) Handle { return Mul(d, g, a) })
	divOp.chainBoth(
		func(d Dispatcher, g, _, b, _ Handle) Handle { return Div(d, g, b) },
		func(d Dispatcher, g, a, b, _ Handle) Handle { return divisorGrad(d, g, a, b) })
	divNoNaNOp.chainBoth(
		func(d Dispatcher, g, _, b, _ Handle) Handle { return DivNoNaN(d, g, b) },
		func(d Dispatcher, g, a, b, _ Handle) Handle {
			divides := NotEqual(d, b, number(d, 0, b))
			return where(d, divides, divisorGrad(d, g, a, Select(d, divides, b, number(d, 1, b))))
		})
	divisorGradOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		g, divisor := b.Upstream[0], b.Inputs[2]
		if i < 2 {
			return SumLike(d, divisorGrad(d, g, b.Inputs[1-i], divisor), b.Inputs[i])
		}
		return SumLike(d, Mul(d, g, scale(d, Div(d, b.Outputs[0], divisor), -2)), divisor)
	})
	powOp.chainBoth(func(d Dispatcher, g, a, b, _ Handle) Handle { return Mul(d, g, apply(d, powSlopeOp, Attrs{}, a, b)) }, exponentGradient)
	powSlopeOp.chainBoth(keepingNaN(secondBaseGradient), keepingNaN(func(d Dispatcher, g, a, b, y Handle) Handle {
		return Add(d, Mul(d, g, Pow(d, a, Sub(d, b, number(d, 1, b)))), exponentGradient(d, g, a, b, y))
	}))
	minimumOp.chainBoth(unlessBeaten(Greater), unlessBeaten(Less))
	maximumOp.chainBoth(unlessBeaten(Less), unlessBeaten(Greater))
	mulAddOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		g := b.Upstream[0]
		if i < 2 {
			g = Mul(d, g, b.Inputs[1-i])
		}
		return SumLike(d, g, b.Inputs[i])
	})
	addNOp.chainEach(func(d Dispatcher, b Backward, i int) Handle { return SumLike(d, b.Upstream[0], b.Inputs[i]) })
}

// keepingNaN gives NaN where the result is one. A rule that raises a negative base
// to the power b-1 would lose that where b-1 rounds to a whole number.
func keepingNaN(rule partial) partial {
	return func(d Dispatcher, g, a, b, y Handle) Handle { return Select(d, Equal(d, y, y), rule(d, g, a, b, y), y) }
}

// secondBaseGradient gives 0 for the power 0, also where the formula has 0 times Inf.
func secondBaseGradient(d Dispatcher, g, a, b, _ Handle) Handle {
	zero := number(d, 0, b)
	slope := apply(d, powSlopeOp, Attrs{}, a, Sub(d, b, number(d, 1, b)))
	counts := Or(d, NotEqual(d, b, zero), Equal(d, Mul(d, slope, zero), zero))
	return Mul(d, g, Mul(d, b, where(d, counts, slope)))
}

// exponentGradient gives 0 where the base has no logarithm.
func exponentGradient(d Dispatcher, g, a, _, y Handle) Handle {
	zero := number(d, 0, a)
	lacking := LessEqual(d, a, zero)
	return Mul(d, g, Mul(d, Select(d, lacking, zero, y), Log(d, Select(d, lacking, number(d, 1, a), a))))
}

// unlessBeaten gives the gradient to an operand except where beaten(a, b), and
// half of it where the two tie. Where either is a NaN, neither is beaten.
func unlessBeaten(beaten func(d Dispatcher, a, b Handle) Handle) partial {
	return func(d Dispatcher, g, a, b, _ Handle) Handle {
		return Select(d, beaten(d, a, b), number(d, 0, g), Select(d, Equal(d, a, b), scale(d, g, 0.5), g))
	}
}
