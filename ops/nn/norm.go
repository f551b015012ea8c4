package nn

import "github.com/troupe-engine/troupe/ops"

const defaultEpsilon = 1e-5

// A LayerNorm holds the arguments of [ops.LayerNorm].
type LayerNorm struct {
	_ [0]func() // not comparable, so that any field can be added

	Weight, Bias ops.Variable
	Epsilon      float64
}

// NewLayerNorm makes the parameters "weight", of ones, and "bias", of zeros. Epsilon is 1e-5.
func NewLayerNorm(p *Params, width int, opts ...Option) LayerNorm {
	s := settings{Constant(1), Constant(0)}.with(opts)
	return LayerNorm{Weight: p.New("weight", s.weight, width), Bias: s.newBias(p, width), Epsilon: defaultEpsilon}
}

// Apply normalises x along its last axis.
func (n LayerNorm) Apply(d ops.Dispatcher, x ops.Handle) ops.Handle {
	weight := n.Weight.Read(d)
	if n.Bias == (ops.Variable{}) {
		return ops.LayerNorm(d, x, weight, ops.ZerosLike(d, weight), n.Epsilon)
	}
	return ops.LayerNorm(d, x, weight, n.Bias.Read(d), n.Epsilon)
}

// An RMSNorm holds the arguments of [ops.RMSNorm].
type RMSNorm struct {
	_ [0]func() // not comparable, so that any field can be added

	Weight  ops.Variable
	Epsilon float64
}

// NewRMSNorm makes the parameter "weight", of ones. Epsilon is 1e-5.
func NewRMSNorm(p *Params, width int, opts ...Option) RMSNorm {
	return RMSNorm{Weight: p.New("weight", settings{weight: Constant(1)}.with(opts).weight, width), Epsilon: defaultEpsilon}
}

// Apply normalises x along its last axis.
func (n RMSNorm) Apply(d ops.Dispatcher, x ops.Handle) ops.Handle {
	return ops.RMSNorm(d, x, n.Weight.Read(d), n.Epsilon)
}
