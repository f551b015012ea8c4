package loops

import (
	"math"
	"sync"

	"github.com/troupe-engine/troupe/internal/numeric/precise"
)

// In float32, GELU is -0 below the table and x above it. The knots are close
// enough for four terms of a Taylor series to be right to 1e-8, also in the tail.
const (
	geluLow, geluHigh = -15, 6
	knotsPerUnit      = 128
)

type knot struct{ below, density float64 }

var normalKnots = sync.OnceValue(func() []knot {
	knots := make([]knot, (geluHigh-geluLow)*knotsPerUnit+1)
	for i := range knots {
		at := geluLow + float64(i)/knotsPerUnit
		knots[i] = knot{precise.NormalBelow(at), precise.NormalDensity(at)}
	}
	return knots
})

// nearestKnot writes x, which is within the table, as knot i at a, plus h.
func nearestKnot(x float64) (i int, a, h float64) {
	i = int((x-geluLow)*knotsPerUnit + 0.5)
	a = geluLow + float64(i)/knotsPerUnit
	return i, a, x - a
}

// belowAt returns the distribution function at a + h, where k is the knot at a.
func (k knot) belowAt(a, h float64) float64 {
	return k.below + k.density*(h*(1+h*(-a/2+h*((a*a-1)*(1.0/6)+h*a*(3-a*a)*(1.0/24)))))
}

// GELU32 is precise.GELU within 1 ulp, without the cost of Erfc.
func GELU32(dst, src []float32) {
	knots := normalKnots()
	for i, v := range src {
		x := float64(v)
		if !(geluLow < x && x < geluHigh) {
			dst[i] = max(v, float32(math.Copysign(0, -1)))
			continue
		}
		nearest, a, h := nearestKnot(x)
		dst[i] = float32(x * knots[nearest].belowAt(a, h))
	}
}

// GELUSlope32 is GELU32 for precise.GELUSlope.
func GELUSlope32(dst, src []float32) {
	knots := normalKnots()
	for i, v := range src {
		x := float64(v)
		if !(geluLow < x && x < geluHigh) {
			dst[i] = min(max(v, float32(math.Copysign(0, -1))), 1)
			continue
		}
		nearest, a, h := nearestKnot(x)
		t := -h * (a + h/2) // the density at x is the knot's times e to this power
		density := knots[nearest].density * (1 + t*(1+t*(1.0/2+t*(1.0/6+t*(1.0/24)))))
		dst[i] = float32(knots[nearest].belowAt(a, h) + x*density)
	}
}
