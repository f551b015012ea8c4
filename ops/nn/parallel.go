package nn

import (
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A ColumnParallel is a [Linear] whose outputs are divided among the replicas.
type ColumnParallel struct {
	_ [0]func() // not comparable, so that any field can be added

	Weight, Bias ops.Variable
}

// NewColumnParallel is [NewLinear] with both parameters sharded by their outputs.
func NewColumnParallel(p *Params, inputs, outputs int, opts ...Option) ColumnParallel {
	s := forInputs(inputs).with(opts)
	l := ColumnParallel{Weight: p.NewSharded("weight", s.weight, tensor.Shape{outputs, inputs}, 0)}
	if s.bias != nil {
		l.Bias = p.NewSharded("bias", s.bias, tensor.Shape{outputs}, 0)
	}
	return l
}

// Apply takes x from [... rows inputs] to the pieces of [... rows outputs]. An x that differs
// between replicas, as a split batch does, is an invalid argument.
func (l ColumnParallel) Apply(d ops.Dispatcher, x ops.Handle) Pieces {
	return piecesFrom(d, x, addBias(d, multiply(d, x, l.Weight), l.Bias), "a column-parallel layer")
}

// A RowParallel is a [Linear] whose inputs are divided among the replicas.
type RowParallel struct {
	_ [0]func() // not comparable, so that any field can be added

	Weight, Bias ops.Variable
}

// NewRowParallel is [NewLinear] with the weight sharded by its inputs.
func NewRowParallel(p *Params, inputs, outputs int, opts ...Option) RowParallel {
	s := forInputs(inputs).with(opts)
	return RowParallel{Weight: p.NewSharded("weight", s.weight, tensor.Shape{outputs, inputs}, 1), Bias: s.newBias(p, outputs)}
}

// Apply takes the pieces of [... rows inputs] to [... rows outputs], which every replica gets
// whole, by one all-reduce. To give it a whole tensor, use [Split].
func (l RowParallel) Apply(d ops.Dispatcher, x Pieces) ops.Handle {
	return addBias(d, ops.AllReduce(d, multiply(d, x.own, l.Weight), collectives.Sum), l.Bias)
}
