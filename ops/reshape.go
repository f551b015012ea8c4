package ops

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// A targetRule returns the shape of x once it has been given a target shape.
type targetRule func(c *ShapeContext, x Spec, target tensor.Shape) (tensor.Shape, error)

// fixedTargetDef defines an op whose target shape is an attribute.
func fixedTargetDef(name string, rule targetRule, kernel func(*KernelContext) error) Def {
	return Def{
		Name:   name,
		Inputs: 1,
		Attrs:  NewAttrs("shape", []int(nil)),
		Shape:  func(c *ShapeContext) error { return c.retarget(rule, c.attrs.ints("shape")) },
		Kernel: kernel,
	}
}

// dynamicTargetDef defines an op whose target shape is its second input.
func dynamicTargetDef(name string, rule targetRule, kernel func(*KernelContext) error) Def {
	return Def{
		Name:   name,
		Inputs: 2,
		Shape: func(c *ShapeContext) error {
			x, target := c.inputs[0], c.inputs[1]
			if target.Value != nil {
				target.Shape, target.UnknownRank = (*dense.Tensor)(target.Value).Shape(), false
			}
			isVector := target.UnknownRank || len(target.Shape) == 1 && target.Shape[0] <= tensor.MaxRank
			switch {
			case !isVector || target.DType != tensor.Int32 && target.DType != tensor.Int64:
				return fmt.Errorf("a shape is a vector of at most %d int32s or int64s, not %v", tensor.MaxRank, target)
			case target.Value != nil:
				return c.retarget(rule, c.shapeFrom((*dense.Tensor)(target.Value)))
			case target.Known():
				c.outputs[0] = Spec{DType: x.DType, Shape: c.unknownShape(target.Shape[0])}
			default:
				c.outputs[0] = Spec{DType: x.DType, UnknownRank: true}
			}
			return nil
		},
		Kernel: kernel,
	}
}

func (c *ShapeContext) retarget(rule targetRule, target tensor.Shape) error {
	shape, err := rule(c, c.inputs[0], target)
	c.outputs[0] = Spec{DType: c.inputs[0].DType, Shape: shape}
	return err
}

func (c *ShapeContext) shapeFrom(lengths *dense.Tensor) tensor.Shape {
	shape := c.newShape(lengths.Len())
	for i := range shape {
		if lengths.Type() == elem.Int32 {
			shape[i] = int(dense.Data[int32](lengths)[i])
		} else {
			shape[i] = int(dense.Data[int64](lengths)[i])
		}
	}
	return shape
}

var (
	reshapeOp        = builtin(free, fixedTargetDef("Reshape", reshapeRule, reshapeKernel))
	reshapeDynamicOp = builtin(free, dynamicTargetDef("ReshapeDynamic", reshapeRule, reshapeKernel))
)

// Reshape returns x's elements in another shape, without a copy. One length may
// be -1, for whatever is left. With no lengths the result is a scalar.
func Reshape(d Dispatcher, x Handle, shape ...int) Handle {
	return apply(d, reshapeOp, NewAttrs("shape", shape), x)
}

// ReshapeDynamic is [Reshape] to a computed shape: a vector of int32s or
// int64s, such as [ShapeOf] returns.
func ReshapeDynamic(d Dispatcher, x, shape Handle) Handle {
	return apply(d, reshapeDynamicOp, Attrs{}, x, shape)
}

func reshapeRule(c *ShapeContext, x Spec, target tensor.Shape) (tensor.Shape, error) {
	shape, open := c.copyShape(target), slices.Index(target, -1)
	if open >= 0 {
		shape[open] = 1
	}
	if slices.ContainsFunc(shape, func(n int) bool { return n < 0 }) {
		return nil, fmt.Errorf("cannot reshape %v to %v: one length may be -1, and no other negative", x, []int(target))
	}
	given, err := shape.Elements()
	switch {
	case err != nil:
		return nil, err
	case open >= 0 && given == 0:
		return nil, fmt.Errorf("cannot reshape %v to %v: beside a length of 0, -1 could be anything", x, []int(target))
	case !x.Known():
		return target, nil // where -1 reads as unknown
	}
	count, err := x.Shape.Elements()
	if err != nil {
		return nil, err
	}
	if open >= 0 {
		shape[open] = count / given
		given *= shape[open]
	}
	if given != count {
		return nil, fmt.Errorf("cannot reshape %v to %v: it has %d elements", x, []int(target), count)
	}
	return shape, nil
}

