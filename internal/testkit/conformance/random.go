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
	{"RandomUniform", floatTypes, filling(ops.RandomUniform, 0, oneFraction)},
	{"RandomNormal", floatTypes, filling(ops.RandomNormal, 4, polarPair)},
	{"troupe.RandomUniformAt", floatTypes, fillingAt(ops.RandomUniformAt, 0, oneFraction)},
	{"troupe.RandomNormalAt", floatTypes, fillingAt(ops.RandomNormalAt, 4, polarPair)},
}

func oneFraction(g rand.Source, t tensor.DType) []float64 { return []float64{fraction(g, t)} }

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
				return drawn(s.dtype, shape, seed, replica*len(opts), next)
			},
			tolerance: tolerance{ulps: ulps},
		}
	}
}

type randomAtOp func(ops.Dispatcher, tensor.DType, tensor.Shape, ops.Handle, ops.Handle, ...ops.RandomOption) ops.Handle

func fillingAt(op randomAtOp, ulps float64, next func(rand.Source, tensor.DType) []float64) func(source) trial {
	return func(s source) trial {
		shape, opts := s.shape(0), []ops.RandomOption{ops.PerReplica}[:s.IntN(2)]
		return trial{
			inputs: []input{s.inputOf(pick(s, integerTypes), nil), s.inputOf(pick(s, integerTypes), nil)},
			issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
				return op(d, s.dtype, shape, in[0], in[1], opts...)
			},
			across: func(all [][]array, replica int) array {
				seed, step := uint64(int64(all[replica][0].values[0])), uint64(int64(all[replica][1].values[0]))
				return drawn(s.dtype, shape, seed+mix(step)-mix(0), replica*len(opts), next)
			},
			tolerance: tolerance{ulps: ulps},
		}
	}
}

func mix(x uint64) uint64 { return prng.NewSplitMix64(x).Uint64() }

// drawn returns the values of one seed's stream.
func drawn(t tensor.DType, shape []int, seed uint64, stream int, next func(rand.Source, tensor.DType) []float64) array {
	g := rand.NewPCG(mix(seed), mix(mix(seed)+uint64(stream)))
	var values []float64
	for len(values) < count(shape) {
		values = append(values, next(g, t)...)
	}
	return array{t, shape, values[:count(shape)]}
}
