package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/ops/internal/loops"
)

var dropoutOp = builtin(perElement(8), Def{
	Name:   enginePrefix + "Dropout",
	Inputs: 3,
	Attrs:  NewAttrs("rate", 0.0, "per_replica", false),
	Shape: func(c *ShapeContext) error {
		if rate := Attr[float64](c.attrs, "rate"); !(0 <= rate && rate <= 1) {
			return fmt.Errorf("the rate is %v, but must be from 0 to 1", rate)
		}
		if err := checkSeedAndStep(c.inputs[1:]); err != nil {
			return err
		}
		c.SetOutput(0, c.inputs[0])
		return floatTypes.require(c.inputs[0])
	},
	Kernel: func(k *KernelContext) error {
		rate := Attr[float64](k.Attrs(), "rate")
		if rate == 0 {
			return passInput(k)
		}
		drop := func(out loops.Array, seed, stream uint64) { loops.Dropout(out, k.array(0), rate, seed, stream) }
		return randomFill(drop).run(k, loops.SeedAt(wordOf(k.array(1)), wordOf(k.array(2))))
	},
})

// Dropout sets each of the floats x to 0 with the probability rate, and multiplies the rest
// by 1/(1-rate). It drops those for which [RandomUniformAt] in float32, with that seed, step
// and options, is below rate. So give each use a seed of its own, and each step a new step.
func Dropout(d Dispatcher, x Handle, rate float64, seed, step Handle, opts ...RandomOption) Handle {
	return applyRandom(d, dropoutOp, opts, []Handle{x, seed, step}, "rate", rate)
}

func init() {
	dropoutOp.traits.Varies = variesIfPerReplica
	dropoutOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		return apply(d, dropoutOp, b.Attrs, b.Upstream[0], b.Inputs[1], b.Inputs[2])
	})
}
