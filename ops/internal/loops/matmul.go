package loops

import (
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Product says how MatMul reads its operands, who may help, and when it gives up.
type Product struct {
	TransposeA, TransposeB bool
	Scales                 Array // if it has data, a factor for each column of the result
	Context                context.Context
	Cores                  *cores.Pool
}

// Work is counted in multiply-adds of float32, of which a core does some 2^25 in a millisecond.
const (
	// mostWork bounds a piece, and so the time between two looks at the context.
	mostWork = 1 << 28
	// leastShared is the least work that pays for a helper.
	leastShared = 1 << 21
	// evenWork is the size up to which pieces are not cut again just so that the cores end together.
	evenWork = 1 << 25
	// mostRounded bounds the elements of a piece whose sums are rounded to 16 bits.
	mostRounded = 1 << 18
)

// MatMul multiplies the matrices in the last two axes. The other axes of all three arrays
// broadcast together, and the products are added up along those that out lacks.
//
// Floats may be of mixed types, as [kernels.Product] allows. No operand is copied whole.
func MatMul(p Product, out, a, b Array) error {
	if len(out.Data) == 0 || len(a.Data) == 0 || len(b.Data) == 0 {
		clear(out.Data)
		return nil
	}
	plan := productPlan{Product: p}
	plan.arrange(out, a, b)
	work := plan.work(plan.first.M, plan.first.N) * float64(plan.kept.size())
	if work < leastShared && (!isHalf(out.Type) || out.Len() <= mostRounded) {
		return plan.multiply(0, plan.kept.size(), &plan.first, 0)
	}
	shared := plan // only this copy escapes
	return shared.split(plan.pieceWork(work, p.Cores.Spare()))
}

// work counts at least 8 rows and columns, since fewer take as long to come from memory.
func (p *productPlan) work(m, n int) float64 {
	const perMatrix = 2000
	work := (float64(max(m, 8))*float64(max(n, 8))*float64(p.first.K) + perMatrix) * float64(p.summed.size())
	switch t := p.first.C.Type; {
	case t == elem.Float64:
		return 2 * work
	case t.IsInteger():
		return 16 * work
	}
	return work
}

// pieceWork makes pieces as large as the idle cores allow, for each reads its operands
// afresh. Where a result is cut does not show in its bits.
func (p *productPlan) pieceWork(work float64, spare int) float64 {
	if spare == 0 {
		return mostWork
	}
	share := work / float64(spare+1)
	if p.first.Uncached && p.first.M == 1 && !p.TransposeB {
		return min(share, mostWork) // narrower columns would come more slowly from memory
	}
	return min(max(share/4, min(share, evenWork), leastShared/2), mostWork)
}

// split computes the result in pieces of about that much work.
func (p *productPlan) split(limit float64) error {
	whole, matrices := &p.first, p.kept.size()
	elements := whole.M * whole.N * matrices
	if isHalf(whole.C.Type) {
		elements = mostRounded
	}
	m, n := p.tile(limit, elements)
	across := (whole.N-1)/n + 1
	tiles, run := ((whole.M-1)/m+1)*across, 1
	if tiles == 1 {
		run = max(min(int(limit/p.work(m, n))+1, elements/(m*n)), 1)
	}
	return p.Cores.Split(matrices*tiles, run, func(lo, hi int) error {
		if err := errs.FromContext(p.Context); err != nil {
			return err
		}
		i, j := lo%tiles/across*m, lo%tiles%across*n
		part := whole.Part(i, j, min(m, whole.M-i), min(n, whole.N-j))
		return p.multiply(lo/tiles, hi-lo, &part, j)
	})
}

// tile halves a result until it is within both limits. Cutting the rows costs more, for
// then each piece packs the same part of B.
func (p *productPlan) tile(work float64, elements int) (m, n int) {
	const rowUnit, columnUnit = 6, 64 // what the kernels take at once
	half := func(length, unit int) int { return (length + 2*unit - 1) / (2 * unit) * unit }
	m, n = p.first.M, p.first.N
	for (p.work(m, n) > 1.25*work || m*n > elements) && (m > 2*rowUnit || n > columnUnit) {
		if n > columnUnit && (2*n > m || m <= 2*rowUnit) {
			n = half(n, columnUnit)
		} else {
			m = half(m, rowUnit)
		}
	}
	return m, n
}

// multiply computes the same part of count results, from the first on. The part starts at column.
func (p *productPlan) multiply(first, count int, part *kernels.Product, column int) error {
	for count > 0 {
		run := *part
		run.Count = min(count, p.kept.runFrom(first))
		p.kept.seek(&run, first)
		if err := p.multiplyRun(&run, column); err != nil {
			return err
		}
		first, count = first+run.Count, count-run.Count
	}
	return nil
}

// multiplyRun computes results that lie evenly spaced, as do their operands.
func (p *productPlan) multiplyRun(run *kernels.Product, column int) error {
	out := run.C
	if isHalf(out.Type) {
		sums, s := borrow[float32](run.Count * run.M * run.N)
		defer s.release()
		run.C = kernels.Matrix{Type: elem.Float32, Data: elem.Bytes(sums), Stride: run.N, Next: run.M * run.N}
	}
	for i := range p.summed.size() {
		term := *run
		if term.Accumulate = i > 0; term.Accumulate {
			if err := errs.FromContext(p.Context); err != nil {
				return err
			}
			p.summed.seek(&term, i)
		}
		if out.Type.IsFloat() {
			kernels.Multiply(&term)
		} else {
			multiplyIntegers(&term)
		}
	}
	switch {
	case isHalf(out.Type):
		roundSums(&out, run)
	case p.Scales.Data != nil && out.Type == elem.Float32:
		scaleColumns(run, values[float32](p.Scales)[column:])
	case p.Scales.Data != nil:
		scaleColumns(run, values[float64](p.Scales)[column:])
	}
	return nil
}

func roundSums(out *kernels.Matrix, run *kernels.Product) {
	dst, sums := elem.Slice[uint16](out.Data), elem.Slice[float32](run.C.Data)
	if out.Stride == run.N { // and the matrices of a run are whole
		kernels.Narrow(out.Type, dst, sums)
		return
	}
	for i := range run.M {
		kernels.Narrow(out.Type, dst[i*out.Stride:], sums[i*run.N:][:run.N])
	}
}

func scaleColumns[T float](run *kernels.Product, scales []T) {
	for i := range run.Count * run.M {
		row := elem.Slice[T](run.C.Data)[i*run.C.Stride:][:run.N]
		for j, scale := range scales[:len(row)] {
			row[j] *= scale
		}
	}
}

// multiplyIntegers needs only their size, since signed and unsigned ones wrap alike.
func multiplyIntegers(p *kernels.Product) {
	switch p.C.Type.Size() {
	case 1:
		multiplyWords[uint8](p)
	case 2:
		multiplyWords[uint16](p)
	case 4:
		multiplyWords[uint32](p)
	default:
		multiplyWords[uint64](p)
	}
}

func multiplyWords[T word](p *kernels.Product) {
	rowA, columnA := p.A.Steps()
	for at := range p.Count {
		c, a, b := elem.Slice[T](p.C.Data)[at*p.C.Next:], elem.Slice[T](p.A.Data)[at*p.A.Next:], elem.Slice[T](p.B.Data)[at*p.B.Next:]
		for i := range p.M {
			dst := c[i*p.C.Stride:][:p.N]
			if !p.Accumulate {
				clear(dst)
			}
			if p.B.Transposed {
				addDots(dst, a[i*rowA:], b, p.K, columnA, p.B.Stride)
			} else {
				addRows(dst, a[i*rowA:], b, p.K, columnA, p.B.Stride)
			}
		}
	}
}

// addRows adds to dst k rows of b, each times an element of a. Four at once spare most of the stores.
func addRows[T word](dst, a, b []T, k, step, stride int) {
	row := func(l int) []T { return b[l*stride:][:len(dst)] }
	l := 0
	for ; l+4 <= k; l += 4 {
		a0, a1, a2, a3 := a[l*step], a[(l+1)*step], a[(l+2)*step], a[(l+3)*step]
		b0, b1, b2, b3 := row(l), row(l+1), row(l+2), row(l+3)
		for j := range dst {
			dst[j] += a0*b0[j] + a1*b1[j] + a2*b2[j] + a3*b3[j]
		}
	}
	for ; l < k; l++ {
		scale := a[l*step]
		for j, v := range row(l) {
			dst[j] += scale * v
		}
	}
}

// addDots is addRows for a b that is stored along k. Four columns at once spare most of the loads of a.
func addDots[T word](dst, a, b []T, k, step, stride int) {
	column := func(j int) []T { return b[min(j, len(dst)-1)*stride:][:k] }
	for j := 0; j < len(dst); j += 4 {
		b0, b1, b2, b3 := column(j), column(j+1), column(j+2), column(j+3)
		var s0, s1, s2, s3 T
		for l := range b0 {
			v := a[l*step]
			s0, s1, s2, s3 = s0+v*b0[l], s1+v*b1[l], s2+v*b2[l], s3+v*b3[l]
		}
		sums := [...]T{s0, s1, s2, s3}
		for i, sum := range sums[:min(4, len(dst)-j)] {
			dst[j+i] += sum
		}
	}
}
