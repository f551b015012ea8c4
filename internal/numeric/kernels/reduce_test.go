package kernels

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// The model works on one element at a time, held as its bits.

func bitsAt(t elem.Type, b []byte, i int) uint64 {
	var v [1]uint64
	copy(elem.Bytes(v[:]), b[i*t.Size():][:t.Size()])
	return v[0]
}

func setBits(t elem.Type, b []byte, i int, v uint64) {
	copy(b[i*t.Size():][:t.Size()], elem.Bytes([]uint64{v}))
}

func decodeFloat(t elem.Type, v uint64) float64 {
	switch t {
	case elem.Float64:
		return math.Float64frombits(v)
	case elem.Float32:
		return float64(math.Float32frombits(uint32(v)))
	}
	return formatOf(t).decode(uint16(v))
}

func encodeFloat(t elem.Type, f float64) uint64 {
	switch t {
	case elem.Float64:
		return math.Float64bits(f)
	case elem.Float32:
		return uint64(math.Float32bits(float32(f)))
	}
	return uint64(formatOf(t).encode(f))
}

func modelTree[T any](xs []T, f func(a, b T) T) T {
	if len(xs) == 1 {
		return xs[0]
	}
	split := 1
	for 2*split < len(xs) {
		split *= 2
	}
	return f(modelTree(xs[:split], f), modelTree(xs[split:], f))
}

func modelFloat[T float32 | float64](t elem.Type, op elem.Op, column []uint64) uint64 {
	xs := make([]T, len(column))
	for i, v := range column {
		xs[i] = T(decodeFloat(t, v))
	}
	result := modelTree(xs, func(a, b T) T {
		switch op {
		case elem.Prod:
			return a * b
		case elem.Min:
			return min(a, b)
		case elem.Max:
			return max(a, b)
		}
		return a + b
	})
	if op == elem.Mean {
		result /= T(len(xs))
	}
	return encodeFloat(t, float64(result))
}

func modelReduce(t elem.Type, op elem.Op, column []uint64) uint64 {
	if t == elem.Float64 {
		return modelFloat[float64](t, op, column)
	}
	if t.IsFloat() {
		return modelFloat[float32](t, op, column)
	}
	var sign uint64 // flipping it orders signed values as unsigned
	if t >= elem.Int8 && t <= elem.Int64 {
		sign = 1 << (8*t.Size() - 1)
	}
	return modelTree(column, func(a, b uint64) uint64 {
		switch op {
		case elem.Sum:
			return a + b
		case elem.Prod:
			return a * b
		case elem.Min:
			return min(a^sign, b^sign) ^ sign
		case elem.Max:
			return max(a^sign, b^sign) ^ sign
		case elem.All, elem.BitAnd:
			return a & b
		case elem.Any, elem.BitOr:
			return a | b
		}
		return a ^ b
	})
}

// randomColumn returns one element for each of count sources, drawn so that the
// result seldom saturates at NaN, zero or all ones.
func randomColumn(rng *rand.Rand, t elem.Type, op elem.Op, count int) []uint64 {
	column := make([]uint64, count)
	kind := rng.IntN(8)
	for i := range column {
		rare := rng.IntN(count+1) == 0
		switch {
		case t == elem.Bool:
			if rare == (op == elem.Any) {
				column[i] = 1
			}
		case !t.IsFloat():
			v := rng.Uint64()
			switch {
			case op == elem.Prod:
				v |= 1
			case op == elem.BitAnd && !rare:
				v = math.MaxUint64
			case op == elem.BitOr && !rare:
				v = 0
			}
			column[i] = v >> (64 - 8*t.Size())
			if op == elem.Prod {
				column[i] |= 1
			}
		case kind == 0: // zeros of both signs
			column[i] = encodeFloat(t, math.Copysign(0, float64(rng.IntN(2*count))-0.5)*float64(count%2*2-1))
		case kind == 1: // denormals
			column[i] = rng.Uint64N(100) | rng.Uint64N(2)<<(8*t.Size()-1)
		case kind == 2 && rare:
			column[i] = encodeFloat(t, float64(specials[rng.IntN(len(specials))]))
		default:
			column[i] = encodeFloat(t, math.Copysign(math.Exp(rng.NormFloat64()/2), rng.NormFloat64()))
		}
	}
	return column
}

// A problem is a set of sources, by source and by element.
type problem struct {
	t       elem.Type
	op      elem.Op
	srcs    [][]byte
	columns [][]uint64
}

func newProblem(rng *rand.Rand, t elem.Type, op elem.Op, count, n int) problem {
	p := problem{t: t, op: op, srcs: buffers(count, n*t.Size())}
	const distinct = 211 // a prime, so that repeats line up with no block
	for i := range min(n, distinct) {
		p.columns = append(p.columns, randomColumn(rng, t, op, count))
		for s, src := range p.srcs {
			setBits(t, src, i, p.columns[i][s])
		}
	}
	for _, src := range p.srcs {
		repeatStart(src, len(p.columns)*t.Size())
	}
	return p
}

