package accuracy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/tensor"
)

// A format describes a float type. Its finite numbers are below 2^maxExp, and its
// normal ones start at 2^(2-maxExp).
type format struct {
	dtype             tensor.DType
	precision, maxExp int
}

var (
	f16     = format{tensor.Float16, 11, 16}
	bf16    = format{tensor.BFloat16, 8, 128}
	f32     = format{tensor.Float32, 24, 128}
	f64     = format{tensor.Float64, 53, 1024}
	formats = []format{f16, bf16, f32, f64}
)

// computedIn returns the format of f's arithmetic.
func (f format) computedIn() format {
	if f == f64 {
		return f64
	}
	return f32
}

func (f format) epsilon() float64     { return math.Ldexp(1, 1-f.precision) }
func (f format) leastNormal() float64 { return math.Ldexp(1, 2-f.maxExp) }
func (f format) least() float64       { return f.leastNormal() * f.epsilon() }
func (f format) greatest() float64    { return math.Ldexp(2-f.epsilon(), f.maxExp-1) }

// ulp returns the gap between the format's numbers near the finite v.
func (f format) ulp(v exact) exact {
	exponent := 3 - f.maxExp
	if !v.isZero() {
		exponent = max(exponent, v.exponent())
	}
	return one.shift(exponent - f.precision)
}

// round returns the format's nearest number, ties to even.
func (f format) round(v float64) float64 {
	if f == f64 || math.IsNaN(v*0) {
		return v
	}
	_, exponent := math.Frexp(max(math.Abs(v), f.leastNormal()))
	gap := math.Ldexp(1, exponent-f.precision)
	if v = math.RoundToEven(v/gap) * gap; math.Abs(v) > f.greatest() {
		return math.Copysign(math.Inf(1), v)
	}
	return v
}

// signed rounds each magnitude, and returns it with both signs, and a NaN.
func (f format) signed(magnitudes ...float64) []float64 {
	for i, v := range magnitudes {
		magnitudes[i] = f.round(v)
	}
	slices.Sort(magnitudes)
	values := []float64{math.NaN()}
	for _, v := range slices.Compact(magnitudes) {
		values = append(values, v, -v)
	}
	return values
}

// edges lists the values at which sums, products and powers go wrong.
func (f format) edges() []float64 {
	least, greatest := f.least(), f.greatest()
	return f.signed(0, least, 3*least, f.leastNormal(), 0.9*math.Sqrt(least), 1e-5, 0.1, 0.5, 1-f.epsilon()/2, 1, 1+f.epsilon(),
		2, 3, 100, 10000, 2/f.epsilon()-1, 1.1*math.Sqrt(greatest), greatest/3, greatest, math.Inf(1))
}

// functionEdges lists those at which functions of one number do: where an
// exponential leaves the range, in the tails, and near the zeros of sine and cosine.
func (f format) functionEdges() []float64 {
	values := []float64{f.leastNormal() - f.least(), f.leastNormal() / 200, f.epsilon(), 0.625, 0.75, 0.7518, math.Sqrt2, 4, 6, 9, 15, 20, 30,
		709.5, 1e-310, math.Pi / 4, math.Pi / 2, math.Pi, 355, 1e6 * math.Pi, 1 << 40, 1e22, 6381956970095103 * 0x1p797}
	for _, limit := range []float64{f.greatest(), f.leastNormal(), f.least()} {
		power := math.Abs(logOf(limit).float64())
		for _, v := range []float64{power, power / 2, math.Sqrt(power), math.Sqrt(2 * power)} {
			values = append(values, v*0.99, v*(1-f.epsilon()), v, v*(1+f.epsilon()), v*1.01)
		}
	}
	return f.signed(values...)
}

// upstreams lists the gradients that reach an op. Loss scaling makes them large.
func (f format) upstreams() []float64 {
	values := []float64{1, 0, -0.3, math.Sqrt(f.leastNormal()), 1024, -math.Sqrt(f.greatest()), f.greatest() / 3, -f.greatest(), math.Inf(1), math.NaN()}
	for i, v := range values {
		values[i] = f.round(v)
	}
	return values
}

// draw returns a number of everyday size, or one from anywhere in the range.
func (f format) draw(random *rand.Rand, everyday bool) float64 {
	exponent := random.IntN(10) - 5
	if !everyday {
		exponent = random.IntN(2*f.maxExp+f.precision-2) - f.maxExp - f.precision + 2
	}
	return f.round(math.Ldexp(random.NormFloat64(), exponent))
}

// A span is the results that count as right.
type span struct {
	low, high float64 // both NaN if only a NaN is right
	// overflows admits an infinity or NaN as well.
	overflows bool
}

// around returns the numbers of f to which anything within slack of want rounds.
func (f format) around(want, slack exact) span {
	if !want.isFinite() || slack.isZero() {
		v := f.round(want.float64())
		return span{low: v, high: v}
	}
	return span{low: f.round(want.sub(slack).float64()), high: f.round(want.add(slack).float64())}
}

func (s span) admits(v float64) bool {
	return s.low <= v && v <= s.high || math.IsNaN(v) && math.IsNaN(s.low) || s.overflows && math.IsNaN(v*0)
}

func (s span) String() string {
	if s.low < s.high {
		return fmt.Sprint(s.low, " to ", s.high)
	}
	return fmt.Sprint(s.low)
}
