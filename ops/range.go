package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

var rangeOp = builtin(perElement(2), Def{
	Name:   enginePrefix + "Range",
	Inputs: 3,
	Shape: func(c *ShapeContext) (err error) {
		if err := numberTypes.require(c.inputs...); err != nil {
			return err
		}
		var known []loops.Array
		for i, role := range []string{"start", "end", "step"} {
			if in := c.inputs[i]; len(in.Shape) > 0 || in.Value != nil && in.Value.Rank() > 0 {
				return fmt.Errorf("the %s must be a scalar, not %v", role, in)
			} else if in.Value != nil {
				known = append(known, loops.Of((*dense.Tensor)(in.Value)))
			}
		}
		c.outputs[0] = Spec{DType: c.inputs[0].DType, Shape: c.unknownShape(1)}
		if len(known) == 3 {
			c.outputs[0].Shape[0], err = loops.RangeLength(known[0], known[1], known[2])
		}
		return err
	},
	Kernel: func(k *KernelContext) error {
		loops.Range(k.result(), k.array(0), k.array(2))
		return nil
	},
})

// Range returns the vector of start, start+step and so on, up to but not including end.
// The three are scalars of one type of number. The step may be negative but not zero,
// and if it leads away from end the vector is empty.
func Range(d Dispatcher, start, end, step Handle) Handle {
	return apply(d, rangeOp, Attrs{}, start, end, step)
}

func init() {
	rangeOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		switch g := b.Upstream[0]; i {
		case 0:
			return Sum(d, g)
		case 2:
			counts := Range(d, Scalar(d, int64(0)), Size(d, g), Scalar(d, int64(1)))
			return Sum(d, Mul(d, g, CastLike(d, counts, g)))
		}
		return Handle{}
	})
}
