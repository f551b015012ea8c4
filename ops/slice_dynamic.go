package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var sliceDynamicOp = builtin(func(c *ShapeContext) float64 { return visits(c.outputs) }, Def{
	Name:   enginePrefix + "SliceDynamic",
	Inputs: 2,
	Attrs:  NewAttrs("axis", 0, "length", 0),
	Shape: func(c *ShapeContext) error {
		x, start, length := c.inputs[0], c.inputs[1], Attr[int](c.attrs, "length")
		switch {
		case integerTypes.require(start) != nil || len(start.Shape) > 0:
			return fmt.Errorf("the start must be an integer scalar, not %v", start)
		case length < 0:
			return fmt.Errorf("the length %d is negative", length)
		}
		if !x.UnknownRank {
			axis, err := axisIndex(Attr[int](c.attrs, "axis"), x.Shape)
			if err != nil {
				return err
			}
			if n := x.Shape[axis]; n != tensor.Unknown && length > n {
				return fmt.Errorf("%d entries do not fit in axis %d of shape %v", length, axis, x.Shape)
			}
			x.Shape = c.copyShape(x.Shape)
			x.Shape[axis] = length
		}
		c.SetOutput(0, x)
		return nil
	},
	Kernel: func(k *KernelContext) error {
		axis, in, length := k.axisOf(), k.array(0), Attr[int](k.Attrs(), "length")
		given := loops.Scalar[int64](elem.Int64, k.array(1))
		start := fromStart(int(given), in.Shape[axis])
		if start < 0 || start > in.Shape[axis]-length || given < 0 && k.Input(1).DType() == tensor.Uint64 {
			return errs.Invalid("%d entries from position %v do not fit in axis %d of shape %v", length, k.Input(1), axis, k.Input(0).Shape())
		}
		loops.CopyRange(k.cores, k.result(), 0, in, start, length, axis)
		return nil
	},
})

// SliceDynamic is [Slice] for so many entries from a computed start: an integer scalar,
// which counts from the end if negative. Entries out of range are an error.
func SliceDynamic(d Dispatcher, x Handle, axis int, start Handle, length int) Handle {
	return apply(d, sliceDynamicOp, NewAttrs("axis", axis, "length", length), x, start)
}

func init() {
	sliceDynamicOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		return padLike(d, b.Upstream[0], b.Inputs[0], Cast(d, b.Inputs[1], tensor.Int64), Attr[int](b.Attrs, "axis"))
	})
}
