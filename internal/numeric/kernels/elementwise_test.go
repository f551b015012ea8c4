package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/precise"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// These tests hold the assembly to its twins. Packages accuracy and conformance hold both to models.

// A described is a function, with how far in ulps its assembly may be from its twin.
type described struct {
	name string
	*Function
	ulps float64
}

func allFunctions() []described {
	all := []described{
		{"Exp", Exp, 2}, {"Log", Log, 2}, {"Log1p", Log1p, 2}, {"Sin", Sin, 2}, {"Cos", Cos, 2}, {"Pow", Pow, 2}, {"PowSlope", PowSlope, 3},
		{"Tanh", Tanh, 3}, {"TanhSlope", TanhSlope, 6}, {"Sigmoid", Sigmoid, 3}, {"Erf", Erf, 2}, {"ErfSlope", ErfSlope, 3},
		{"GELU", GELU, 6}, {"GELUSlope", GELUSlope, 6}, {"ExpOfDifference", ExpOfDifference, 2}, {"SiLU", SiLU, 4},
	}
	for name, f := range map[string]*Function{
		"Add": Add, "Sub": Sub, "Mul": Mul, "Div": Div, "Minimum": Minimum, "Maximum": Maximum, "Neg": Neg, "Abs": Abs, "Square": Square,
		"Sign": Sign, "ReLU": ReLU, "Equal": Equal, "NotEqual": NotEqual, "Less": Less, "LessEqual": LessEqual, "Sqrt": Sqrt, "Rsqrt": Rsqrt,
		"Floor": Floor, "DivNoNaN": DivNoNaN, "ReLUGrad": ReLUGrad, "Attains": Attains, "MulAdd": MulAdd, "DivisorGrad": DivisorGrad,
		"SubBoth": SubBoth, "Not": Not, "Select": Select, "ToOdd": ToOdd, "copyBytes": copyBytes,
	} {
		all = append(all, described{name, f, 0})
	}
	for t := elem.Bool; t.Valid(); t++ {
		all = append(all, described{"Cast to " + t.String(), Cast(t), 0})
	}
	slices.SortFunc(all, func(a, b described) int { return strings.Compare(a.name, b.name) })
	return all
}

// A subject is a function for one type.
type subject struct {
	described
	*Kernel
	in, out elem.Type
}

func (s subject) String() string { return fmt.Sprintf("%s of %v", s.name, s.in) }

// eachAssembly calls f for each kernel that has assembly on this CPU.
func eachAssembly(f func(subject)) {
	all := variants()
	for _, d := range allFunctions() {
		for t := elem.Int8; t.Valid(); t++ {
			k := d.On(t)
			if k == nil || len(all) > 1 && k.vectors[all[len(all)-1].level].run == nil || t.IsInteger() && (d.Function == Div || d.Function == Pow) {
				continue
			}
			s := subject{d, k, t, t}
			for to := elem.Bool; to.Valid(); to++ {
				if d.Function == Cast(to) {
					s.out = to
				}
			}
			if d.Function == ToOdd {
				s.out = elem.Float32
			} else if k.dstSize != s.out.Size() {
				s.out = elem.Bool
			}
			f(s)
		}
	}
}

// edges are where some function or cast changes its behaviour.
var edges = []float64{
	0, 1, 2, 3, 0.5, 127, 128, 255, 256, 32768, 65520, 65536, 1 << 24, 1 << 31, 1 << 32, 1 << 53, 1 << 63, 1 << 64,
	math.Inf(1), math.NaN(), math.MaxFloat32, math.MaxFloat64, 0x1p-126, 0x1p-149, 0x1p-1022, 0x1p-1074,
	88.722839, 87.336545, 103.972077, 709.782712893384, 745.1332191019412, 9.1, 19.1, 0.7517915, math.Pi, math.Pi / 2, 1 << 20, 1 << 40,
}

