package nn

import (
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var opsInside = ops.Internal(seal.Key{})

// A Linear layer multiplies by the transpose of Weight, which is [outputs inputs], and adds Bias.
type Linear struct {
	Weight, Bias ops.Variable

	piece   bool // each replica's product is some columns of the whole
	partial bool // each replica's product is one term of the whole
}

// NewLinear makes the parameters "weight" and "bias". Both start uniform within ±1/√inputs.
func NewLinear(p *Params, inputs, outputs int, opts ...Option) Linear {
	s := forInputs(inputs).with(opts)
	return Linear{Weight: p.New("weight", s.weight, outputs, inputs), Bias: s.newBias(p, outputs)}
}

// NewColumnParallel is [NewLinear] with the outputs divided among the replicas. Each gets the
// piece of the result that [ops.Split] would give it along the last axis. Inputs that differ
// between replicas, as those of a split batch do, are an invalid argument.
func NewColumnParallel(p *Params, inputs, outputs int, opts ...Option) Linear {
	s := forInputs(inputs).with(opts)
	l := Linear{Weight: p.NewSharded("weight", s.weight, tensor.Shape{outputs, inputs}, 0), piece: true}
	if s.bias != nil {
		l.Bias = p.NewSharded("bias", s.bias, tensor.Shape{outputs}, 0)
	}
	return l
}

// NewRowParallel is [NewLinear] with the inputs divided among the replicas. Each must be
// given its piece of the last axis, as from a layer of [NewColumnParallel], and all get the
// whole result, by one all-reduce.
func NewRowParallel(p *Params, inputs, outputs int, opts ...Option) Linear {
	s := forInputs(inputs).with(opts)
	return Linear{Weight: p.NewSharded("weight", s.weight, tensor.Shape{outputs, inputs}, 1), Bias: s.newBias(p, outputs), partial: true}
}

// Apply takes x from [... rows inputs] to [... rows outputs].
func (l Linear) Apply(d ops.Dispatcher, x ops.Handle) ops.Handle {
	y := ops.BatchMatMul(d, x, l.Weight.Read(d), ops.TransposeB)
	if l.piece {
		y = ops.After(d, y, opsInside.AssertAlike(d, x, "a column-parallel layer needs the same input on every replica: do not also split the batch"))
	} else if l.partial {
		y = ops.AllReduce(d, y, collectives.Sum)
	}
	if l.Bias == (ops.Variable{}) {
		return y
	}
	return ops.BiasAdd(d, y, l.Bias.Read(d))
}
