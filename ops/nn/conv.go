package nn

import "github.com/troupe-engine/troupe/ops"

// A Conv2D holds the arguments of [ops.Conv2D], and a bias for each of its outputs.
type Conv2D struct {
	_ [0]func() // not comparable, so that any field can be added

	Weight, Bias ops.Variable
	Convolution  ops.Convolution
}

// NewConv2D makes the parameters "weight", of shape [outputs channels/groups height width],
// and "bias". Both start uniform within ±1/√n, for a filter of n weights.
func NewConv2D(p *Params, channels, outputs int, size [2]int, c ops.Convolution, opts ...Option) Conv2D {
	channels /= max(c.Groups, 1) // ops.Conv2D refuses images whose channels do not divide
	s := forInputs(channels * size[0] * size[1]).with(opts)
	return Conv2D{Weight: p.New("weight", s.weight, outputs, channels, size[0], size[1]), Bias: s.newBias(p, outputs), Convolution: c}
}

// Apply takes images from [batch channels height width] to [batch outputs height' width'].
func (c Conv2D) Apply(d ops.Dispatcher, images ops.Handle) ops.Handle {
	y := ops.Conv2D(d, images, c.Weight.Read(d), c.Convolution)
	if c.Bias == (ops.Variable{}) {
		return y
	}
	return ops.Add(d, y, ops.Reshape(d, c.Bias.Read(d), -1, 1, 1))
}
