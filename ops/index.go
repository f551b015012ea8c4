package ops

import (
	"fmt"
	"math"

	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// ToEnd, as the end of a [Slice], stands for the length of the axis.
const ToEnd = math.MaxInt

var sliceOp = builtin(func(c *ShapeContext) float64 { return visits(c.outputs) }, Def{
	Name:   "Slice",
	Inputs: 1,
	Attrs:  NewAttrs("axis", 0, "start", 0, "end", ToEnd),
	Shape: func(c *ShapeContext) error {
		x := c.inputs[0]
		if !x.UnknownRank {
			axis, err := axisIndex(Attr[int](c.attrs, "axis"), x.Shape)
			if err != nil {
				return err
			}
			start, end := Attr[int](c.attrs, "start"), Attr[int](c.attrs, "end")
			length, ok := sliceLength(start, end, x.Shape[axis])
			if !ok {
				return fmt.Errorf("%s is out of range for axis %d of shape %v", formatRange(start, end), axis, x.Shape)
			}
			x.Shape = c.copyShape(x.Shape)
			x.Shape[axis] = length
		}
		c.SetOutput(0, x)
		return nil
	},
	Kernel: func(k *KernelContext) error {
		axis, in, out := k.axisOf(), k.array(0), k.result()
		start := fromStart(Attr[int](k.Attrs(), "start"), in.Shape[axis])
		loops.CopyRange(k.cores, out, 0, in, start, out.Shape[axis], axis)
		return nil
	},
})

// Slice returns a copy of the entries from start up to end along an axis. A
// negative bound counts from the end, and end may be [ToEnd]. As with Go's
// slices, a bound out of range is an error.
func Slice(d Dispatcher, x Handle, axis, start, end int) Handle {
	return apply(d, sliceOp, NewAttrs("axis", axis, "start", start, "end", end), x)
}

// sliceLength returns the length of [start:end] of n entries, if it is in range.
func sliceLength(start, end, n int) (int, bool) {
	if n == tensor.Unknown {
		// Two bounds that count from the same side still give the length.
		if (start < 0) != (end < 0 || end == ToEnd) {
			return tensor.Unknown, true
		}
		n = math.MaxInt
	}
	if end == ToEnd {
		end = n
	}
	start, end = fromStart(start, n), fromStart(end, n)
	return end - start, 0 <= start && start <= end && end <= n
}

func formatRange(start, end int) string {
	if end == ToEnd {
		return fmt.Sprintf("[%d:]", start)
	}
	return fmt.Sprintf("[%d:%d]", start, end)
}

var concatOp = builtin(perMove(1), Def{
	Name:   "Concat",
	Inputs: Variadic,
	Attrs:  NewAttrs("axis", 0),
	Shape:  concatShape,
	Kernel: func(k *KernelContext) error {
		if k.in(0).HasRoom() && k.axisOf() == 0 {
			return k.appendRows()
		}
		axis, out, at := k.axisOf(), k.result(), 0
		for i := range k.NumInputs() {
			part := k.array(i)
			loops.CopyRange(k.cores, out, at, part, 0, part.Shape[axis], axis)
			at += part.Shape[axis]
		}
		return nil
	},
})

// Concat joins one tensor or more along an axis. They agree on every other axis.
// After [Reserve], it adds rows without copying the earlier ones.
func Concat(d Dispatcher, axis int, parts ...Handle) Handle {
	return apply(d, concatOp, NewAttrs("axis", axis), parts...)
}

func concatShape(c *ShapeContext) error {
	if err := anyType.require(c.inputs...); err != nil {
		return err
	}
	out := Spec{DType: c.inputs[0].DType, UnknownRank: true}
	var first tensor.Shape
	var axis, total int
	open := false // whether a part's length is unknown
	for _, part := range c.inputs {
		if part.UnknownRank {
			open = true
			continue
		}
		if out.UnknownRank {
			var err error
			if axis, err = axisIndex(Attr[int](c.attrs, "axis"), part.Shape); err != nil {
				return err
			}
			first, out.Shape, out.UnknownRank = part.Shape, c.copyShape(part.Shape), false
		}
		fits := len(part.Shape) == len(out.Shape)
		for i := 0; fits && i < len(out.Shape); i++ {
			if i != axis {
				out.Shape[i], fits = sameLength(out.Shape[i], part.Shape[i])
			}
		}
		if !fits {
			return fmt.Errorf("shapes %v and %v may differ only on axis %d", first, part.Shape, axis)
		}
		open = open || part.Shape[axis] == tensor.Unknown
		if total += max(part.Shape[axis], 0); total < 0 {
			return fmt.Errorf("the length of axis %d overflows", axis)
		}
	}
	if open {
		total = tensor.Unknown
	}
	if !out.UnknownRank {
		out.Shape[axis] = total
	}
	c.outputs[0] = out
	return nil
}

var gatherOp = builtin(func(c *ShapeContext) float64 { return 2*visits(c.inputs[1:]) + visits(c.outputs) }, Def{
	Name:   "Gather",
	Inputs: 2,
	Attrs:  NewAttrs("axis", 0),
	Shape:  func(c *ShapeContext) error { return c.gathered(c.inputs[0], c.inputs[1]) },
	Kernel: func(k *KernelContext) error {
		return loops.Gather(k.cores, k.result(), k.array(0), k.array(1), k.axisOf())
	},
})

func (c *ShapeContext) gathered(x, indices Spec) error {
	if err := integerTypes.require(indices); err != nil {
		return fmt.Errorf("the tensor of indices %w", err)
	}
	c.outputs[0] = Spec{DType: x.DType, UnknownRank: true}
	if x.UnknownRank {
		return nil
	}
	axis, err := axisIndex(Attr[int](c.attrs, "axis"), x.Shape)
	if err == nil && !indices.UnknownRank {
		c.outputs[0] = Spec{DType: x.DType, Shape: c.copyShape(x.Shape[:axis], indices.Shape, x.Shape[axis+1:])}
	}
	return err
}

// Gather picks entries of x along an axis. In the result, the shape of the
// integer indices takes that axis's place. An index that is negative or too
// large is an invalid argument.
func Gather(d Dispatcher, x, indices Handle, axis int) Handle {
	return apply(d, gatherOp, NewAttrs("axis", axis), x, indices)
}

var oneHotOp = builtin(perElement(2), Def{
	Name:   "OneHot",
	Inputs: 1,
	Attrs:  NewAttrs("depth", 0, "dtype", tensor.Float32),
	Shape: func(c *ShapeContext) (err error) {
		out, depth := c.inputs[0], Attr[int](c.attrs, "depth")
		if err := integerTypes.require(out); err != nil {
			return err
		}
		if depth < 0 {
			return fmt.Errorf("the depth %d is negative", depth)
		}
		if !out.UnknownRank {
			out.Shape = c.copyShape(out.Shape, []int{depth})
		}
		out.DType, err = c.dtypeAttr()
		c.SetOutput(0, out)
		return err
	},
	Kernel: func(k *KernelContext) error { return loops.OneHot(k.result(), k.array(0)) },
})

// OneHot turns each integer index into a row of depth zeros of type t, with a
// one at that index. An index outside [0, depth) is an invalid argument.
func OneHot(d Dispatcher, indices Handle, depth int, t tensor.DType) Handle {
	return apply(d, oneHotOp, NewAttrs("depth", depth, "dtype", t), indices)
}

// GatherGrad takes the gradient of a Gather's result, its operand and its
// indices. Entries that were picked more than once add up.
var gatherGradOp = builtin(perElement(2), Def{
	Name:   "GatherGrad",
	Inputs: 3,
	Attrs:  gatherOp.def.Attrs,
	Shape: func(c *ShapeContext) error {
		if err := c.gathered(c.inputs[1], c.inputs[2]); err != nil {
			return err
		}
		return c.undo()
	},
	Kernel: func(k *KernelContext) error {
		out := k.result()
		return loops.ScatterAdd(out, k.array(0), k.array(2), fromStart(Attr[int](k.Attrs(), "axis"), len(out.Shape)))
	},
})

func init() {
	noGradient(oneHotOp)
	sliceOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		start := Scalar(d, int64(Attr[int](b.Attrs, "start")))
		return padLike(d, b.Upstream[0], b.Inputs[0], start, Attr[int](b.Attrs, "axis"))
	})
	concatOp.differentiate(func(d Dispatcher, b Backward) []Handle {
		axis, start := Attr[int](b.Attrs, "axis"), Scalar(d, int64(0))
		gradients := make([]Handle, len(b.Inputs))
		for i, part := range b.Inputs {
			if i > 0 {
				start = Add(d, start, lengthOf(d, b.Inputs[i-1], axis))
			}
			if b.Wanted[i] {
				gradients[i] = sliceLike(d, b.Upstream[0], part, start, axis)
			}
		}
		return gradients
	})
	gatherOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		return apply(d, gatherGradOp, b.Attrs, b.Upstream[0], b.Inputs[0], b.Inputs[1])
	})
	gatherGradOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		return apply(d, gatherOp, b.Attrs, b.Upstream[0], b.Inputs[2])
	})
}
