package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// KeepDims, given among the axes of a reduction, leaves each reduced axis in the
// result with length 1, so that the result broadcasts against the input.
const KeepDims = math.MinInt

func reductionDef(op elem.Op, class typeClass) Def {
	return Def{
		Name:   op.String(),
		Inputs: 1,
		Attrs:  NewAttrs("axes", []int(nil), "keep_dims", false),
		Shape: func(c *ShapeContext) error {
			if err := class.require(c.inputs[0]); err != nil {
				return err
			}
			return c.reduceAxes(&c.inputs[0], c.attrs.ints("axes"), Attr[bool](c.attrs, "keep_dims"), op == elem.Min || op == elem.Max)
		},
		Kernel: func(k *KernelContext) error {
			axes, err := axisSet(k.Attrs().ints("axes"), k.in(0).Shape())
			if err == nil {
				loops.Reduce(k.cores, op, k.result(), k.array(0), axes)
			}
			return err
		},
	}
}

// reduceAxes describes as the output x, reduced along axes. An op that picks one
// of the elements cannot reduce an empty axis.
func (c *ShapeContext) reduceAxes(x *Spec, axes []int, keep, picks bool) error {
	if x.UnknownRank {
		c.outputs[0] = Spec{DType: x.DType, UnknownRank: keep || len(axes) > 0}
		return nil
	}
	set, err := axisSet(axes, x.Shape)
	if err != nil {
		return err
	}
	shape := c.newShape(len(x.Shape))[:0]
	for axis, n := range x.Shape {
		switch {
		case !set.Has(axis):
			shape = append(shape, n)
		case n == 0 && picks:
			return fmt.Errorf("axis %d of shape %v is empty, so it has no least or greatest element", axis, x.Shape)
		case keep:
			shape = append(shape, 1)
		}
	}
	c.outputs[0] = Spec{DType: x.DType, Shape: shape}
	return nil
}

// axisSet returns the axes of shape that are listed, or all of them if none is.
func axisSet(axes []int, shape tensor.Shape) (loops.Axes, error) {
	if len(axes) == 0 {
		return 1<<len(shape) - 1, nil
	}
	var set loops.Axes
	for _, given := range axes {
		axis, err := axisIndex(given, shape)
		if err != nil {
			return 0, err
		}
		if set.Has(axis) {
			return 0, fmt.Errorf("axis %d of shape %v is given twice", axis, shape)
		}
		set |= 1 << axis
	}
	return set, nil
}

func applyReduction(d Dispatcher, op *Op, x Handle, axes []int) Handle {
	if len(axes) == 0 {
		return apply(d, op, Attrs{}, x)
	}
	keep := slices.Contains(axes, KeepDims)
	if keep {
		axes = slices.DeleteFunc(slices.Clone(axes), func(axis int) bool { return axis == KeepDims })
	}
	return apply(d, op, NewAttrs("axes", axes, "keep_dims", keep), x)
}

var sumOp = builtin(perMove(1), reductionDef(elem.Sum, numberTypes))

// Sum adds x's elements along axes, or along all of them if none is given. As in
// every reduction, a negative axis counts from the end, [KeepDims] may stand
// among the axes, and the element type stays, so integers wrap.
func Sum(d Dispatcher, x Handle, axes ...int) Handle { return applyReduction(d, sumOp, x, axes) }

var meanOp = builtin(perMove(1), reductionDef(elem.Mean, floatTypes))

// Mean is [Sum] divided by the count, for floats. The mean of nothing is NaN.
func Mean(d Dispatcher, x Handle, axes ...int) Handle { return applyReduction(d, meanOp, x, axes) }

var minOp = builtin(perMove(2), reductionDef(elem.Min, numberTypes))

// Min returns the least element along axes, which are as in [Sum] and must not
// be empty. A NaN wins, and -0 is below 0.
func Min(d Dispatcher, x Handle, axes ...int) Handle { return applyReduction(d, minOp, x, axes) }

var maxOp = builtin(perMove(2), reductionDef(elem.Max, numberTypes))

