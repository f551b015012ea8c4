package loops

import (
	"math"
	"sync"
)

func gelu(x float64) float64 {
	if math.IsInf(x, -1) {
		return math.Copysign(0, -1)
	}
	return x * normalBelow(x)
}

// normalBelow is the standard normal distribution function.
func normalBelow(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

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
		knots[i] = knot{normalBelow(at), math.Exp(-at*at/2) / math.Sqrt(2*math.Pi)}
	}
	return knots
})

// gelu32 is gelu within 1 ulp, without the cost of Erfc.
func gelu32(dst, src []float32) {
	knots := normalKnots()
	for i, v := range src {
		x := float64(v)
		if !(geluLow < x && x < geluHigh) {
			dst[i] = max(v, float32(math.Copysign(0, -1)))
			continue
		}
		nearest := int((x-geluLow)*knotsPerUnit + 0.5)
		a := geluLow + float64(nearest)/knotsPerUnit
		h := x - a
		series := h * (1 + h*(-a/2+h*((a*a-1)*(1.0/6)+h*a*(3-a*a)*(1.0/24))))
		dst[i] = float32(x * (knots[nearest].below + knots[nearest].density*series))
	}
}
