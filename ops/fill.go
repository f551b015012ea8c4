package ops

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var (
	broadcastToOp        = builtin(perMove(1), fixedTargetDef("BroadcastTo", broadcastToRule, broadcastKernel))
	broadcastToDynamicOp = builtin(perMove(1), dynamicTargetDef("BroadcastToDynamic", broadcastToRule, broadcastKernel))
)

// BroadcastTo repeats x to the given shape, by NumPy's rule.
func BroadcastTo(d Dispatcher, x Handle, shape ...int) Handle {
	return apply(d, broadcastToOp, NewAttrs("shape", shape), x)
}

// BroadcastToDynamic is [BroadcastTo] a computed shape, as in [ReshapeDynamic].
func BroadcastToDynamic(d Dispatcher, x, shape Handle) Handle {
	return apply(d, broadcastToDynamicOp, Attrs{}, x, shape)
}

func broadcastToRule(c *ShapeContext, x Spec, target tensor.Shape) (tensor.Shape, error) {
	if _, err := target.Elements(); err != nil {
		return nil, err
	}
	shape, ok := c.broadcastShapes(target, x.Shape)
	if !ok || !(Spec{Shape: shape}).Admits(0, target) {
		return nil, fmt.Errorf("shape %v does not broadcast to %v", x.Shape, target)
	}
	return target, nil
}

func broadcastKernel(k *KernelContext) error {
	if k.shapes.outputs[0].Shape.Equal(k.in(0).Shape()) {
		return passInput(k)
	}
	loops.Broadcast(k.cores, k.result(), k.array(0))
	return nil
}

var (
	fillOp        = builtin(perMove(1), fixedTargetDef("Fill", fillRule, broadcastKernel))
	fillDynamicOp = builtin(perMove(1), dynamicTargetDef("FillDynamic", fillRule, broadcastKernel))
)

// Fill returns a tensor of the given shape, with the scalar value everywhere.
func Fill(d Dispatcher, value Handle, shape ...int) Handle {
	return apply(d, fillOp, NewAttrs("shape", shape), value)
}

// FillDynamic is [Fill] for a computed shape, as in [ReshapeDynamic].
func FillDynamic(d Dispatcher, value, shape Handle) Handle {
	return apply(d, fillDynamicOp, Attrs{}, value, shape)
}

func fillRule(c *ShapeContext, value Spec, target tensor.Shape) (tensor.Shape, error) {
	if len(value.Shape) > 0 {
		return nil, fmt.Errorf("the value to fill %v with must be a scalar, not %v", target, value)
	}
	return broadcastToRule(c, value, target)
}

var zerosLikeOp = builtin(perElement(0.25), Def{
	Name:   "ZerosLike",
	Inputs: 1,
	Shape:  sameShapeRule(anyType),
	Kernel: func(k *KernelContext) error {
		clear(k.out(0).Bytes())
		return nil
	},
})

// ZerosLike returns zeros of x's type and shape.
func ZerosLike(d Dispatcher, x Handle) Handle { return apply(d, zerosLikeOp, Attrs{}, x) }

var onesLikeOp = builtin(perMove(1), Def{
	Name:   "OnesLike",
	Inputs: 1,
	Shape:  sameShapeRule(anyType),
	Kernel: func(k *KernelContext) error {
		loops.Ones(k.cores, k.result())
		return nil
	},
})

// OnesLike returns ones of x's type and shape.
func OnesLike(d Dispatcher, x Handle) Handle { return apply(d, onesLikeOp, Attrs{}, x) }

var sumLikeOp = builtin(func(c *ShapeContext) float64 {
	if c.inputs[0].Shape.Equal(c.inputs[1].Shape) {
		return 0
	}
	return visits(c.inputs)
}, Def{
	Name:   "SumLike",
	Inputs: 2,
	Shape: func(c *ShapeContext) error {
		x, like := c.inputs[0], c.inputs[1]
		c.SetOutput(0, like)
		if shape, ok := c.broadcastShapes(x.Shape, like.Shape); !x.UnknownRank && (!ok || !x.Admits(x.DType, shape)) {
			return fmt.Errorf("shape %v does not broadcast to %v", like.Shape, x.Shape)
		}
		return floatTypes.require(c.inputs...)
	},
	Kernel: func(k *KernelContext) error {
		from, to := k.in(0).Shape(), k.in(1).Shape()
		if slices.Equal(from, to) {
			return passInput(k)
		}
		var axes loops.Axes
		for axis, extra := 0, len(from)-len(to); axis < len(from); axis++ {
			if axis < extra || to[axis-extra] == 1 {
				axes |= 1 << axis
			}
		}
		loops.Reduce(k.cores, elem.Sum, k.result(), k.array(0), axes)
		return nil
	},
})

// SumLike adds up the floats x along the axes on which like would repeat to
// reach x's shape, and so has like's shape. It is the gradient of broadcasting.
func SumLike(d Dispatcher, x, like Handle) Handle { return apply(d, sumLikeOp, Attrs{}, x, like) }

func init() {
	noGradient(zerosLikeOp, onesLikeOp)
	for _, op := range []*Op{broadcastToOp, broadcastToDynamicOp, fillOp, fillDynamicOp} {
		op.chain(func(d Dispatcher, g, x, _ Handle) Handle { return SumLike(d, g, x) })
	}
	sumLikeOp.chain(func(d Dispatcher, g, x, _ Handle) Handle { return BroadcastToDynamic(d, g, ShapeOf(d, x)) })
}
