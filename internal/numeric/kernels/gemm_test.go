package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A mix is the types of C, A and B.
type mix struct{ c, a, b elem.Type }

var mixes = []mix{
	{elem.Float32, elem.Float32, elem.Float32},
	{elem.Float32, elem.BFloat16, elem.BFloat16},
	{elem.Float32, elem.Float32, elem.Float16},
	{elem.Float32, elem.Float32, elem.Int8},
	{elem.Float64, elem.Float64, elem.Float64},
	{elem.Float64, elem.Float64, elem.Int8},
}

// encodeAs and the other loops over whole matrices use no memory but their caller's, and
// would take most of the time under the race detector.
//
//go:norace
func encodeAs(t elem.Type, values []float64) []byte {
	if t == elem.Float64 {
		return elem.Bytes(slices.Clone(values))
	}
	singles, halves, bytes := make([]float32, len(values)), make([]uint16, len(values)), make([]byte, len(values))
	for i, v := range values {
		singles[i], bytes[i] = float32(v), byte(int8(v))
	}
	switch t {
	case elem.Float32:
		return elem.Bytes(singles)
	case elem.Int8:
		return bytes
	}
	Narrow(t, halves, singles)
	return elem.Bytes(halves)
}

//go:norace
func decodeFrom(t elem.Type, data []byte) (values []float64) {
	if t == elem.Float64 {
		return slices.Clone(elem.Slice[float64](data))
	}
	singles := make([]float32, len(data)/t.Size())
	widenRow(elem.Float32, elem.Bytes(singles), t, data)
	for _, v := range singles {
		values = append(values, float64(v))
	}
	return values
}

// A product is dense row-major matrices, whose values their types can hold. It adds to z, if it has one.
type product struct {
	mix
	m, n, k int
	x, y, z []float64
}

func newProduct(rng *rand.Rand, types mix, m, n, k int) product {
	draw := func(t elem.Type, n int) []float64 {
		values := make([]float64, n)
		for i := range values {
			values[i] = rng.Float64()*255.8 - 128.4
		}
		return decodeFrom(t, encodeAs(t, values))
	}
	p := product{types, m, n, k, draw(types.a, m*k), draw(types.b, k*n), nil}
	if rng.IntN(3) == 0 {
		p.z = draw(types.c, m*n)
	}
	return p
}

// A placer moves bytes to where a stray access will show.
type placer func(data []byte, size int) []byte

// laidOut stores a dense matrix, transposed or not, with gap fillers between its rows.
//
//go:norace
func laidOut(t elem.Type, dense []float64, rows, cols int, transposed bool, gap int, place placer) Matrix {
	lines, length := rows, cols
	if transposed {
		lines, length = cols, rows
	}
	m := Matrix{Type: t, Stride: length + gap, Transposed: transposed}
	rowStep, colStep := m.Steps()
	values := slices.Repeat([]float64{math.NaN()}, max(lines*m.Stride-gap, 0))
	for i, v := range dense {
		values[i/cols*rowStep+i%cols*colStep] = v
	}
	m.Data = place(encodeAs(t, values), t.Size())
	return m
}

// laidOut transposes A if bit 0 of layout is set, and B for bit 1.
func (p product) laidOut(layout, gap int, place placer) Product {
	return Product{
		M: p.m, N: p.n, K: p.k, Count: 1, Accumulate: p.z != nil, Uncached: p.k%4 == 0,
		C: laidOut(p.c, p.z, p.m, p.n, false, gap, place),
		A: laidOut(p.a, p.x, p.m, p.k, layout&1 != 0, gap, place),
		B: laidOut(p.b, p.y, p.k, p.n, layout&2 != 0, gap, place),
	}
}

// run returns a dense C.
func (p product) run(t *testing.T, layout, gap int, place placer) (c []float64) {
	t.Helper()
	stored := p.laidOut(layout, gap, place)
	Multiply(&stored)
	for i, v := range decodeFrom(p.c, stored.C.Data) {
		if i%stored.C.Stride < p.n {
			c = append(c, v)
		} else if v == v {
			t.Fatalf("%dx%dx%d wrote between the rows of C", p.m, p.n, p.k)
		}
	}
	return c
}

// model returns C in float64, and the error that each element may have.
//
//go:norace
func (p product) model() (c, bounds []float64) {
	c, bounds = make([]float64, p.m*p.n), make([]float64, p.m*p.n)
	copy(c, p.z)
	unit := map[elem.Type]float64{elem.Float32: 1e-6, elem.Float64: 1e-14}[p.c]
	for at := range c {
		bounds[at] = unit * math.Abs(c[at])
		for i, a := range p.x[at/p.n*p.k:][:p.k] {
			term := a * p.y[i*p.n+at%p.n]
			c[at], bounds[at] = c[at]+term, bounds[at]+unit*math.Abs(term)
		}
	}
	return c, bounds
}

// wantWithin wants the same values if bounds is nil.
func wantWithin(t *testing.T, what string, got, want, bounds []float64) {
	t.Helper()
	for i, w := range want {
		if g := got[i]; g != w && (g == g || w == w) && (bounds == nil || math.IsInf(w, 0) || !(math.Abs(g-w) <= bounds[i])) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, g, w)
		}
	}
}

// check compares each variant with the model, in the layouts given or else in all.
func (p product) check(t *testing.T, rng *rand.Rand, layouts ...int) {
	t.Helper()
	defer func(best *variant) { active = best }(active)
	want, bounds := p.model()
	place := func(data []byte, size int) []byte { return guardedBytes(t, data, 128+rng.IntN(16)*size, 128, 0xa5) }
	if layouts == nil {
		layouts = []int{0, 1, 2, 3}
	}
	for _, active = range variants() {
		for _, layout := range layouts {
			what := fmt.Sprintf("%s %v %dx%dx%d in layout %d", active.name, p.mix, p.m, p.n, p.k, layout)
			wantWithin(t, what, p.run(t, layout, 3*rng.IntN(2), place), want, bounds)
		}
	}
}

