package nn

import "github.com/troupe-engine/troupe/ops"

const defaultEpsilon = 1e-5

// A LayerNorm holds the arguments of [ops.LayerNorm].
type LayerNorm struct {
	Weight, Bias ops.Variable
	Epsilon      float64
}

// NewLayerNorm makes the parameters "weight", of ones, and "bias", of zeros. Epsilon is 1e-5.
func NewLayerNorm(p *Params, width int, opts ...Option) LayerNorm {
	s := settings{Constant(1), Constant(0)}.with(opts)
	return LayerNorm{p.New("weight", s.weight, width), s.newBias(p, width), defaultEpsilon}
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
	Weight  ops.Variable
	Epsilon float64
}

// NewRMSNorm makes the parameter "weight", of ones. Epsilon is 1e-5.
func NewRMSNorm(p *Params, width int, opts ...Option) RMSNorm {
	return RMSNorm{p.New("weight", settings{weight: Constant(1)}.with(opts).weight, width), defaultEpsilon}
}

// Apply normalises x along its last axis.
func (n RMSNorm) Apply(d ops.Dispatcher, x ops.Handle) ops.Handle {
	return ops.RMSNorm(d, x, n.Weight.Read(d), n.Epsilon)
}