func reshapeKernel(k *KernelContext) error {
	out, err := k.in(0).Reshape(k.shapes.outputs[0].Shape)
	k.SetOutput(0, (*tensor.Tensor)(out))
	return err
}

var transposeOp = builtin(perMove(2), Def{
	Name:   "Transpose",
	Inputs: 1,
	Attrs:  NewAttrs("perm", []int(nil)),
	Shape: func(c *ShapeContext) error {
		x, perm := c.inputs[0], c.attrs.ints("perm")
		if x.UnknownRank && len(perm) > 0 {
			x.Shape, x.UnknownRank = c.unknownShape(len(perm)), false
		}
		if len(perm) > 0 && len(perm) != len(x.Shape) {
			return fmt.Errorf("%v is not an order of the axes of shape %v", perm, x.Shape)
		}
		if _, err := axisSet(perm, x.Shape); err != nil {
			return err
		}
		shape := c.permutation(len(x.Shape))
		for i, axis := range shape {
			shape[i] = x.Shape[axis]
		}
		x.Shape = shape
		c.SetOutput(0, x)
		return nil
	},
	Kernel: func(k *KernelContext) error {
		loops.Transpose(k.cores, k.result(), k.array(0), k.shapes.permutation(k.Input(0).Rank()))
		return nil
	},
})

// Transpose reorders x's axes: axis i of the result is axis perm[i] of x. With
// no perm it reverses them.
func Transpose(d Dispatcher, x Handle, perm ...int) Handle {
	return apply(d, transposeOp, NewAttrs("perm", perm), x)
}

// permutation returns Transpose's perm in full, with no negative axis.
func (c *ShapeContext) permutation(rank int) []int {
	given, perm := c.attrs.ints("perm"), c.newShape(rank)
	for i := range perm {
		perm[i] = rank - 1 - i
		if len(given) > 0 {
			perm[i] = fromStart(given[i], rank)
		}
	}
	return perm
}

// The shape rules of ShapeOf and Size work out the value wherever they can, so
// that inference sees through them. Their kernels only hand it on.
func passInferred(k *KernelContext) error {
	k.SetOutput(0, k.shapes.outputs[0].Value)
	return nil
}

var shapeOfOp = builtin(free, Def{
	Name:   "ShapeOf",
	Inputs: 1,
	Shape: func(c *ShapeContext) (err error) {
		x, out := c.inputs[0], &c.outputs[0]
		*out = Spec{DType: tensor.Int64, Shape: c.unknownShape(1)}
		if !x.UnknownRank {
			out.Shape[0] = len(x.Shape)
		}
		if x.Known() {
			lengths := make([]int64, 0, tensor.MaxRank)
			for _, n := range x.Shape {
				lengths = append(lengths, int64(n))
			}
			out.Value, err = tensor.New(lengths, len(lengths))
		}
		return err
	},
	Kernel: passInferred,
})

// ShapeOf returns x's shape as a vector of int64s, on each replica its own.
func ShapeOf(d Dispatcher, x Handle) Handle { return apply(d, shapeOfOp, Attrs{}, x) }

var sizeOp = builtin(free, Def{
	Name:   "Size",
	Inputs: 1,
	Shape: func(c *ShapeContext) error {
		c.outputs[0] = Spec{DType: tensor.Int64}
		if !c.inputs[0].Known() {
			return nil
		}
		count, err := c.inputs[0].Shape.Elements()
		c.outputs[0].Value = tensor.Scalar(int64(count))
		return err
	},
	Kernel: passInferred,
})

// Size returns the number of x's elements as an int64 scalar, on each replica
// its own.
func Size(d Dispatcher, x Handle) Handle { return apply(d, sizeOp, Attrs{}, x) }

func init() {
	noGradient(shapeOfOp, sizeOp)
	for _, op := range []*Op{reshapeOp, reshapeDynamicOp} {
		op.chain(func(d Dispatcher, g, x, _ Handle) Handle { return ReshapeDynamic(d, g, ShapeOf(d, x)) })
	}
	transposeOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		perm := b.Attrs.ints("perm")
		inverse := make([]int, len(perm))
		for i := range inverse {
			inverse[i] = slices.IndexFunc(perm, func(axis int) bool { return fromStart(axis, len(perm)) == i })
		}
		return Transpose(d, b.Upstream[0], inverse...)
	})
}

// lengthOf returns the length of one axis of x, as a vector of one int64.
func lengthOf(d Dispatcher, x Handle, axis int) Handle {
	end := axis + 1
	if end == 0 {
		end = ToEnd
	}
	return Slice(d, ShapeOf(d, x), 0, axis, end)
}
