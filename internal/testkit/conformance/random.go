package conformance

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mathext/prng"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// These models pin the sequences, so that a seed means the same on every device
// and in every release.
var randomCases = []opCase{
	{"RandomUniform", floatTypes, filling(ops.RandomUniform, 0, func(g rand.Source, t tensor.DType) []float64 {
		return []float64{fraction(g, t)}
	})},
	{"RandomNormal", floatTypes, filling(ops.RandomNormal, 4, polarPair)},
}

func fraction(g rand.Source, t tensor.DType) float64 {
	precision := formats[t].precision
	return math.Ldexp(float64(g.Uint64()>>(64-precision)), -precision)
}

func polarPair(g rand.Source, _ tensor.DType) []float64 {
	for {
		x, y := 2*fraction(g, tensor.Float64)-1, 2*fraction(g, tensor.Float64)-1
		// The conversions forbid a fused multiply-add, which Log would magnify near 1.
		if r := float64(x*x) + float64(y*y); r > 0 && r < 1 {
			scale := math.Sqrt(-2 * math.Log(r) / r)
			return []float64{x * scale, y * scale}
		}
	}
}

type randomOp func(ops.Dispatcher, tensor.DType, tensor.Shape, uint64, ...ops.RandomOption) ops.Handle

func filling(op randomOp, ulps float64, next func(rand.Source, tensor.DType) []float64) func(source) trial {
	return func(s source) trial {
		shape, seed := s.shape(0), s.Uint64()
		opts := []ops.RandomOption{ops.PerReplica}[:s.IntN(2)]
		return trial{
			issue: func(d ops.Dispatcher, _ []ops.Handle) ops.Handle { return op(d, s.dtype, shape, seed, opts...) },
			across: func(_ [][]array, replica int) array {
				high := prng.NewSplitMix64(seed).Uint64()
				g := rand.NewPCG(high, prng.NewSplitMix64(high+uint64(replica*len(opts))).Uint64())
				var values []float64
				for len(values) < count(shape) {
					values = append(values, next(g, s.dtype)...)
				}
				return array{s.dtype, shape, values[:count(shape)]}
			},
			tolerance: tolerance{ulps: ulps},
		}
	}
}
