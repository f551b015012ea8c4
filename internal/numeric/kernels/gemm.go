package kernels

import "github.com/troupe-engine/troupe/internal/numeric/elem"

//go:generate go -C ../../tools run ./gengemm ../numeric/kernels

// A Matrix is an operand of a [Product], stored row by row.
type Matrix struct {
	Type       elem.Type
	Data       []byte
	Stride     int  // elements from one stored row to the next
	Transposed bool // the operand is the transpose of what is stored
	Next       int  // elements from one matrix of a batch to the next
}

// Steps returns how many elements apart the operand's rows and columns are.
func (m *Matrix) Steps() (row, column int) {
	if m.Transposed {
		return 1, m.Stride
	}
	return m.Stride, 1
}

// A Product is Count times C (M by N) = A (M by K) times B (K by N).
//
// Sums are made in C's type, which is float32 or float64. A and B have that type or are
// int8, and for float32 they may be 16-bit floats. C is not transposed, and overlaps neither.
type Product struct {
	C, A, B        Matrix
	M, N, K, Count int
	Accumulate     bool // add to C, where the default is to overwrite it
	Uncached       bool // B is part of more than the caches keep
}

// Part returns the product that gives the m by n elements of each C from row i, column j on.
func (p *Product) Part(i, j, m, n int) Product {
	part := *p
	part.M, part.N = m, n
	part.C.skip(i, j)
	part.A.skip(i, 0)
	part.B.skip(0, j)
	return part
}

func (m *Matrix) skip(rows, cols int) {
	rowStep, colStep := m.Steps()
	m.Data = m.Data[(rows*rowStep+cols*colStep)*m.Type.Size():]
}

// Multiply computes p on the calling goroutine, in under a megabyte of pooled memory.
//
// The bits of an element depend on its row of A, its column of B, and whether B is stored
// along k. They do not depend on M or N, or on the types that the values are stored in. So a
// caller may cut C in any way, as long as the strides stay.
func Multiply(p *Product) {
	if p.M == 0 || p.N == 0 || p.Count == 0 {
		return
	}
	c := p.C.view(p.M, p.N, p.Count, raceWrite)
	if p.K == 0 {
		for i := 0; i < p.Count*p.M && !p.Accumulate; i++ {
			clear(c.data[i/p.M*p.C.Next*c.size+i%p.M*c.rowStep:][:p.N*c.size])
		}
		return
	}
	a, b := p.A.view(p.M, p.K, p.Count, raceRead), p.B.view(p.K, p.N, p.Count, raceRead)
	w := multiplier{tiling: active.products.of(c.typ), once: p.Uncached && active.fetchesOnce}
	if w.readers[a.typ] == nil || w.readers[b.typ] == nil {
		w.tiling = productsGo.of(c.typ)
	}
	dots := p.K >= leastDot && (p.B.Transposed || p.B.Stride == 1 && !p.A.Transposed)
	if !dots && w.isSmall(p) {
		w.byBatches(p, &c, &a, &b)
		w.release()
		return
	}
	for left := p.Count; ; {
		w.multiply(&c, &a, &b, dots, p.Accumulate)
		if left--; left == 0 {
			break
		}
		c.data, a.data, b.data = c.data[p.C.Next*c.size:], a.data[p.A.Next*a.size:], b.data[p.B.Next*b.size:]
	}
	w.release()
}

// A matrix is a view whose steps are in bytes. One of the two is an element's size.
type matrix struct {
	data             []byte
	typ              elem.Type
	size             int // of an element
	rows, cols       int
	rowStep, colStep int
}

// view checks that m holds count matrices of rows by cols, and reports their elements to
// the race detector through touch.
func (m *Matrix) view(rows, cols, count int, touch func([]byte)) matrix {
	size, lines, length := m.Type.Size(), rows, cols
	if m.Transposed {
		lines, length = cols, rows
	}
	room := len(m.Data)/size - length
	fits := func(n, step int) bool {
		ok := n == 1 || n > 1 && step >= 0 && room >= 0 && step <= room/(n-1)
		room -= (n - 1) * step
		return ok
	}
	if length < 1 || room < 0 || !fits(lines, m.Stride) || !fits(count, m.Next) {
		panic("kernels: a product's sizes and strides do not fit its slices")
	}
	for i := 0; raceEnabled && i < count*lines; i++ {
		touch(m.Data[(i/lines*m.Next+i%lines*m.Stride)*size:][:length*size])
	}
	rowStep, colStep := m.Steps()
	return matrix{borrow(m.Data, 0, len(m.Data)), m.Type, size, rows, cols, rowStep * size, colStep * size}
}

func (m *matrix) at(i, j int) *byte { return &m.data[i*m.rowStep+j*m.colStep] }

// part returns the rows by cols matrix whose first element is at row i, column j.
func (m *matrix) part(i, j, rows, cols int) *matrix {
	return &matrix{m.data[i*m.rowStep+j*m.colStep:], m.typ, m.size, rows, cols, m.rowStep, m.colStep}
}

func (m *matrix) transposed() *matrix {
	return &matrix{m.data, m.typ, m.size, m.cols, m.rows, m.colStep, m.rowStep}
}

func (m *matrix) rowMajor() bool { return m.colStep == m.size }
