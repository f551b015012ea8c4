package ops

import (
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

var clampOp = elementwise(perElement(1), Def{
	Name:   enginePrefix + "Clamp",
	Inputs: 3,
	Shape:  broadcastRule(numberTypes),
	Kernel: func(k *KernelContext) error {
		out := k.result()
		loops.Map(k.cores, kernels.Maximum, out, k.array(0), k.array(1))
		loops.Map(k.cores, kernels.Minimum, out, out, k.array(2))
		return nil
	},
})

// Clamp returns Minimum(Maximum(x, low), high). All three broadcast. Where x equals a
// bound, the whole gradient goes to x.
func Clamp(d Dispatcher, x, low, high Handle) Handle { return apply(d, clampOp, Attrs{}, x, low, high) }

func init() {
	clampOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		// The first input that gives the result takes the gradient.
		chosen := attains(d, b.Inputs[i], b.Outputs[0])
		for _, earlier := range b.Inputs[:i] {
			chosen = And(d, chosen, Not(d, attains(d, earlier, b.Outputs[0])))
		}
		return SumLike(d, where(d, chosen, b.Upstream[0]), b.Inputs[i])
	})
}
