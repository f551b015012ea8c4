package loops

import (
	"math"
	"math/rand/v2"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A fill must give the same bits on every CPU. The compiler may fuse a multiply
// with an add unless a conversion stands between them, and math.Log is open to
// that too: hence the float64 conversions, and a logarithm of our own.

// generator returns the sequence named by a seed and a stream. Both are
// scrambled, so that neighbouring numbers give unrelated sequences.
func generator(seed, stream uint64) rand.PCG {
	high := scramble(seed)
	return *rand.NewPCG(high, scramble(high+stream))
}

// SeedAt returns the seed of one step of a run. Step 0 has the run's own, and the
// others have unrelated ones, so seed 1 at step 2 is not seed 2 at step 1.
func SeedAt(seed, step uint64) uint64 { return seed + scramble(step) - scramble(0) }

// scramble is one step of SplitMix64.
func scramble(z uint64) uint64 {
	z += 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// fraction returns a multiple of 2^-bits in [0, 1).
func fraction(g *rand.PCG, bits uint) float64 {
	return float64(float64(g.Uint64()>>(64-bits)) / float64(uint64(1)<<bits))
}

// precision is the significant bits of each float type. Drawing no more keeps
// a uniform value from rounding up to 1.
var precision = [...]uint{elem.Float16: 11, elem.BFloat16: 8, elem.Float32: 24, elem.Float64: 53}

// Uniform fills out with floats in [0, 1).
func Uniform(out Array, seed, stream uint64) {
	g := generator(seed, stream)
	generate(out, func() (float64, float64) {
		return fraction(&g, precision[out.Type]), fraction(&g, precision[out.Type])
	})
}

// Normal fills out with floats of mean 0 and variance 1, by the polar method.
func Normal(out Array, seed, stream uint64) {
	g := generator(seed, stream)
	generate(out, func() (float64, float64) {
		for {
			x, y := float64(2*fraction(&g, 53))-1, float64(2*fraction(&g, 53))-1
			if s := float64(x*x) + float64(y*y); 0 < s && s < 1 {
				scale := math.Sqrt(-2 * portableLog(s) / s)
				return x * scale, y * scale
			}
		}
	})
}

// generate fills out, a chunk at a time, with values that are drawn in pairs.
func generate(out Array, draw func() (float64, float64)) {
	const chunk = 1024
	drawn, s := borrow[float64](chunk)
	defer s.release()
	size := out.Type.Size()
	for dst := out.Data; len(dst) > 0; {
		n := min(chunk, len(dst)/size)
		for i := 0; i < n; i += 2 {
			drawn[i], drawn[i+1] = draw()
		}
		Cast(nil, Array{Type: out.Type, Data: dst[:n*size]}, Array{Type: elem.Float64, Data: elem.Bytes(drawn[:n])})
		dst = dst[n*size:]
	}
}

// portableLog returns the logarithm of a positive x, by the series of
// 2·atanh((m-1)/(m+1)) on a mantissa m near 1.
func portableLog(x float64) float64 {
	m, exponent := math.Frexp(x)
	if m < math.Sqrt2/2 {
		m, exponent = m+m, exponent-1
	}
	z := (m - 1) / (m + 1)
	zz, sum := float64(z*z), 0.0
	for _, c := range [...]float64{1. / 21, 1. / 19, 1. / 17, 1. / 15, 1. / 13, 1. / 11, 1. / 9, 1. / 7, 1. / 5, 1. / 3, 1} {
		sum = float64(sum*zz) + c
	}
	return float64(2*z*sum) + float64(float64(exponent)*math.Ln2)
}
