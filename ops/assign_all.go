package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

var assignAllOp = special(opcore.AssignAll, free, Def{
	Name: enginePrefix + "AssignAll", Inputs: Variadic, Stateful: true, NoGradient: true,
	Shape: func(c *ShapeContext) error {
		n := len(c.inputs) / 2
		if len(c.inputs) != 2*n {
			return fmt.Errorf("%d inputs are not variables and then a value for each", len(c.inputs))
		}
		for i, v := range c.inputs[:n] {
			if x := c.inputs[n+i]; v.DType != x.DType || !x.UnknownRank && !v.Admits(x.DType, x.Shape) {
				return fmt.Errorf("variable %d holds %v, not %v", i, v, x)
			}
		}
		c.outputs[0] = Spec{DType: tensor.Bool}
		return nil
	},
	Kernel: func(*KernelContext) error { return errs.Invalid("only a stream can run this op") },
})

// AssignAll makes values[i] the value of variables[i], for every i or for none.
// It returns true if it has assigned them all, on every replica. If it fails or is
// cancelled, or one of the values does, no variable changes.
//
// The variables must be on one device, which may be parallel or remote, and none
// may be listed twice. Until it ends, both the old values and the new take memory.
func AssignAll(d Dispatcher, variables []Variable, values []Handle) Handle {
	switch {
	case len(variables) != len(values):
		return fail(d, errs.Invalid("AssignAll got %d variables and %d values", len(variables), len(values)))
	case len(variables) == 0:
		return Scalar(d, true)
	}
	inputs := make([]Handle, 0, 2*len(variables))
	for _, v := range variables {
		inputs = append(inputs, v.handle)
	}
	return apply(d, assignAllOp, Attrs{}, append(inputs, values...)...)
}

func init() {
	assignAllOp.traits.Varies = func(any, opcore.Varies) opcore.Varies { return opcore.Nowhere }
}
