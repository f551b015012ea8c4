package loops

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// waveOf returns an array of float32, bfloat16 or int32.
func waveOf(t elem.Type, shape ...int) Array {
	x := float32s(wave, shape...)
	if x.Type = t; isHalf(t) {
		wide := values[float32](x)
		x.Data = elem.Alloc(2 * len(wide))
		kernels.Narrow(t, values[uint16](x), wide)
	}
	return x
}

func threeSpareCores(t *testing.T) *cores.Pool {
	var helpers sync.WaitGroup
	before := runtime.GOMAXPROCS(4)
	t.Cleanup(func() { helpers.Wait(); runtime.GOMAXPROCS(before) })
	return cores.New(func(f func()) bool { helpers.Go(f); return true }, func() int { return 1 })
}

func TestNeitherPiecesNorHelpersChangeAProduct(t *testing.T) {
	const m, n, k = 27, 131, 130
	pool := threeSpareCores(t)
	// The leading axes of the result, A and B.
	for i, batches := range [][3][]int{{{2}, {2}, nil}, {{2, 3}, {3}, {2, 1}}, {nil, {2}, {2}}, {{2, 1}, {3}, {2, 3}}} {
		for layout := range 4 {
			p := Product{TransposeA: layout&1 != 0, TransposeB: layout&2 != 0, Context: t.Context(), Cores: pool}
			typ := []elem.Type{elem.Float32, elem.BFloat16, elem.Int32, elem.Float32}[(i+layout)%4]
			if (i+layout)%4 == 3 {
				p.Scales = waveOf(typ, n)
			}
			a, b := waveOf(typ, append(batches[1], m, k)...), waveOf(typ, append(batches[2], k, n)...)
			if p.TransposeA {
				slices.Reverse(a.Shape[len(batches[1]):])
			}
			if p.TransposeB {
				slices.Reverse(b.Shape[len(batches[2]):])
			}
			var whole []byte
			for _, work := range []float64{1e12, 2 * m * n * k, 1} {
				out, plan := waveOf(typ, append(batches[0], m, n)...), productPlan{Product: p}
				plan.arrange(out, a, b)
				if err := plan.split(work); err != nil {
					t.Fatal(err)
				}
				if whole == nil {
					whole = out.Data
				} else if !slices.Equal(out.Data, whole) {
					t.Errorf("%v, batches %v, layout %d: pieces of %v multiply-adds give other bits", typ, batches, layout, work)
				}
			}
		}
	}
}

func TestIntegerProductsEqualThoseOfFloats(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 4 * 9 {
		const m = 3
		n, k, p := 1+i/4, 9-i/4, Product{TransposeA: i&1 != 0, TransposeB: i&2 != 0, Context: t.Context()}
		a, b, want := wholeNumbers(rng, []int{2, m, k}), wholeNumbers(rng, []int{2, k, n}), float32s(junk, m, n)
		if p.TransposeA {
			slices.Reverse(a.Shape[1:])
		}
		if p.TransposeB {
			slices.Reverse(b.Shape[1:])
		}
		err := MatMul(p, want, a, b)
		check(t, elem.Int32, want, func(out Array) {
			err = errors.Join(err, MatMul(p, out, as(elem.Int32, a), as(elem.Int32, b)))
		}, "MatMul", a.Shape, b.Shape, i%4)
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestLeadingAxesJoinTheMatrices(t *testing.T) {
	x, w, y := waveOf(elem.Float32, 2, 3, 4, 5), waveOf(elem.Float32, 5, 6), waveOf(elem.Float32, 2, 3, 4, 6)
	forward, backward := productPlan{}, productPlan{Product: Product{TransposeA: true}}
	forward.arrange(y, x, w)
	backward.arrange(w, x, y)
	if forward.first.M != 24 || backward.first.K != 24 || forward.kept.rank+backward.summed.rank != 0 {
		t.Errorf("the product has %d rows and its gradient %d terms, want 24", forward.first.M, backward.first.K)
	}
}

// endsOnceWritten is cancelled as soon as an element has changed.
type endsOnceWritten struct {
	context.Context
	cancel  func()
	element *float32
}

func (c endsOnceWritten) Err() error {
	if *c.element != junk(0) {
		c.cancel()
	}
	return c.Context.Err()
}

func TestACancelStopsAProductAfterOnePiece(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	a, out := float32s(wave, 3, 8, 8), float32s(junk, 3, 8, 8)
	c := values[float32](out)
	plan := productPlan{Product: Product{Context: endsOnceWritten{ctx, cancel, &c[0]}}}
	plan.arrange(out, a, a)
	if err := plan.split(1); !errors.Is(err, context.Canceled) || c[63] == junk(0) || c[64] != junk(0) {
		t.Errorf("got error %v, with %v at the end of the first matrix and %v in the second", err, c[63], c[64])
	}
}

func TestABatchOfSmallMatricesEqualsEachAlone(t *testing.T) {
	testenv.Slow(t)
	const count = 150 // more than are readied at once
	for _, typ := range []elem.Type{elem.Float32, elem.BFloat16} {
		for _, sides := range [][3]int{{7, 5, 9}, {48, 2, 21}, {2, 16, 64}, {13, 1, 3}} {
			for layout := range 4 {
				m, n, k := sides[0], sides[1], sides[2]
				p := Product{TransposeA: layout&1 != 0, TransposeB: layout&2 != 0, Context: t.Context()}
				a, b, out := waveOf(typ, count, m, k), waveOf(typ, count, k, n), waveOf(typ, count, m, n)
				if p.TransposeA {
					slices.Reverse(a.Shape[1:])
				}
				if p.TransposeB {
					slices.Reverse(b.Shape[1:])
				}
				one := func(x Array, i int) Array {
					size := len(x.Data) / count
					return Array{Type: typ, Shape: x.Shape[1:], Data: x.Data[i*size:][:size]}
				}
				err := MatMul(p, out, a, b)
				for i := range count {
					alone := waveOf(typ, m, n)
					if err = errors.Join(err, MatMul(p, alone, one(a, i), one(b, i))); err != nil || !slices.Equal(alone.Data, one(out, i).Data) {
						t.Fatalf("%v, sides %v, layout %d: matrix %d differs, with error %v", typ, sides, layout, i, err)
					}
				}
			}
		}
	}
}
