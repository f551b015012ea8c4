package kernels

import (
	"math"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Assembly checks no bounds, so Go must refuse before it runs.
func TestShortSlicesPanic(t *testing.T) {
	long := make([]float32, 64)
	short := make([]float32, 64)[:63]
	longs, shorts := [][]byte{elem.Bytes(long)}, [][]byte{elem.Bytes(long)[:255]}
	calls := map[string]func(){
		"Reduce's src":     func() { Reduce(elem.Float32, elem.Sum, longs, shorts, 0, 64) },
		"Reduce's dst":     func() { Reduce(elem.Float32, elem.Sum, shorts, longs, 0, 64) },
		"Reduce from -1":   func() { Reduce(elem.Float32, elem.Sum, longs, longs, -1, 64) },
		"Reduce of no src": func() { Reduce(elem.Float32, elem.Sum, longs, nil, 0, 64) },
		"Scan's dst":       func() { Scan(elem.Float32, elem.Sum, shorts, longs, 0, 64) },
		"Add's input":      func() { runFloats(Add, long, long, short) },
		"Columns' src": func() {
			Columns(elem.Float32, elem.Max, longs[0], shorts[0], Grid{Blocks: 1, Rows: 2, Width: 32, RowStride: 32})
		},
		"Spread's src":      func() { Spread(4, longs[0], shorts[0], 32, 63) },
		"Transpose's dst":   func() { Transpose(4, shorts[0], longs[0], 16, 4, 16, 4) },
		"Widen's dst":       func() { Widen(elem.Float16, short, make([]uint16, 64)) },
		"Multiply's A":      func() { multiplySquares(long, short, long, 8) },
		"Multiply's B":      func() { multiplySquares(long, long, short, 8) },
		"Multiply's C":      func() { multiplySquares(short, long, long, 8) },
		"Multiply's stride": func() { multiplySquares(long, long, long, math.MaxInt/2+1) },
	}
	eachVariant(t, func(t *testing.T) {
		for name, call := range calls {
			func() {
				defer func() {
					if recover() == nil {
						t.Errorf("%s: no panic", name)
					}
				}()
				call()
			}()
		}
	})
}

func TestFoldsGetBoundedWork(t *testing.T) {
	const size = 1 << 30
	for _, count := range []int{1, 2, 8, 1000} {
		p := pass{dsts: make([][]byte, count), srcs: make([][]byte, min(count, foldWidth))}
		next := size - 3*foldBudget
		p.sweep(func(p *pass) {
			if p.srcAt != next || p.size*(len(p.dsts)+len(p.srcs)) > foldBudget {
				t.Fatalf("%d buffers: a call took %d bytes at %d, when %d was next", count, p.size, p.srcAt, next)
			}
			next += p.size
		}, next, size)
		if next != size {
			t.Errorf("%d buffers: stopped at %d of %d", count, next, size)
		}
	}
}

func TestElementwiseKernelsGetBoundedWork(t *testing.T) {
	x, seen := make([]float32, 3*piece+8), 0
	k := *Neg.On(elem.Float32)
	k.vectors.set(0, func(s *span) {
		if (*float32)(s.dst) != &x[seen] || s.count > piece {
			t.Fatalf("a call took %d elements, when %d was next", s.count, seen)
		}
		seen += s.count
	}, 8)
	if k.Run(elem.Bytes(x), elem.Bytes(x)); seen != len(x) {
		t.Errorf("stopped at %d of %d", seen, len(x))
	}
}