// drawElement returns the bits of an edge or its neighbour, of an everyday number, or of anything.
func drawElement(rng *rand.Rand, t elem.Type) uint64 {
	sign := float64(1 - 2*rng.IntN(2))
	switch kind := rng.IntN(8); {
	case kind == 0:
		return rng.Uint64()
	case !t.IsFloat():
		return uint64(int64(sign))<<rng.IntN(8*t.Size()) + uint64(rng.IntN(3)-1) + uint64(kind&1*rng.IntN(200))
	case kind <= 2:
		return encodeFloat(t, sign*edges[rng.IntN(len(edges))])
	case kind == 3:
		return encodeFloat(t, sign*edges[rng.IntN(len(edges))]) + uint64(rng.IntN(9)-4)
	}
	return encodeFloat(t, math.Ldexp(rng.NormFloat64(), rng.IntN(12)-4))
}

func drawElements(rng *rand.Rand, t elem.Type, n int) []byte {
	data := elem.Alloc(n * t.Size())
	for i := range n {
		setBits(t, data, i, drawElement(rng, t))
	}
	return data
}

func (s subject) draw(rng *rand.Rand, n int) (inputs [][]byte) {
	for i := range s.sizes {
		if i > 0 || s.Function != Not && s.Function != Select {
			inputs = append(inputs, drawElements(rng, s.in, n))
			continue
		}
		inputs = append(inputs, make([]byte, n))
		for j := range n {
			inputs[0][j] = byte(rng.IntN(2))
		}
	}
	if s.Function == ExpOfDifference { // takes a ≤ b, and in float32 only an exact difference keeps the bound
		Minimum.On(s.in).Run(inputs[0], inputs[0], inputs[1])
		if s.in == elem.Float32 {
			Sub.On(s.in).Run(inputs[0], inputs[0], inputs[1])
			clear(inputs[1])
		}
	}
	for i := 0; i < n && s.Function == GELUSlope && s.in == elem.Float64; i++ {
		if x := elem.Slice[float64](inputs[0]); -2 < x[i] && x[i] < -0.25 { // near the root, the twin's terms cancel
			x[i] = -x[i]
		}
	}
	return inputs
}

func (s subject) result(n int, inputs ...[]byte) []byte {
	dst := elem.Alloc(n * s.dstSize)
	s.Run(dst, inputs...)
	return dst
}

// ulpsApart is infinite unless NaNs, infinities and signs agree.
func ulpsApart(t elem.Type, a, b uint64) float64 {
	if a == b {
		return 0
	}
	if !t.IsFloat() {
		return math.Inf(1)
	}
	switch x, y := decodeFloat(t, a), decodeFloat(t, b); {
	case x != x && y != y:
		return 0
	case x != x || y != y || math.Signbit(x) != math.Signbit(y) || math.IsInf(x, 0) || math.IsInf(y, 0):
		return math.Inf(1)
	}
	return float64(max(a, b) - min(a, b))
}

// firstApart returns the first position at which got is more than so many ulps from want, or -1.
func firstApart(t elem.Type, got, want []byte, ulps float64) int {
	if string(got) == string(want) {
		return -1
	}
	for i := range len(want) / t.Size() {
		if ulpsApart(t, bitsAt(t, got, i), bitsAt(t, want, i)) > ulps {
			return i
		}
	}
	return -1
}

func TestAssemblyMatchesItsTwin(t *testing.T) {
	testenv.Slow(t)
	defer func(best *variant) { active = best }(active)
	all, rng := variants(), newRand()
	eachAssembly(func(s subject) {
		n := 600
		if s.ulps > 0 && !testing.Short() {
			n = testenv.Size(3*piece, piece) + 5
		}
		inputs := s.draw(rng, n)
		active = all[0]
		want := s.result(n, inputs...)
		for _, active = range all[1:] {
			got := s.result(n, inputs...)
			if i := firstApart(s.out, got, want, s.ulps); i >= 0 {
				var shown []uint64
				for j, in := range inputs {
					shown = append(shown, bitsAt(Word(s.sizes[j]), in, i))
				}
				t.Errorf("%s: %v at %#x is %#x, want %#x", active.name, s, shown, bitsAt(s.out, got, i), bitsAt(s.out, want, i))
			}
		}
	})
}

