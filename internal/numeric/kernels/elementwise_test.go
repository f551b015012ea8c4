package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// Float64 has more than twice float32's digits, so these round correctly.
var binaryModels = [binaryCount]func(a, b float64) float64{
	Add:     func(a, b float64) float64 { return a + b },
	Sub:     func(a, b float64) float64 { return a - b },
	Mul:     func(a, b float64) float64 { return a * b },
	Div:     func(a, b float64) float64 { return a / b },
	Minimum: func(a, b float64) float64 { return min(a, b) },
	Maximum: func(a, b float64) float64 { return max(a, b) },
}

// eachOperands calls f on operands of many lengths, then on every pair of special values.
func eachOperands(f func(a, b []float32)) {
	rng := newRand()
	for _, n := range append(lengths, piece+5) {
		f(randomFloats(rng, n, 4), randomFloats(rng, n, 4))
	}
	for _, s := range specials {
		f(slices.Repeat([]float32{s}, len(specials)), specials)
		f(specials, slices.Repeat([]float32{s}, len(specials)))
	}
}

// checkBinary runs kernel into a third slice and into each operand.
func checkBinary(t *testing.T, what string, a, b []float32, kernel func(dst, a, b []float32), model func(a, b float64) float64) {
	t.Helper()
	rng := newRand()
	want := make([]float32, len(a))
	for i := range want {
		want[i] = float32(model(float64(a[i]), float64(b[i])))
	}
	for dst := range 3 {
		bufs := [][]float32{guarded(t, rng, a), guarded(t, rng, b), guarded(t, rng, a)}
		kernel(bufs[dst], bufs[0], bufs[1])
		wantFloats(t, what, bufs[dst], want)
	}
}

func TestZip(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		eachOperands(func(a, b []float32) {
			for op := range binaryCount {
				model, what := binaryModels[op], fmt.Sprint("op ", op)
				checkBinary(t, what, a, b, func(dst, a, b []float32) { Zip(op, dst, a, b) }, model)
				if len(a) == 0 {
					continue
				}
				left, right := a[0], b[0]
				checkBinary(t, what+" with a scalar on the right", a, b,
					func(dst, a, _ []float32) { ZipScalarRight(op, dst, a, right) },
					func(a, _ float64) float64 { return model(a, float64(right)) })
				checkBinary(t, what+" with a scalar on the left", a, b,
					func(dst, _, b []float32) { ZipScalarLeft(op, dst, left, b) },
					func(_, b float64) float64 { return model(float64(left), b) })
			}
		})
	})
}

func TestScaleAddRoundsTwice(t *testing.T) {
	const scale = float32(0.9)
	eachVariant(t, func(t *testing.T) {
		eachOperands(func(x, y []float32) {
			checkBinary(t, "ScaleAdd", x, y, func(dst, x, y []float32) { ScaleAdd(dst, x, y, scale) },
				func(x, y float64) float64 { return float64(float32(x*float64(scale))) + y })
		})
	})
}

func TestReLUAndItsGradient(t *testing.T) {
	wherePositive := func(v, x float64) float64 {
		if x > 0 || math.IsNaN(x) {
			return v
		}
		return 0
	}
	eachVariant(t, func(t *testing.T) {
		eachOperands(func(grad, x []float32) {
			checkBinary(t, "ReLUGrad", grad, x, ReLUGrad, wherePositive)
			checkBinary(t, "ReLU", grad, x, func(dst, _, x []float32) { ReLU(dst, x) },
				func(_, x float64) float64 { return math.Max(x, 0) })
		})
	})
}

var curves = []struct {
	name   string
	kernel func(dst, x []float32)
	model  func(float64) float64
	ulps   float64
}{
	{"Exp", Exp, func(x float64) float64 { return math.Exp2(x * math.Log2E) }, 2},
	{"Tanh", Tanh, func(x float64) float64 {
		m := math.Expm1(2 * min(x, 100))
		return m / (m + 2)
	}, 3},
	{"Sigmoid", Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp2(-x*math.Log2E)) }, 3},
}

// ulpsFrom measures got's error in float32 steps. NaN, infinities and signs must be right.
func ulpsFrom(got float32, want float64) float64 {
	switch {
	case same(got, float32(want)):
		return 0
	case got != got || math.IsNaN(want) || math.IsInf(float64(float32(want)), 0) || math.Signbit(float64(got)) != math.Signbit(want):
		return math.Inf(1)
	}
	return math.Abs(float64(got)-want) / math.Ldexp(1, max(math.Ilogb(want), -126)-23)
}

func TestCurvesAreAccurate(t *testing.T) {
	x := slices.Clone(specials)
	for bits := uint64(0); bits < 1<<32; bits += 200003 {
		x = append(x, math.Float32frombits(uint32(bits)))
	}
	for v := -110.0; v < 110; v += 0.0097 {
		x = append(x, float32(v), float32(v/32))
	}
	// Where Exp overflows, turns denormal and vanishes, and where Tanh saturates.
	for _, edge := range []float32{88.722839, -87.336545, -103.972077, -104, 9.0109, 9.1} {
		for step := -20; step <= 20; step++ {
			x = append(x, math.Float32frombits(math.Float32bits(edge)+uint32(step)))
		}
	}
	eachVariant(t, func(t *testing.T) {
		got := make([]float32, len(x))
		for _, c := range curves {
			c.kernel(got, x)
			for i, v := range x {
				if want := c.model(float64(v)); ulpsFrom(got[i], want) > c.ulps {
					t.Fatalf("%s(%v) is %v, want %v", c.name, v, got[i], want)
				}
			}
		}
	})
}

func TestCurvesAreExactAtTheirLimits(t *testing.T) {
	x := []float32{-inf32, -200, negZero, 0, 200, inf32, nan32}
	wants := map[string][]float32{
		"Exp":     {0, 0, 1, 1, inf32, inf32, nan32},
		"Tanh":    {-1, -1, negZero, 0, 1, 1, nan32},
		"Sigmoid": {0, 0, 0.5, 0.5, 1, 1, nan32},
	}
	eachVariant(t, func(t *testing.T) {
		for _, c := range curves {
			got := make([]float32, len(x))
			c.kernel(got, x)
			wantFloats(t, c.name, got, wants[c.name])
		}
	})
}

func TestCurvesIgnoreAnElementsPosition(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		for _, c := range curves {
			for _, n := range lengths {
				x, want := randomFloats(rng, n, 5), make([]float32, n)
				for i := range x {
					c.kernel(want[i:i+1], x[i:i+1])
				}
				inPlace := guarded(t, rng, x)
				c.kernel(inPlace, inPlace)
				wantFloats(t, c.name, inPlace, want)
			}
		}
	})
}

func TestElementwiseKernelsAllocateNothing(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		if allocs := testing.AllocsPerRun(1, func() {
			var x [100]float32
			var h [100]uint16
			Zip(Add, x[:], x[:], x[:])
			ZipScalarLeft(Sub, x[:], Sum32(x[:]), x[:])
			ZipScalarRight(Mul, x[:], x[:], Max32(x[:]))
			Exp(x[:], x[:])
			Narrow(halves[0], h[:], x[:])
			Widen(halves[1], x[:], h[:])
		}); allocs != 0 {
			t.Errorf("%v allocations", allocs)
		}
	})
}
