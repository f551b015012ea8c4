package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// A window is a range of one axis whose start is computed. These two ops take
// a tensor, another whose shape the result has, and the start as one int64,
// which counts from the end if negative. Each is the other's gradient.

// SliceLike copies a window out of its first input.
var sliceLikeOp = builtin(func(c *ShapeContext) float64 { return visits(c.outputs) }, windowDef("SliceLike", 0,
	func(k *KernelContext, start, length, axis int) {
		loops.CopyRange(k.cores, k.result(), 0, k.array(0), start, length, axis)
	}))

func sliceLike(d Dispatcher, x, like, start Handle, axis int) Handle {
	return apply(d, sliceLikeOp, NewAttrs("axis", axis), x, like, start)
}

// PadLike copies its first input into a window among zeros.
var padLikeOp = builtin(perMove(1), windowDef("PadLike", 1, func(k *KernelContext, start, length, axis int) {
	out := k.result()
	clear(out.Data)
	loops.CopyRange(k.cores, out, start, k.array(0), 0, length, axis)
}))

func padLike(d Dispatcher, x, like, start Handle, axis int) Handle {
	return apply(d, padLikeOp, NewAttrs("axis", axis), x, like, start)
}

// windowDef defines an op whose input number whole holds the window, and whose
// other tensor is as long as the window.
func windowDef(name string, whole int, move func(k *KernelContext, start, length, axis int)) Def {
	return Def{
		Name:   name,
		Inputs: 3,
		Attrs:  NewAttrs("axis", 0),
		Shape: func(c *ShapeContext) error {
			outer, inner, start := c.inputs[whole], c.inputs[1-whole], c.inputs[2]
			c.SetOutput(0, c.inputs[1])
			if n, _ := start.Shape.Elements(); start.DType != tensor.Int64 || start.Known() && n != 1 {
				return fmt.Errorf("the start must be one int64, not %v", start)
			}
			if !outer.UnknownRank {
				axis, err := axisIndex(Attr[int](c.attrs, "axis"), outer.Shape)
				if err != nil {
					return err
				}
				outer.Shape = c.copyShape(outer.Shape)
				outer.Shape[axis] = tensor.Unknown
			}
			if !outer.mayEqual(inner) {
				return fmt.Errorf("%v cannot be a window of %v", inner, c.inputs[whole])
			}
			return nil
		},
		Kernel: func(k *KernelContext) error {
			axis, given := k.axisOf(), int(dense.Data[int64](k.in(2))[0])
			n, length := k.in(whole).Shape()[axis], k.in(1 - whole).Shape()[axis]
			start := fromStart(given, n)
			if start < 0 || start > n-length {
				return errs.Invalid("%d entries from position %d do not fit in %d", length, given, n)
			}
			move(k, start, length, axis)
			return nil
		},
	}
}

func init() {
	for op, inverse := range map[*Op]*Op{sliceLikeOp: padLikeOp, padLikeOp: sliceLikeOp} {
		op.chainFirst(func(d Dispatcher, b Backward) Handle {
			return apply(d, inverse, b.Attrs, b.Upstream[0], b.Inputs[0], b.Inputs[2])
		})
	}
}