// Max is [Min] for the greatest element.
func Max(d Dispatcher, x Handle, axes ...int) Handle { return applyReduction(d, maxOp, x, axes) }

var anyOp = builtin(perMove(1), reductionDef(elem.Any, boolTypes))

// Any reports whether any bool along axes is true. Axes are as in [Sum].
func Any(d Dispatcher, x Handle, axes ...int) Handle { return applyReduction(d, anyOp, x, axes) }

var allOp = builtin(perMove(1), reductionDef(elem.All, boolTypes))

// All reports whether every bool along axes is true. Axes are as in [Sum].
func All(d Dispatcher, x Handle, axes ...int) Handle { return applyReduction(d, allOp, x, axes) }

var argMaxOp = builtin(perMove(2), Def{
	Name:   "ArgMax",
	Inputs: 1,
	Attrs:  NewAttrs("axis", -1),
	Shape: func(c *ShapeContext) error {
		if err := numberTypes.require(c.inputs[0]); err != nil {
			return err
		}
		err := c.reduceAxes(&c.inputs[0], []int{Attr[int](c.attrs, "axis")}, false, true)
		c.outputs[0].DType = tensor.Int64
		return err
	},
	Kernel: func(k *KernelContext) error {
		loops.ArgMax(k.cores, k.result(), k.array(0), k.axisOf())
		return nil
	},
})

// ArgMax returns the int64 index of the greatest element along an axis, which
// must not be empty. The first of equals wins, and a NaN beats any number.
func ArgMax(d Dispatcher, x Handle, axis int) Handle {
	return apply(d, argMaxOp, NewAttrs("axis", axis), x)
}

// reductionGradDef defines an op that repeats the gradient of a reduction's
// result to the shape of the operand, which is its second input.
func reductionGradDef(op elem.Op) Def {
	return Def{
		Name:   op.String() + "Grad",
		Inputs: 2,
		Attrs:  sumOp.def.Attrs,
		Shape: func(c *ShapeContext) error {
			if err := c.reduceAxes(&c.inputs[1], c.attrs.ints("axes"), Attr[bool](c.attrs, "keep_dims"), false); err != nil {
				return err
			}
			return c.undo()
		},
		Kernel: func(k *KernelContext) error {
			g, out := k.array(0), k.result()
			axes, err := axisSet(k.Attrs().ints("axes"), out.Shape)
			g.Shape = k.shapes.copyShape(out.Shape)
			for axis := range g.Shape {
				if axes.Has(axis) {
					g.Shape[axis] = 1
				}
			}
			loops.Repeat(k.cores, out, g, op == elem.Mean)
			return err
		},
	}
}

var (
	sumGradOp  = builtin(perMove(1), reductionGradDef(elem.Sum))
	meanGradOp = builtin(perMove(1), reductionGradDef(elem.Mean))
)

func init() {
	noGradient(anyOp, allOp, argMaxOp)
	for op, grad := range map[*Op]*Op{sumOp: sumGradOp, meanOp: meanGradOp} {
		op.chainFirst(func(d Dispatcher, b Backward) Handle { return apply(d, grad, b.Attrs, b.Upstream[0], b.Inputs[0]) })
		grad.chainFirst(func(d Dispatcher, b Backward) Handle { return apply(d, op, b.Attrs, b.Upstream[0]) })
	}
	minOp.chainFirst(extremeGradient)
	maxOp.chainFirst(extremeGradient)
}

// extremeGradient shares the gradient evenly among the elements that tie.
func extremeGradient(d Dispatcher, b Backward) Handle {
	x := b.Inputs[0]
	repeat := func(reduced Handle) Handle { return apply(d, sumGradOp, b.Attrs, reduced, x) }
	chosen := attains(d, x, repeat(b.Outputs[0]))
	ties := apply(d, sumOp, b.Attrs, Cast(d, chosen, tensor.Int64))
	return where(d, chosen, repeat(divideByCount(d, b.Upstream[0], ties)))
}

// attains tells which elements of x made their minimum or maximum. A NaN did.
func attains(d Dispatcher, x, extreme Handle) Handle {
	return Or(d, Equal(d, x, extreme), NotEqual(d, x, x))
}