func TestEveryMicroKernelOfAProduct(t *testing.T) {
	testenv.Slow(t)
	rng := newRand()
	for _, types := range mixes {
		for m := range 8 {
			for _, n := range []int{0, 1, 2, 3, 5, 8, 11, 14, 16, 23, 32, 47, 49, 64, 65} {
				newProduct(rng, types, m, n, 1+rng.IntN(9)).check(t, rng, 0, 1+rng.IntN(3))
			}
			for _, n := range []int{1, 4, 10} {
				newProduct(rng, types, m, n, leastDot+rng.IntN(20)).check(t, rng, 0, 2+rng.IntN(2))
			}
		}
		for k := range 10 {
			newProduct(rng, types, 13, 70, k).check(t, rng, k%4)
		}
	}
}

// acrossBlocks passes every limit at which a product is cut.
var acrossBlocks = [][3]int{
	{13, 70, 257}, {7, 135, 520}, {101, 17, 30}, {55, 67, 9}, {13, 530, 253}, {13, 2100, 61}, {12, 1500, 50},
	{1, 300, 300}, {300, 1, 300}, {1, 1, 60000}, {50, 131, 1027}, {2, 9, 8197}, {3, 5, 4*1024 - 15},
}

func TestProductsAcrossBlocks(t *testing.T) {
	testenv.Slow(t)
	rng := newRand()
	for i, s := range acrossBlocks {
		for j, types := range mixes {
			if !testenv.Quick() || (i+j)%len(mixes) == 0 && s[0]*s[1]*s[2] < 1<<20 {
				newProduct(rng, types, s[0], s[1], s[2]).check(t, rng)
			}
		}
	}
}

func TestProductsCarrySpecialValues(t *testing.T) {
	rng := newRand()
	for _, types := range mixes {
		for _, k := range []int{11, leastDot + 3} {
			p := newProduct(rng, types, 14, 70, k)
			p.x[3], p.x[4*k-4], p.x[len(p.x)-1] = math.NaN(), math.Inf(1), 0
			if types.b != elem.Int8 { // the second is where a dot kernel's last vector overlaps
				p.y[5], p.y[(k-4)*p.n+9], p.y[len(p.y)-1] = math.Inf(-1), math.Inf(1), math.Inf(1)
			}
			p.check(t, rng)
		}
	}
}

func multiplySquares(c, a, b []float32, stride int) {
	square := func(s []float32) Matrix { return Matrix{Type: elem.Float32, Data: elem.Bytes(s), Stride: stride} }
	Multiply(&Product{C: square(c), A: square(a), B: square(b), M: 8, N: 8, K: 8, Count: 1})
}

func inPlace(data []byte, _ int) []byte { return data }

func TestAProductsBitsDependOnNeitherItsCutNorItsTypes(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		for i, types := range testenv.Size(mixes[:5], mixes[1:2]) {
			for layout := range 4 {
				s := [][3]int{{15, 330, 300}, {52, 9, 1100}, {20, 1, 200}, {20, 70, 40}}[(i+layout)%4]
				p := newProduct(rng, types, s[0], s[1], s[2])
				wide, stored := p, p.laidOut(layout, 0, inPlace)
				wide.a, wide.b = p.c, p.c
				for _, rows := range [][2]int{{0, 1}, {1, 8}, {8, p.m}} {
					for _, cols := range [][2]int{{0, 1}, {1, min(8, p.n)}, {8, p.n}} {
						if cols[0] < cols[1] {
							part := stored.Part(rows[0], cols[0], rows[1]-rows[0], cols[1]-cols[0])
							Multiply(&part)
						}
					}
				}
				wantWithin(t, fmt.Sprint(types, s, layout), decodeFrom(p.c, stored.C.Data), wide.run(t, layout, 0, inPlace), nil)
			}
		}
	})
}

func TestEveryAssemblyMakesTheSameChains(t *testing.T) {
	defer func(best *variant) { active = best }(active)
	p := newProduct(newRand(), mixes[0], 13, 70, 200)
	want := make([]float64, p.m*p.n)
	p.z = nil
	for at := range want {
		for i, a := range p.x[at/p.n*p.k:][:p.k] { // float64 holds the product exactly
			want[at] = float64(float32(a*p.y[i*p.n+at%p.n] + want[at]))
		}
	}
	for _, active = range variants() {
		if active.products != productsGo {
			wantWithin(t, active.name, p.run(t, 0, 0, inPlace), want, nil)
		}
	}
}

func BenchmarkMultiply(b *testing.B) {
	eachVariant(b, func(b *testing.B) {
		for _, types := range mixes[:5] {
			for _, s := range [][3]int{{256, 256, 784}, {1024, 1024, 1024}, {128, 256, 128}, {128, 10, 128}, {8, 8, 8}, {1, 1024, 1024}, {8, 1536, 576}, {32, 1536, 576}} {
				for layout, name := range []string{"plain", "transposeA", "transposeB"} {
					b.Run(fmt.Sprintf("%v/%dx%dx%d/%s", types.b, s[0], s[2], s[1], name), func(b *testing.B) {
						p := newProduct(newRand(), types, s[0], s[1], s[2]).laidOut(layout, 0, inPlace)
						for p.Accumulate = false; b.Loop(); {
							Multiply(&p)
						}
						b.ReportMetric(2*float64(p.M*p.N*p.K)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
					})
				}
			}
		}
	})
}
