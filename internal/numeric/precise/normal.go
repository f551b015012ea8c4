package precise

import "math"

// These functions hold e to the power -x², which multiplies an error in x by
// 2x². So they never round their argument's square or multiple.

const densityAtZero = 1 / (math.Sqrt2 * math.SqrtPi)

// farTail is where the normal distribution function nears the subnormals, and
// its asymptotic series needs few terms.
const farTail = -30

// gaussian returns c times e to the power -rate·x², for a rate of 1 or 1/2.
func gaussian(c, rate, x float64) float64 {
	if math.Abs(x) > 50 {
		return math.Copysign(0, c)
	}
	return scaledExp(c, product(-rate*x, x))
}

// ErfSlope returns the derivative of the error function.
func ErfSlope(x float64) float64 { return gaussian(2/math.SqrtPi, 1, x) }

// NormalDensity returns the density of the standard normal distribution.
func NormalDensity(x float64) float64 { return gaussian(densityAtZero, 0.5, x) }

// NormalBelow returns the standard normal distribution function.
func NormalBelow(x float64) float64 {
	t := pair{hi: -x}.times(pair{1 / math.Sqrt2, -0x1.bdd3413b26456p-55})
	twice := math.Erfc(t.hi)
	if t.hi > 0.5 && twice > 0 {
		twice -= twice * t.lo * (t.hi + math.Sqrt(t.hi*t.hi+1.5)) // about the slope of -log(erfc)
	}
	return twice / 2
}

// tailRatio returns -x times NormalBelow over NormalDensity, below farTail.
func tailRatio(x float64) float64 {
	return polynomial(1/(x*x), 2027025, -135135, 10395, -945, 105, -15, 3, -1, 1)
}

// GELU returns x times NormalBelow(x).
func GELU(x float64) float64 {
	if x < farTail {
		return gaussian(-densityAtZero*tailRatio(x), 0.5, x)
	}
	return x * NormalBelow(x)
}

// GELUSlope returns the derivative of GELU.
func GELUSlope(x float64) float64 {
	switch {
	case x < farTail:
		return gaussian(densityAtZero*(x-tailRatio(x)/x), 0.5, x)
	case x > -farTail:
		return 1
	}
	return NormalBelow(x) + x*NormalDensity(x)
}