func TestAnElementsResultIgnoresItsPlace(t *testing.T) {
	const n = 171
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		eachAssembly(func(s subject) {
			inputs := s.draw(rng, n)
			whole := s.result(n, inputs...)
			for _, count := range []int{0, 1, 2, 16, 17 + rng.IntN(n-17), n - 2, n} {
				at := rng.IntN(n - count + 1)
				var parts [][]byte
				for i, size := range s.sizes {
					parts = append(parts, inputs[i][at*size:][:count*size])
				}
				got := guardedBytes(t, make([]byte, count*s.dstSize), 64+rng.IntN(8)*s.dstSize, 64, 0xa5)
				if last := parts[len(parts)-1]; len(last) == len(got) && count%2 == 1 { // in place
					copy(got, last)
					parts[len(parts)-1] = got
				}
				s.run(count >= n-2 && CanStream(), got, parts)
				Fence()
				if i := firstApart(s.out, got, whole[at*s.dstSize:][:len(got)], 0); i >= 0 {
					t.Fatalf("%v: element %d is %#x, but %#x as number %d of %d", s, at+i, bitsAt(s.out, whole, at+i), bitsAt(s.out, got, i), i, count)
				}
			}
		})
	})
}

func TestOneElementStandsForItsCopies(t *testing.T) {
	const n = goBlock + 19
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		eachAssembly(func(s subject) {
			for i, size := range s.sizes {
				inputs := s.draw(rng, n)
				repeatStart(inputs[i], size)
				want := s.result(n, inputs...)
				inputs[i] = inputs[i][:size]
				if at := firstApart(s.out, s.result(n, inputs...), want, 0); at >= 0 {
					t.Fatalf("%v: element %d differs when input %d is one element", s, at, i)
				}
			}
		})
	})
}

func TestCurvesAreExactAtTheirLimits(t *testing.T) {
	x := []float32{-inf32, -200, negZero, 0, 200, inf32, nan32}
	eachVariant(t, func(t *testing.T) {
		for _, c := range []struct {
			described
			want []float32
		}{
			{described{"Exp", Exp, 0}, []float32{0, 0, 1, 1, inf32, inf32, nan32}},
			{described{"Tanh", Tanh, 0}, []float32{-1, -1, negZero, 0, 1, 1, nan32}},
			{described{"Erf", Erf, 0}, []float32{-1, -1, negZero, 0, 1, 1, nan32}},
			{described{"Sigmoid", Sigmoid, 0}, []float32{0, 0, 0.5, 0.5, 1, 1, nan32}},
			{described{"GELU", GELU, 0}, []float32{negZero, negZero, negZero, 0, 200, inf32, nan32}},
			{described{"SiLU", SiLU, 0}, []float32{negZero, negZero, negZero, 0, 200, inf32, nan32}},
			{described{"GELUSlope", GELUSlope, 0}, []float32{negZero, negZero, 0.5, 0.5, 1, 1, nan32}},
		} {
			got := slices.Clone(x)
			runFloats(c.Function, got, got)
			wantFloats(t, c.name, got, c.want)
		}
	})
}

func runFloats(f *Function, dst []float32, inputs ...[]float32) {
	var data [MaxInputs][]byte
	for i, in := range inputs {
		data[i] = elem.Bytes(in)
	}
	f.On(elem.Float32).Run(elem.Bytes(dst), data[:]...)
}

func TestElementwiseKernelsAllocateNothing(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		if allocs := testing.AllocsPerRun(1, func() {
			var x [100]float32
			var h [100]uint16
			runFloats(Add, x[:], x[:], x[:1])
			runFloats(Sin, x[:], x[:])
			Narrow(halves[0], h[:], x[:])
			Widen(halves[1], x[:], h[:])
		}); allocs != 0 {
			t.Errorf("%v allocations", allocs)
		}
	})
}

// Each depth makes a new goroutine's stack move at another point of the call.
func TestScratchSurvivesAMovingStack(t *testing.T) {
	var atDepth func(depth int, f func())
	atDepth = func(depth int, f func()) {
		if depth > 0 {
			atDepth(depth-1, f)
		} else {
			f()
		}
	}
	eachVariant(t, func(t *testing.T) {
		for depth := range 600 {
			x := []float32{1e30, 1e30, 1e30}
			var done sync.WaitGroup
			done.Go(func() { atDepth(depth, func() { runFloats(Sin, x, x) }) })
			done.Wait()
			wantFloats(t, "Sin", x, slices.Repeat([]float32{float32(precise.Sin(float64(float32(1e30))))}, 3))
		}
	})
}
