package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// A product is a pair of dense row-major matrices, m x k and k x n.
type product struct {
	m, n, k int
	a, b    []float32
}

func newProduct(rng *rand.Rand, m, n, k int) product {
	return product{m, n, k, randomFloats(rng, m*k, 0), randomFloats(rng, k*n, 0)}
}

// laidOut stores a dense matrix, transposed or not, with gap NaNs between its rows.
func laidOut(dense []float32, rows, cols int, transposed bool, gap int) (data []float32, stride int) {
	lines, length := rows, cols
	if transposed {
		lines, length = cols, rows
	}
	stride = length + gap
	data = slices.Repeat([]float32{nan32}, max(lines*stride-gap, 0))
	for i, v := range dense {
		if transposed {
			data[i%cols*stride+i/cols] = v
		} else {
			data[i/cols*stride+i%cols] = v
		}
	}
	return data, stride
}

// run multiplies in slices that place provides, and returns a dense C.
func (p product) run(t *testing.T, transA, transB bool, gap int, place func([]float32) []float32) []float32 {
	t.Helper()
	const untouched = 12345
	a, lda := laidOut(p.a, p.m, p.k, transA, gap)
	b, ldb := laidOut(p.b, p.k, p.n, transB, gap)
	ldc := p.n + gap
	c := place(slices.Repeat([]float32{untouched}, max(p.m*ldc-gap, 0)))
	Sgemm(transA, transB, p.m, p.n, p.k, place(a), lda, place(b), ldb, c, ldc)
	dense := make([]float32, 0, p.m*p.n)
	for i, v := range c {
		if i%ldc < p.n {
			dense = append(dense, v)
		} else if v != untouched {
			t.Fatalf("%dx%dx%d wrote between the rows of C", p.m, p.n, p.k)
		}
	}
	return dense
}

// check compares each variant with a float64 model, and wants the same bits from
// every layout and from every variant in assembly.
func (p product) check(t *testing.T, rng *rand.Rand, all []*variant) {
	t.Helper()
	defer func(best *variant) { active = best }(active)
	var first []float32
	for i, v := range all {
		active = v
		for layout := range 4 {
			what := fmt.Sprintf("%s %dx%dx%d in layout %d", v.name, p.m, p.n, p.k, layout)
			got := p.run(t, layout&1 != 0, layout&2 != 0, 3*rng.IntN(2), func(s []float32) []float32 { return guarded(t, rng, s) })
			if i < 2 && layout == 0 {
				p.checkAgainstModel(t, what, got)
				first = got
			}
			wantFloats(t, what, got, first)
		}
	}
}

func (p product) checkAgainstModel(t *testing.T, what string, c []float32) {
	t.Helper()
	for at, got := range c {
		var want, magnitude float64
		for i, a := range p.a[at/p.n*p.k:][:p.k] {
			term := float64(a) * float64(p.b[i*p.n+at%p.n])
			want, magnitude = want+term, magnitude+math.Abs(term)
		}
		if !same(got, float32(want)) && !(math.Abs(float64(got)-want) <= 1e-6*magnitude) {
			t.Fatalf("%s: element %d is %v, want %v", what, at, got, want)
		}
	}
}

func TestSgemmEveryTileShape(t *testing.T) {
	rng, all := newRand(), variants()
	for m := range 8 {
		for _, n := range []int{0, 1, 2, 8, 9, 16, 23, 32, 47, 49, 64, 65} {
			newProduct(rng, m, n, 1+rng.IntN(9)).check(t, rng, all)
		}
	}
	for k := range 10 {
		newProduct(rng, 13, 70, k).check(t, rng, all)
	}
}

func TestSgemmAcrossBlocks(t *testing.T) {
	rng, all := newRand(), variants()
	for _, s := range [][3]int{
		{13, 70, 257}, {7, 65, 520}, {101, 17, 30}, {55, 67, 9}, {13, 530, 253}, {13, 2100, 61},
		{1, 300, 300}, {300, 1, 300}, {1, 1, 5000}, {128, 10, 128},
	} {
		newProduct(rng, s[0], s[1], s[2]).check(t, rng, all)
	}
}

func TestSgemmCarriesSpecialValues(t *testing.T) {
	rng, all := newRand(), variants()
	p := newProduct(rng, 14, 70, 11)
	p.a[3], p.a[40], p.a[len(p.a)-1] = nan32, inf32, 0
	p.b[5], p.b[100], p.b[len(p.b)-1] = -inf32, 1e-39, inf32
	p.check(t, rng, all)
}

func TestSgemmBitsSurviveSplittingC(t *testing.T) {
	p := newProduct(newRand(), 15, 75, 300)
	eachVariant(t, func(t *testing.T) {
		whole, parts := make([]float32, p.m*p.n), make([]float32, p.m*p.n)
		Sgemm(false, false, p.m, p.n, p.k, p.a, p.k, p.b, p.n, whole, p.n)
		for _, rows := range [][2]int{{0, 1}, {1, 15}} {
			for _, cols := range [][2]int{{0, 1}, {1, 8}, {8, 75}} {
				i, j := rows[0], cols[0]
				Sgemm(false, false, rows[1]-i, cols[1]-j, p.k, p.a[i*p.k:], p.k, p.b[j:], p.n, parts[i*p.n+j:], p.n)
			}
		}
		wantFloats(t, "C in parts", parts, whole)
	})
}
