package ops

import "github.com/troupe-engine/troupe/ops/internal/loops"

var cumSumOp = builtin(perElement(3), Def{
	Name:   enginePrefix + "CumSum",
	Inputs: 1,
	Attrs:  NewAttrs("axis", 0, "reverse", false),
	Shape: func(c *ShapeContext) error {
		x := c.inputs[0]
		if _, err := axisIndex(Attr[int](c.attrs, "axis"), x.Shape); err != nil && !x.UnknownRank {
			return err
		}
		c.SetOutput(0, x)
		return numberTypes.require(x)
	},
	Kernel: func(k *KernelContext) error {
		loops.CumSum(k.result(), k.array(0), k.axisOf(), Attr[bool](k.Attrs(), "reverse"))
		return nil
	},
})

// CumSum returns the running sums of the numbers x along an axis: entry i is the sum
// of entries 0 to i. Integers wrap.
func CumSum(d Dispatcher, x Handle, axis int) Handle {
	return apply(d, cumSumOp, NewAttrs("axis", axis), x)
}

func init() {
	cumSumOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		return apply(d, cumSumOp, b.Attrs.with("reverse", !Attr[bool](b.Attrs, "reverse")), b.Upstream[0])
	})
}
