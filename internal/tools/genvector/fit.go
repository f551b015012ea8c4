package main

import (
	"math"
	"math/big"
	"slices"
)

// This file finds the coefficients of polynomials, in arithmetic that gives the same on every machine.

// precision survives the cancellation in the far tail of the normal distribution.
const precision = 1400

// A real is an immutable number of that precision.
type real struct{ *big.Float }

func realOf(x float64) real { return real{big.NewFloat(x).SetPrec(precision)} }

func (a real) add(b real) real { return real{new(big.Float).Add(a.Float, b.Float)} }
func (a real) sub(b real) real { return real{new(big.Float).Sub(a.Float, b.Float)} }
func (a real) mul(b real) real { return real{new(big.Float).Mul(a.Float, b.Float)} }
func (a real) div(b real) real { return real{new(big.Float).Quo(a.Float, b.Float)} }
func (a real) sqrt() real      { return real{new(big.Float).Sqrt(a.Float)} }

func (a real) float() float64 {
	f, _ := a.Float64()
	return f
}

// series sums terms of which the first is given, and the n'th after it is the one before
// times x, and times what ratio gives as a fraction.
func series(term, x real, ratio func(n int) (over, under int)) real {
	sum := term
	for n := 1; term.Sign() != 0 && term.MantExp(nil) > sum.MantExp(nil)-precision; n++ {
		over, under := ratio(n)
		term = term.mul(x).mul(real{big.NewFloat(float64(over))}).div(real{big.NewFloat(float64(under))})
		sum = sum.add(term)
	}
	return sum
}

var (
	one = realOf(1)
	ln2 = series(realOf(0.5), realOf(0.5), func(n int) (int, int) { return n, n + 1 })
	pi  = series(realOf(2), one, func(n int) (int, int) { return n, 2*n + 1 })

	densityAtZero = one.div(pi.add(pi).sqrt())
)

// tailRatio returns the standard normal distribution's mass above a, times e to the power a²/2.
func tailRatio(a real) real {
	square := a.mul(a)
	half := series(realOf(0.5), square, func(n int) (int, int) { return 1, 2 * n })
	return half.sub(series(a.mul(densityAtZero), square, func(n int) (int, int) { return 1, 2*n + 1 }))
}

// parts returns n floats of a lane's width, each what those before it lack of x.
func (k *kernel) parts(x real, n int) (parts []float64) {
	for range n {
		part := by(k, float64(float32(x.float())), x.float())
		parts, x = append(parts, part), x.sub(realOf(part))
	}
	return parts
}

// interpolants remembers the slow part of fit, by name and range.
var interpolants = map[[3]any][]real{}

// fit returns a polynomial that is within tolerance of f from lo to hi, lowest power
// first. It interpolates at many Chebyshev nodes, and then economises: while the error
// allows, it takes off the multiple of a Chebyshev polynomial that cancels the highest power.
func fit(name string, f func(real) real, lo, hi, tolerance float64) []float64 {
	const nodes = 32
	middle, radius := realOf(lo/2+hi/2), realOf(hi/2-lo/2)
	key := [3]any{name, lo, hi}
	if interpolants[key] == nil {
		var xs []real
		for i := range nodes {
			xs = append(xs, middle.add(radius.mul(realOf(math.Round(1e6*math.Cos(math.Pi*(float64(i)+0.5)/nodes))/1e6))))
		}
		interpolants[key] = interpolate(f, xs)
	}
	p := slices.Clone(interpolants[key])

	chebyshev := [][]real{{one}, timesLinear([]real{one.div(radius)}, middle)}
	for n := 2; n < nodes; n++ {
		next := timesLinear(chebyshev[n-1], middle)
		for i := range next {
			if next[i] = next[i].add(next[i]).div(radius); i <= n-2 {
				next[i] = next[i].sub(chebyshev[n-2][i])
			}
		}
		chebyshev = append(chebyshev, next)
	}
	for n := nodes - 1; ; n-- {
		weight := p[n].div(chebyshev[n][n])
		if tolerance -= math.Abs(weight.float()); tolerance < 0 {
			break
		}
		for i := range n {
			p[i] = p[i].sub(weight.mul(chebyshev[n][i]))
		}
		p = p[:n]
	}
	if len(p) == nodes {
		panic("no polynomial fits " + name)
	}
	var coefficients []float64
	for _, c := range p {
		coefficients = append(coefficients, c.float())
	}
	return coefficients
}

// interpolate multiplies out Newton's divided differences.
func interpolate(f func(real) real, xs []real) (p []real) {
	var d []real
	for _, x := range xs {
		d = append(d, f(x))
	}
	for gap := 1; gap < len(xs); gap++ {
		for i := len(xs) - 1; i >= gap; i-- {
			d[i] = d[i].sub(d[i-1]).div(xs[i].sub(xs[i-gap]))
		}
	}
	for i := len(xs) - 1; i >= 0; i-- {
		p = timesLinear(p, xs[i])
		p[0] = p[0].add(d[i])
	}
	return p
}

// timesLinear returns p times x - root.
func timesLinear(p []real, root real) []real {
	product := append([]real{realOf(0)}, p...)
	for i, c := range p {
		product[i] = product[i].sub(c.mul(root))
	}
	return product
}

// approximate returns f(x), for x from lo to hi, within so many units in the last digit of 1.
func (x value) approximate(name string, lo, hi, units float64, f func(real) real) value {
	coefficients := fit(name, f, lo, hi, math.Ldexp(units, -x.k.digits))
	y := x.k.of(coefficients[len(coefficients)-1])
	for _, c := range slices.Backward(coefficients[:len(coefficients)-1]) {
		y = y.mulAdd(x, c)
	}
	return y
}
