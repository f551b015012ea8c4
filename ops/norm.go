package ops

import (
	"fmt"
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

func normDef(name string, centred bool) Def {
	def := Def{
		Name:   enginePrefix + name,
		Inputs: 2,
		Attrs:  NewAttrs("epsilon", 1e-5),
		Shape:  func(c *ShapeContext) error { return c.normalized(c.inputs[0], c.inputs[1:]) },
		Kernel: func(k *KernelContext) error {
			norm := loops.Norm{Centred: centred, Epsilon: Attr[float64](k.Attrs(), "epsilon")}
			loops.Normalize(k.cores, norm, k.result(), k.array(0), k.array(1), k.array(k.NumInputs()-1))
			return nil
		},
	}
	if centred {
		def.Inputs++
	}
	return def
}

// normalized describes an output like x. Each of vectors has an element for each of a row of x.
func (c *ShapeContext) normalized(x Spec, vectors []Spec) error {
	c.SetOutput(0, x)
	if epsilon := Attr[float64](c.attrs, "epsilon"); !(epsilon >= 0) || math.IsInf(epsilon, 0) {
		return fmt.Errorf("epsilon must be finite and not negative, not %v", epsilon)
	}
	if err := floatTypes.require(c.inputs...); err != nil || x.UnknownRank {
		return err
	}
	if len(x.Shape) == 0 {
		return fmt.Errorf("%v has no axis to normalise", x)
	}
	for _, v := range vectors {
		if row := x.Shape[len(x.Shape)-1:]; !v.Admits(x.DType, row) {
			return fmt.Errorf("%v needs a weight or bias of shape %v, not %v", x, row, v.Shape)
		}
	}
	return nil
}

var rmsNormOp = builtin(perElement(2), normDef("RMSNorm", false))

// RMSNorm returns x / Sqrt(Mean(x²) + epsilon) * weight along the last axis, for floats.
// weight is a vector as long as that axis. Large elements do not overflow.
func RMSNorm(d Dispatcher, x, weight Handle, epsilon float64) Handle {
	return apply(d, rmsNormOp, NewAttrs("epsilon", epsilon), x, weight)
}

var layerNormOp = builtin(perElement(3), normDef("LayerNorm", true))

// LayerNorm is [RMSNorm] of x less its mean along the last axis, plus the vector bias.
func LayerNorm(d Dispatcher, x, weight, bias Handle, epsilon float64) Handle {
	return apply(d, layerNormOp, NewAttrs("epsilon", epsilon), x, weight, bias)
}

// wideFloatTypes is what an op needs that only gradient rules issue.
var wideFloatTypes = typeClass{"float32 or float64", func(t elem.Type) bool { return t == elem.Float32 || t == elem.Float64 }}

// differentiateWide is differentiate for an op that takes only wideFloatTypes. It may have several outputs.
func (op *Op) differentiateWide(rule Gradient) { op.wideRule, op.def.Gradient = rule, rule }

// NormGrad takes the gradient of a norm, its x and its weight. It gives the gradient of x,
// and the terms of that of the weight.
var normGradOp = builtin(perElement(2), Def{
	Name:    enginePrefix + "NormGrad",
	Inputs:  3,
	Outputs: 2,
	Attrs:   NewAttrs("epsilon", 1e-5, "centred", false),
	Shape: func(c *ShapeContext) error {
		if err := c.normalized(c.inputs[1], c.inputs[2:]); err != nil {
			return err
		}
		c.SetOutput(1, c.inputs[1])
		if err := c.undo(); err != nil {
			return err
		}
		return wideFloatTypes.require(c.inputs[0])
	},
	Kernel: func(k *KernelContext) error {
		norm := loops.Norm{Centred: Attr[bool](k.Attrs(), "centred"), Epsilon: Attr[float64](k.Attrs(), "epsilon")}
		loops.NormGrad(k.cores, norm, loops.Of(k.out(0)), loops.Of(k.out(1)), k.array(0), k.array(1), k.array(2))
		return nil
	},
})

func normGradient(d Dispatcher, b Backward) []Handle {
	g, x, weight, centred := b.Upstream[0], b.Inputs[0], b.Inputs[1], len(b.Inputs) == 3
	parts := Apply(d, normGradOp, NewAttrs("epsilon", Attr[float64](b.Attrs, "epsilon"), "centred", centred), g, x, weight)
	gradients := make([]Handle, len(b.Inputs))
	gradients[0] = parts[0]
	for i, terms := range []Handle{parts[1], g}[:len(b.Inputs)-1] {
		if b.Wanted[i+1] {
			gradients[i+1] = SumLike(d, terms, b.Inputs[i+1])
		}
	}
	return gradients
}

// normGradGradient uses that NormGrad is J(g·weight) and g·unit, where unit is the
// normalised x, and J is its derivative, which is symmetric.
func normGradGradient(d Dispatcher, b Backward) []Handle {
	g, x, weight := b.Inputs[0], b.Inputs[1], b.Inputs[2]
	var upstream [2]Handle
	for i, u := range b.Upstream {
		if upstream[i] = u; u == (Handle{}) {
			upstream[i] = ZerosLike(d, x)
		}
	}
	dot := func(u, v Handle) Handle { return Mean(d, Mul(d, u, v), -1, KeepDims) }
	derivative := func(u Handle) Handle { return apply(d, normGradOp, b.Attrs, u, x, OnesLike(d, weight)) }
	centred := x
	if Attr[bool](b.Attrs, "centred") {
		centred = Sub(d, x, Mean(d, x, -1, KeepDims))
	}
	factor := Rsqrt(d, Add(d, dot(centred, centred), number(d, Attr[float64](b.Attrs, "epsilon"), x)))
	unit, a, dx := Mul(d, centred, factor), upstream[0], b.Outputs[0]
	ja := derivative(a)
	bend := AddN(d, Mul(d, unit, dot(a, dx)), Mul(d, ja, dot(Mul(d, g, weight), unit)), Mul(d, dx, dot(a, unit)))
	return []Handle{
		Add(d, Mul(d, ja, weight), Mul(d, upstream[1], unit)),
		Sub(d, derivative(Mul(d, upstream[1], g)), Mul(d, factor, bend)),
		SumLike(d, Mul(d, ja, g), weight),
	}
}

func init() {
	rmsNormOp.differentiate(normGradient)
	layerNormOp.differentiate(normGradient)
	normGradOp.traits.Half = neverHalf
	normGradOp.differentiateWide(normGradGradient)
}
