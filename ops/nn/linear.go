package nn

import "github.com/troupe-engine/troupe/ops"

// A Linear layer multiplies by the transpose of Weight, which is [outputs inputs], and adds Bias.
type Linear struct {
	_ [0]func() // not comparable, so that any field can be added

	Weight, Bias ops.Variable
}

// NewLinear makes the parameters "weight" and "bias". Both start uniform within ±1/√inputs.
func NewLinear(p *Params, inputs, outputs int, opts ...Option) Linear {
	s := forInputs(inputs).with(opts)
	return Linear{Weight: p.New("weight", s.weight, outputs, inputs), Bias: s.newBias(p, outputs)}
}

// Apply takes x from [... rows inputs] to [... rows outputs].
func (l Linear) Apply(d ops.Dispatcher, x ops.Handle) ops.Handle {
	return addBias(d, multiply(d, x, l.Weight), l.Bias)
}

func multiply(d ops.Dispatcher, x ops.Handle, weight ops.Variable) ops.Handle {
	return ops.BatchMatMul(d, x, weight.Read(d), ops.TransposeB)
}

func addBias(d ops.Dispatcher, y ops.Handle, bias ops.Variable) ops.Handle {
	if bias == (ops.Variable{}) {
		return y
	}
	return ops.BiasAdd(d, y, bias.Read(d))
}