func repeatStart(b []byte, period int) {
	for at := period; at < len(b); at += period {
		copy(b[at:], b[:period])
	}
}

func buffers(count, size int) [][]byte {
	bufs := make([][]byte, count)
	for i := range bufs {
		bufs[i] = elem.Alloc(size)
	}
	return bufs
}

// want returns the model's result for the first count sources.
func (p problem) want(count int) []byte {
	want := elem.Alloc(len(p.srcs[0]))
	for i, column := range p.columns {
		setBits(p.t, want, i, modelReduce(p.t, p.op, column[:count]))
	}
	repeatStart(want, len(p.columns)*p.t.Size())
	return want
}

// shifted returns guarded copies of the sources.
func (p problem) shifted(t *testing.T, rng *rand.Rand) [][]byte {
	bufs := make([][]byte, len(p.srcs))
	for i, src := range p.srcs {
		bufs[i] = guardedBytes(t, src, 32+rng.IntN(8)*p.t.Size(), 32, 0xa5)
	}
	return bufs
}

// check fails unless got is want in [lo,hi) and old elsewhere.
func (p problem) check(t *testing.T, what string, got, want, old []byte, lo, hi int) {
	t.Helper()
	from, to := lo*p.t.Size(), hi*p.t.Size()
	if !bytes.Equal(got[:from], old[:from]) || !bytes.Equal(got[to:], old[to:]) {
		t.Fatalf("%s of %d %v by %v wrote outside [%d,%d)", what, len(p.srcs), p.t, p.op, lo, hi)
	}
	const stretch = 16
	for start := lo; start < hi; start += stretch {
		end := min(start+stretch, hi)
		if bytes.Equal(got[start*p.t.Size():end*p.t.Size()], want[start*p.t.Size():end*p.t.Size()]) {
			continue
		}
		for i := start; i < end; i++ {
			g, w := bitsAt(p.t, got, i), bitsAt(p.t, want, i)
			if g != w && !(p.t.IsFloat() && math.IsNaN(decodeFloat(p.t, g)) && math.IsNaN(decodeFloat(p.t, w))) {
				t.Fatalf("%s of %d %v by %v in [%d,%d): element %d is %#x, want %#x", what, len(p.srcs), p.t, p.op, lo, hi, i, g, w)
			}
		}
	}
}

func eachReduction(f func(elem.Type, elem.Op)) {
	for t := elem.Bool; t <= elem.Float64; t++ {
		for op := elem.Sum; op <= elem.BitXor; op++ {
			if op.Check(t) == nil {
				f(t, op)
			}
		}
	}
}

// checkReduce reduces [lo,hi) to other buffers and then in place, with each variant.
func (p problem) checkReduce(t *testing.T, rng *rand.Rand, all []*variant, want []byte, lo, hi int) {
	t.Helper()
	defer func(best *variant) { active = best }(active)
	for _, active = range all {
		srcs := p.shifted(t, rng)
		dsts := problem{t: p.t, srcs: p.srcs[:min(len(srcs), 1+rng.IntN(3))]}.shifted(t, rng)
		Reduce(p.t, p.op, dsts, srcs, lo, hi)
		for i, dst := range dsts {
			p.check(t, active.name+" Reduce", dst, want, p.srcs[i], lo, hi)
		}
		if !slices.EqualFunc(srcs, p.srcs, bytes.Equal) {
			t.Fatalf("%s Reduce of %v by %v changed a source", active.name, p.t, p.op)
		}
		Reduce(p.t, p.op, srcs, srcs, lo, hi)
		p.check(t, active.name+" Reduce in place", srcs[0], want, p.srcs[0], lo, hi)
		for i, src := range srcs {
			p.check(t, active.name+" Reduce in place", src, srcs[0], p.srcs[i], lo, hi)
		}
	}
}

func TestReduceMatchesModelForEachCount(t *testing.T) {
	rng, all := newRand(), variants()
	eachReduction(func(typ elem.Type, op elem.Op) {
		n := 128/typ.Size() + 32/typ.Size() + 23
		for count := 1; count <= 17; count += testenv.Size(1, 4) {
			p := newProblem(rng, typ, op, count, n)
			p.checkReduce(t, rng, all, p.want(count), rng.IntN(3), n-rng.IntN(3))
		}
	})
}

func TestReduceMatchesModelForEachLength(t *testing.T) {
	rng, all := newRand(), variants()
	eachReduction(func(typ elem.Type, op elem.Op) {
		for _, count := range []int{3, 9} {
			p := newProblem(rng, typ, op, count, 70)
			want := p.want(count)
			for _, n := range []int{0, 1, 2, 7, 8, 16, 31, 32, 33, 64} {
				p.checkReduce(t, rng, all, want, 3, 3+n)
			}
		}
	})
}

