package ops

import (
	"fmt"
	"math"

	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var padOp = builtin(perElement(1), Def{
	Name:   enginePrefix + "Pad",
	Inputs: 2,
	Attrs:  NewAttrs("axis", 0, "before", 0, "after", 0),
	Shape: func(c *ShapeContext) error {
		x, value, before, after := c.inputs[0], c.inputs[1], Attr[int](c.attrs, "before"), Attr[int](c.attrs, "after")
		switch {
		case before < 0 || after < 0:
			return fmt.Errorf("cannot pad with %d entries before and %d after: to drop some, use Slice", before, after)
		case len(value.Shape) > 0:
			return fmt.Errorf("the value to pad with must be a scalar, not %v", value)
		}
		if !x.UnknownRank {
			axis, err := axisIndex(Attr[int](c.attrs, "axis"), x.Shape)
			if err != nil {
				return err
			}
			if n := x.Shape[axis]; n > math.MaxInt-before-after {
				return fmt.Errorf("the length of axis %d overflows", axis)
			} else if n != tensor.Unknown {
				x.Shape = c.copyShape(x.Shape)
				x.Shape[axis] = before + n + after
			}
		}
		c.SetOutput(0, x)
		return anyType.require(c.inputs...)
	},
	Kernel: func(k *KernelContext) error {
		axis, in, out := k.axisOf(), k.array(0), k.result()
		loops.Broadcast(k.cores, out, k.array(1))
		loops.CopyRange(k.cores, out, Attr[int](k.Attrs(), "before"), in, 0, in.Shape[axis], axis)
		return nil
	},
})

// Pad lengthens an axis of x by so many entries before and after, which hold the scalar value.
func Pad(d Dispatcher, x, value Handle, axis, before, after int) Handle {
	return apply(d, padOp, NewAttrs("axis", axis, "before", before, "after", after), x, value)
}

func init() {
	padOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		g, axis, start, end := b.Upstream[0], Attr[int](b.Attrs, "axis"), Attr[int](b.Attrs, "before"), -Attr[int](b.Attrs, "after")
		if end == 0 {
			end = ToEnd
		}
		if i == 0 {
			return Slice(d, g, axis, start, end)
		}
		border := Slice(d, g, axis, 0, start)
		if end != ToEnd {
			border = Concat(d, axis, border, Slice(d, g, axis, end, ToEnd))
		}
		return Sum(d, border)
	})
}
