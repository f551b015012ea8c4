package precise

import "math"

var ln2 = pair{math.Ln2, 0x1.abc9e3b39803fp-56}

// Exp returns e to the power x.
func Exp(x float64) float64 {
	if math.Abs(x) < 700 {
		return math.Exp(x)
	}
	return scaledExp(1, pair{hi: x})
}

// ExpOfDifference returns e to the power a - b. Exp(a-b) would multiply the
// rounding error of the difference by up to 745.
func ExpOfDifference(a, b float64) float64 {
	d := sum(a, -b)
	e := Exp(d.hi)
	if e == 0 || math.IsInf(e, 0) {
		return e
	}
	return e + e*d.lo
}

// scaledExp returns c times e to the power x, where the power alone may be out
// of range. c lies between 2^-100 and 2^100 in magnitude.
func scaledExp(c float64, x pair) float64 {
	switch {
	case x.hi > 900:
		return c * math.Inf(1)
	case x.hi < -900:
		return c * 0
	case math.IsNaN(x.hi):
		return x.hi
	}
	k := math.RoundToEven(x.hi * math.Log2E)
	r := sum(math.FMA(-k, ln2.hi, x.hi), x.lo-k*ln2.lo)
	rest := r.hi * r.hi * polynomial(r.hi, 1./87178291200, 1./6227020800, 1./479001600, 1./39916800, 1./3628800,
		1./362880, 1./40320, 1./5040, 1./720, 1./120, 1./24, 1./6, 1./2)
	start := sum(1, r.hi)
	return math.Ldexp(c*(start.hi+(start.lo+(rest+r.lo*start.hi))), int(k))
}

// Log returns the natural logarithm of x.
func Log(x float64) float64 {
	if 0 < x && x < 0x1p-1022 {
		return logPair(x).hi
	}
	return math.Log(x)
}

// logPair returns the logarithm of a positive, finite x to about 64 bits, by the
// series of 2·atanh((m-1)/(m+1)) on a mantissa m near 1.
func logPair(x float64) pair {
	m, exponent := math.Frexp(x)
	if m < math.Sqrt2/2 {
		m, exponent = m+m, exponent-1
	}
	divisor := sum(m, 1)
	s := pair{hi: (m - 1) / divisor.hi}
	s.lo = (math.FMA(-s.hi, divisor.hi, m-1) - s.hi*divisor.lo) / divisor.hi
	square := s.times(s)
	series := sum(2./3, square.hi*polynomial(square.hi, 2./27, 2./25, 2./23, 2./21, 2./19, 2./17, 2./15, 2./13, 2./11, 2./9, 2./7, 2./5))
	series.lo += 0x1.5555555555555p-55 + square.lo*(2./5) // the first is what 2/3 lost
	ofMantissa := pair{2 * s.hi, 2 * s.lo}.plus(s.times(square).times(series))
	return ln2.times(pair{hi: float64(exponent)}).plus(ofMantissa)
}

// Pow returns x to the power y, with the special cases of [math.Pow].
func Pow(x, y float64) float64 {
	switch {
	case y == 2:
		return x * x
	case y == -1:
		return 1 / x
	case y == 0 || y == 1 || y == 0.5 || x == 0 || math.IsNaN(x*0+y*0):
		return math.Pow(x, y)
	}
	sign := 1.0
	if x < 0 {
		if y != math.Trunc(y) {
			return math.NaN()
		}
		if half := y / 2; half != math.Trunc(half) {
			sign = -1
		}
	}
	return scaledExp(sign, logPair(math.Abs(x)).times(pair{hi: y}))
}

// PowSlope returns the derivative of Pow(x, y) by x, which is 0 if y is.
func PowSlope(x, y float64) float64 {
	switch {
	case y == 0:
		return 0
	case y == 1 || y == 2 || y == 3 || x == 0 || math.IsNaN(x*0+y*0):
		return y * Pow(x, y-1)
	}
	factor := y
	if x < 0 {
		factor *= -Pow(-1, y)
	}
	// Neither y-1 nor the power is rounded, and y's scale joins the exponent.
	factor, scale := math.Frexp(factor)
	exponent := logPair(math.Abs(x)).times(sum(y, -1))
	if math.Abs(exponent.hi) < 2000 {
		exponent = exponent.plus(ln2.times(pair{hi: float64(scale)}))
	}
	return scaledExp(factor, exponent)
}

// Sigmoid returns 1 / (1 + Exp(-x)).
func Sigmoid(x float64) float64 {
	if x < 0 {
		e := Exp(x)
		return e / (1 + e)
	}
	return 1 / (1 + Exp(-x))
}

// SiLU returns x times Sigmoid(x).
func SiLU(x float64) float64 {
	if x < 0 {
		x = max(x, -800) // which gives -0 too
		return scaledExp(x/(1+Exp(x)), pair{hi: x})
	}
	return x / (1 + Exp(-x))
}

// TanhSlope returns the derivative of the hyperbolic tangent, also where
// 1 - tanh² would round to 0.
func TanhSlope(x float64) float64 {
	x = -2 * math.Abs(x)
	if x < -40 {
		return scaledExp(4, pair{hi: x})
	}
	e := math.Exp(x)
	return 4 * e / (1 + e*(2+e))
}
