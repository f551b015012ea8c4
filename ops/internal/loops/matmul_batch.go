package loops

import (
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// leastUncached is the size of weights from which the next product would not find them in a cache.
const leastUncached = 12 << 20

// A productPlan is a product of arrays as a batch of products of matrices.
type productPlan struct {
	Product
	first        kernels.Product
	kept, summed batch // the leading axes that the result has, and those that it adds up
}

// A batch is some leading axes, innermost first.
type batch struct {
	rank int
	axes [dense.MaxRank - 2]batchAxis
}

// A batchAxis has the elements that one step along it moves in each array.
type batchAxis struct{ length, c, a, b int }

func (p *productPlan) arrange(out, a, b Array) {
	f := &p.first
	batchC, batchA, batchB := describe(&f.C, out, false), describe(&f.A, a, p.TransposeA), describe(&f.B, b, p.TransposeB)
	f.M, f.N = f.C.Next/f.C.Stride, f.C.Stride
	f.K, f.Uncached = f.A.Next/f.M, len(b.Data) >= leastUncached
	for back := 1; back <= max(len(batchC), len(batchA), len(batchB)); back++ {
		axis := batchAxis{length: 1}
		step := func(m *kernels.Matrix, shape []int) int {
			if back > len(shape) || shape[len(shape)-back] == 1 {
				return 0
			}
			axis.length = shape[len(shape)-back]
			m.Next *= axis.length
			return m.Next / axis.length
		}
		if axis.c, axis.a, axis.b = step(&f.C, batchC), step(&f.A, batchA), step(&f.B, batchB); axis.length > 1 {
			p.place(axis)
		}
	}
	inner := p.kept.axes[0]
	f.C.Next, f.A.Next, f.B.Next = inner.c, inner.a, inner.b
}

// describe sets m to the first matrix of x, and returns x's leading axes.
func describe(m *kernels.Matrix, x Array, transposed bool) (leading []int) {
	last := len(x.Shape) - 1
	m.Type, m.Data, m.Transposed = x.Type, x.Data, transposed
	m.Stride, m.Next = x.Shape[last], x.Shape[last-1]*x.Shape[last]
	return x.Shape[:last-1]
}

// place makes the matrices longer by an axis, if it goes on where they end.
func (p *productPlan) place(axis batchAxis) {
	switch f := &p.first; {
	case axis == batchAxis{axis.length, f.M * f.N, f.M * f.K, 0} && !p.TransposeA && p.kept.rank == 0:
		f.M *= axis.length
	case axis == batchAxis{axis.length, 0, f.M * f.K, f.K * f.N} && p.TransposeA && !p.TransposeB:
		f.K *= axis.length
	case axis.c == 0:
		p.summed.push(axis)
	default:
		p.kept.push(axis)
	}
}

// push adds an axis outside the others, or merges it with the last.
func (b *batch) push(axis batchAxis) {
	if b.rank > 0 {
		inner := &b.axes[b.rank-1]
		if n := inner.length; axis == (batchAxis{axis.length, inner.c * n, inner.a * n, inner.b * n}) {
			inner.length *= axis.length
			return
		}
	}
	b.axes[b.rank] = axis
	b.rank++
}

func (b *batch) size() int {
	n := 1
	for _, axis := range b.axes[:b.rank] {
		n *= axis.length
	}
	return n
}

// runFrom returns how many products, from that one on, are along the innermost axis.
func (b *batch) runFrom(index int) int {
	if b.rank == 0 {
		return 1
	}
	return b.axes[0].length - index%b.axes[0].length
}

// seek moves p from the first product of b to another.
func (b *batch) seek(p *kernels.Product, index int) {
	for _, axis := range b.axes[:b.rank] {
		steps := index % axis.length
		index /= axis.length
		p.C.Data = p.C.Data[steps*axis.c*p.C.Type.Size():]
		p.A.Data = p.A.Data[steps*axis.a*p.A.Type.Size():]
		p.B.Data = p.B.Data[steps*axis.b*p.B.Type.Size():]
	}
}
