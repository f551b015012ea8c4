package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/tensor"
)

// This file holds what the gradient rules of many built-in ops share. A rule
// issues ops, perhaps its own, so it is attached in an init function. It never
// meets a 16-bit float: see widen.go.

func noGradient(list ...*Op) {
	for _, op := range list {
		op.def.NoGradient = true
	}
}

// chainEach attaches a rule that gives the gradient of input i.
func (op *Op) chainEach(rule func(d Dispatcher, b Backward, i int) Handle) {
	op.differentiate(func(d Dispatcher, b Backward) []Handle {
		gradients := make([]Handle, len(b.Inputs))
		for i, wanted := range b.Wanted {
			if wanted {
				gradients[i] = rule(d, b, i)
			}
		}
		return gradients
	})
}

// chainFirst attaches the rule of an op whose other inputs have no gradient.
func (op *Op) chainFirst(rule func(d Dispatcher, b Backward) Handle) {
	op.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		if i > 0 {
			return Handle{}
		}
		return rule(d, b)
	})
}

// chain is chainFirst for y = op(x), where g is the gradient of y.
func (op *Op) chain(rule func(d Dispatcher, g, x, y Handle) Handle) {
	op.chainFirst(func(d Dispatcher, b Backward) Handle { return rule(d, b.Upstream[0], b.Inputs[0], b.Outputs[0]) })
}

// chainSlope is chain for an elementwise op whose derivative is the op slope.
func (op *Op) chainSlope(slope *Op) {
	op.chain(func(d Dispatcher, g, x, _ Handle) Handle { return Mul(d, g, apply(d, slope, Attrs{}, x)) })
}

// A partial gives the gradient of one operand of y = op(a, b), in y's shape.
type partial func(d Dispatcher, g, a, b, y Handle) Handle

// chainBoth attaches the rule of two operands that broadcast. Nil means none.
func (op *Op) chainBoth(left, right partial) {
	op.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		rule := [...]partial{left, right}[i]
		if rule == nil {
			return Handle{}
		}
		return SumLike(d, rule(d, b.Upstream[0], b.Inputs[0], b.Inputs[1], b.Outputs[0]), b.Inputs[i])
	})
}

// passUpstream is the rule of an op that returns its first input.
func passUpstream(_ Dispatcher, b Backward) []Handle {
	gradients := make([]Handle, len(b.Inputs))
	gradients[0] = b.Upstream[0]
	return gradients
}

// number returns v as a scalar of the type of the floats like.
func number(d Dispatcher, v float64, like Handle) Handle { return CastLike(d, Scalar(d, v), like) }

func scale(d Dispatcher, x Handle, by float64) Handle { return Mul(d, x, number(d, by, x)) }

// divideByCount goes through float64, because a float32 cannot hold every count.
func divideByCount(d Dispatcher, x, count Handle) Handle {
	return CastLike(d, Div(d, Cast(d, x, tensor.Float64), Cast(d, count, tensor.Float64)), x)
}

// undo ends the shape rule of an op that carries a gradient, its first input,
// back to an operand, its second. The output so far describes the result that
// the gradient belongs to.
func (c *ShapeContext) undo() error {
	g, operand, result := c.inputs[0], c.inputs[1], c.outputs[0]
	if !g.mayEqual(result) {
		return fmt.Errorf("the gradient of %v cannot be %v", result, g)
	}
	c.SetOutput(0, operand)
	return floatTypes.require(g)
}

// mayEqual reports whether s and other could have one type and shape.
func (s Spec) mayEqual(other Spec) bool {
	return s.DType == other.DType && (other.UnknownRank || s.Admits(other.DType, other.Shape))
}
