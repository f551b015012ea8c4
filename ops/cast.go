package ops

import (
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var castOp = elementwise(perMove(2), Def{
	Name:   "Cast",
	Inputs: 1,
	Attrs:  NewAttrs("dtype", tensor.Float32),
	Shape: func(c *ShapeContext) (err error) {
		out := c.inputs[0]
		out.DType, err = c.dtypeAttr()
		c.SetOutput(0, out)
		return err
	},
	Kernel: castKernel,
})

func castKernel(k *KernelContext) error { return k.castInput(0) }

// castInput gives input i as the output, in the type that the shape rule chose.
func (k *KernelContext) castInput(i int) error {
	if k.Input(i).DType() == k.shapes.outputs[0].DType {
		k.SetOutput(0, k.Input(i))
	} else {
		loops.Cast(k.cores, k.result(), k.array(i))
	}
	return nil
}

// Cast converts x to type t, with the same result on every CPU. To a float, a
// number rounds to the nearest. To an integer, an integer wraps, and a float
// rounds toward zero and stops at the ends of the range, with NaN as 0. To a
// bool, all but zero is true; and a bool is 0 or 1.
func Cast(d Dispatcher, x Handle, t tensor.DType) Handle {
	return apply(d, castOp, NewAttrs("dtype", t), x)
}

var castLikeOp = builtin(func(c *ShapeContext) float64 { return 2 * visits(c.outputs) }, Def{
	Name:   "CastLike",
	Inputs: 2,
	Shape:  castLikeRule,
	Kernel: castKernel,
})

func castLikeRule(c *ShapeContext) error {
	out := c.inputs[0]
	out.DType = c.inputs[1].DType
	c.SetOutput(0, out)
	return floatTypes.require(c.inputs[1])
}

// CastLike is [Cast] to the type of the floats like. With it, a formula that
// holds constants serves for every floating-point type.
func CastLike(d Dispatcher, x, like Handle) Handle { return apply(d, castLikeOp, Attrs{}, x, like) }

func init() {
	for _, op := range []*Op{castOp, castLikeOp} {
		op.chain(func(d Dispatcher, g, x, _ Handle) Handle { return CastLike(d, g, x) })
	}
}
