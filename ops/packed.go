package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

var packVariablesOp = special(opcore.PackVariables, free, Def{
	Name:   "PackVariables",
	Inputs: Variadic,
	Shape: func(c *ShapeContext) error {
		for i, v := range c.inputs {
			if first := c.inputs[0]; !v.UnknownRank && !first.UnknownRank && len(v.Shape) != len(first.Shape) {
				return fmt.Errorf("variable 0 holds %v, but variable %d holds %v", first, i, v)
			}
		}
		return packShape(c)
	},
	Kernel: func(*KernelContext) error { return errs.Invalid("only a stream can run this op") },
})

// PackVariables returns one handle for variables that have one element type and
// rank, and are on different devices, as a rule in different tasks. An op on it
// uses the variable on the device where the op is placed, or else the first in
// that device's task. The variables stay usable on their own.
func PackVariables(d Dispatcher, variables ...Variable) Variable {
	handles := make([]Handle, len(variables))
	for i, v := range variables {
		handles[i] = v.handle
	}
	return Variable{handle: apply(d, packVariablesOp, Attrs{}, handles...)}
}

func init() {
	noGradient(packVariablesOp)
	packVariablesOp.traits.Varies = variesEverywhere
}