func TestReduceLargeCountsAndLengths(t *testing.T) {
	rng, all := newRand(), variants()
	for _, c := range []struct {
		t        elem.Type
		op       elem.Op
		count, n int
	}{
		{elem.Float32, elem.Sum, 2, 70001},
		{elem.Float32, elem.Mean, 8, 9001},
		{elem.Float32, elem.Sum, 23, 3001},
		{elem.Float32, elem.Mean, 1025, 41},
		{elem.Float64, elem.Sum, 127, 601},
		{elem.Float64, elem.Prod, 64, 301},
		{elem.Float64, elem.Sum, 5000, 3},
		{elem.Float16, elem.Mean, 63, 1301},
		{elem.BFloat16, elem.Sum, 5, 20001},
		{elem.BFloat16, elem.Sum, 1023, 5},
		{elem.Int8, elem.Max, 33, 5001},
		{elem.Bool, elem.All, 100, 2501},
	} {
		p := newProblem(rng, c.t, c.op, c.count, c.n)
		p.checkReduce(t, rng, all, p.want(c.count), 1, c.n)
	}
}

func TestScanMatchesModel(t *testing.T) {
	rng, all := newRand(), variants()
	defer func(best *variant) { active = best }(active)
	check := func(typ elem.Type, op elem.Op, count, n int) {
		p := newProblem(rng, typ, op, count+1, n)
		wants := make([][]byte, count)
		for i := range wants {
			wants[i] = p.want(i + 1)
		}
		for _, active = range all {
			apart, inPlace, exclusive := p.shifted(t, rng), p.shifted(t, rng), p.shifted(t, rng)
			Scan(typ, op, apart[:count], p.srcs[:count], 1, n)
			Scan(typ, op, inPlace[:count], inPlace[:count], 1, n)
			Scan(typ, op, exclusive[1:], exclusive[:count], 1, n)
			for i, want := range wants {
				what := fmt.Sprintf("%s prefix %d", active.name, i)
				p.check(t, what, apart[i], want, p.srcs[i], 1, n)
				p.check(t, what+" in place", inPlace[i], want, p.srcs[i], 1, n)
				p.check(t, what+" one place on", exclusive[i+1], want, p.srcs[i+1], 1, n)
			}
		}
	}
	eachReduction(func(typ elem.Type, op elem.Op) { check(typ, op, 7, 42) })
	for count := 1; count <= 17; count++ {
		check(elem.Float32, elem.Mean, count, 12)
	}
	check(elem.Float64, elem.Sum, 130, 3)
	check(elem.Float32, elem.Sum, 16, 2001)
	check(elem.Float16, elem.Mean, 7, 2001)
}

func TestDivideIsMeansLastStep(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		for _, typ := range []elem.Type{elem.Float32, elem.Float64} {
			for _, n := range lengths {
				p := newProblem(rng, typ, elem.Mean, 7, n)
				sum := p.shifted(t, rng)[:1]
				Reduce(typ, elem.Sum, sum, p.srcs, 0, n)
				Divide(typ, sum[0], 7)
				p.check(t, "Divide", sum[0], p.want(7), p.srcs[0], 0, n)
			}
		}
	})
}

func TestHalvesAccumulateInFloat32(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		const tiny = 1.0 / 2048
		for want, values := range map[float64][]float64{
			60000:      {60000, 60000, -60000},
			1.00390625: {1, tiny, tiny, tiny, tiny, tiny, tiny, tiny},
		} {
			bufs := buffers(len(values), 2)
			for i, v := range values {
				setBits(elem.Float16, bufs[i], 0, encodeFloat(elem.Float16, v))
			}
			Reduce(elem.Float16, elem.Sum, bufs[:1], bufs, 0, 1)
			if got := decodeFloat(elem.Float16, bitsAt(elem.Float16, bufs[0], 0)); got != want {
				t.Errorf("the sum of %v is %v, want %v", values, got, want)
			}
		}
	})
}

func TestReduceAndScanAllocateNothing(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		for _, typ := range []elem.Type{elem.Float32, elem.BFloat16, elem.Int64} {
			for _, c := range []struct{ count, n int }{{2, 2}, {8, 1000}, {9, 2}, {9, 1000}, {2000, 2}} {
				bufs := buffers(c.count, c.n*typ.Size())
				if allocs := testing.AllocsPerRun(1, func() {
					Reduce(typ, elem.Sum, [][]byte{bufs[0]}, bufs, 0, c.n)
					Reduce(typ, elem.Max, bufs, [][]byte{bufs[0], bufs[1]}, 0, c.n)
					Scan(typ, elem.Sum, bufs, bufs, 0, c.n)
				}); allocs != 0 {
					t.Errorf("%d sources of %d %v: %v allocations", c.count, c.n, typ, allocs)
				}
			}
		}
	})
}
