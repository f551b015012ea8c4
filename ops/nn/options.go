package nn

import (
	"math"

	"github.com/troupe-engine/troupe/ops"
)

// An Option changes how a layer is made. The zero value changes nothing.
type Option struct{ apply func(*settings) }

type settings struct {
	weight, bias Init // bias is nil for none
}

// NoBias leaves out a layer's bias, whose field is then the zero Variable.
func NoBias() Option { return Option{func(s *settings) { s.bias = nil }} }

// WeightInit fills a layer's weight by init.
func WeightInit(init Init) Option { return Option{func(s *settings) { s.weight = init }} }

func (s settings) with(opts []Option) settings {
	for _, o := range opts {
		if o.apply != nil {
			o.apply(&s)
		}
	}
	return s
}

// forInputs returns the defaults of a layer in which each output sums so many inputs.
func forInputs(n int) settings {
	init := Uniform(1 / math.Sqrt(float64(max(n, 1))))
	return settings{init, init}
}

func (s settings) newBias(p *Params, length int) ops.Variable {
	if s.bias == nil {
		return ops.Variable{}
	}
	return p.New("bias", s.bias, length)
}
