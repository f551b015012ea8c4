package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var sampleOp = builtin(perElement(20), Def{
	Name:       enginePrefix + "Sample",
	Inputs:     4,
	NoGradient: true,
	Shape:      sampleShape,
	Kernel: func(k *KernelContext) error {
		return loops.Sample(k.result(), k.array(0), k.array(1), k.array(2), k.array(3))
	},
})

// Sample picks a class along the last axis of logits, as an int64, with the probabilities
// Softmax(logits / temperature). Only the fewest likeliest classes whose probabilities reach
// topP take part, so 1 leaves all in. A temperature of 0 picks the first largest logit.
//
// The op has no randomness of its own: draw is a number in [0, 1), as [RandomUniformAt] gives.
// temperature, topP and draw are floats of any type: scalars, or one for each result.
// A logit of -Inf is never picked. A row whose largest logit is not finite is an invalid argument.
func Sample(d Dispatcher, logits, temperature, topP, draw Handle) Handle {
	return apply(d, sampleOp, Attrs{}, logits, temperature, topP, draw)
}

func sampleShape(c *ShapeContext) error {
	logits := c.inputs[0]
	if err := checkLogits(logits); err != nil {
		return err
	}
	out := Spec{DType: tensor.Int64, UnknownRank: logits.UnknownRank}
	if last := len(logits.Shape) - 1; last >= 0 {
		if out.Shape = logits.Shape[:last]; logits.Shape[last] == 0 {
			return fmt.Errorf("the logits %v have no class to pick", logits)
		}
	}
	c.outputs[0] = out
	for i, role := range [...]string{"temperature", "top-p", "draw"} {
		if in := c.inputs[i+1]; floatTypes.require(in) != nil || len(in.Shape) > 0 && !out.Admits(out.DType, in.Shape) {
			return fmt.Errorf("the %s must be a float, or floats of shape %v, not %v", role, out.Shape, in)
		}
	}
	return nil
}
