package kernels

import "math"

// These loops define the exact functions, with those of pairs.go that folds use too.

type float interface{ float32 | float64 }

// isFloat is a constant in each instantiation, so it costs nothing.
func isFloat[T number]() bool { return T(1)/2 != 0 }

func equalPairs[T number](dst []bool, a, b []T) {
	for i := range dst {
		dst[i] = a[i] == b[i]
	}
}

func notEqualPairs[T number](dst []bool, a, b []T) {
	for i := range dst {
		dst[i] = a[i] != b[i]
	}
}

func lessPairs[T number](dst []bool, a, b []T) {
	for i := range dst {
		dst[i] = a[i] < b[i]
	}
}

func lessEqualPairs[T number](dst []bool, a, b []T) {
	for i := range dst {
		dst[i] = a[i] <= b[i]
	}
}

func attainsPairs[T float](dst []bool, x, extreme []T) {
	for i, v := range x {
		dst[i] = v == extreme[i] || v != v
	}
}

func powPairs[T integer](dst, a, b []T) {
	for i, base := range a {
		result := T(1)
		for e := uint64(b[i]); e > 0; e >>= 1 {
			if e&1 == 1 {
				result *= base
			}
			base *= base
		}
		dst[i] = result
	}
}

func divNoNaNPairs[T float](dst, a, b []T) {
	for i, divisor := range b {
		if divisor == 0 {
			dst[i] = 0
		} else {
			dst[i] = a[i] / divisor
		}
	}
}

func reluGradPairs[T float](dst, grad, x []T) {
	for i, g := range grad {
		if x[i] <= 0 {
			g = 0
		}
		dst[i] = g
	}
}

func notEach(dst, x []uint8) {
	for i, v := range x {
		dst[i] = 1 - v
	}
}

func negEach[T number](dst, x []T) {
	for i, v := range x {
		dst[i] = -v
	}
}

func absEach[T number](dst, x []T) {
	for i, v := range x {
		if isFloat[T]() {
			v = T(math.Abs(float64(v)))
		} else if v < 0 {
			v = -v
		}
		dst[i] = v
	}
}

func signEach[T number](dst, x []T) {
	for i, v := range x {
		switch one := T(1); {
		case v > 0:
			v = one
		case v < 0:
			v = -one
		}
		dst[i] = v
	}
}

func reluEach[T number](dst, x []T) {
	for i, v := range x {
		dst[i] = max(v, 0)
	}
}

func sqrtEach[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.Sqrt(float64(v)))
	}
}

func rsqrtEach[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = 1 / T(math.Sqrt(float64(v)))
	}
}

func selectEach[T integer](dst []T, cond []uint8, a, b []T) {
	for i, c := range cond {
		mask := -T(c) // a branch on real data is mispredicted half the time
		dst[i] = a[i]&mask | b[i]&^mask
	}
}

func mulAddEach[T float](dst, a, b, c []T) {
	for i := range dst {
		dst[i] = T(a[i]*b[i]) + c[i] // the conversion keeps the compiler from fusing the two
	}
}

func subBothEach[T float](dst, a, b, c []T) {
	for i := range dst {
		dst[i] = a[i] - b[i] - c[i]
	}
}

// A float64 holds any product of four float32s.
func divisorGrad32(dst, g, a, b []float32) {
	for i := range dst {
		divisor := float64(b[i])
		dst[i] = float32(-(float64(g[i]) * float64(a[i])) / (divisor * divisor))
	}
}

func divisorGrad64(dst, g, a, b []float64) {
	isNormal := func(v float64) bool { return 0x1p-1022 <= v && v <= math.MaxFloat64 }
	for i := range dst {
		if product, square := g[i]*a[i], b[i]*b[i]; isNormal(math.Abs(product)) && isNormal(square) {
			dst[i] = -product / square
			continue
		}
		x, xScale := math.Frexp(g[i])
		y, yScale := math.Frexp(a[i])
		z, zScale := math.Frexp(b[i])
		dst[i] = math.Ldexp(-(x*y)/(z*z), xScale+yScale-2*zScale)
	}
}
