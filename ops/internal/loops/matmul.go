package loops

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Product says how MatMul reads its operands, and when it gives up.
type Product struct {
	TransposeA, TransposeB bool
	Context                context.Context
}

// block is one multiply: C (m by n) = op(A) (m by k) times op(B) (k by n), with
// the rows of each matrix as stored lda, ldb and ldc elements apart.
type block struct {
	transA, transB bool
	m, n, k        int
	lda, ldb, ldc  int
}

// The multiply-adds between two looks at the context: some tens of
// milliseconds at each multiplier's speed.
const (
	float32Work = 1 << 30
	float64Work = 1 << 27
	integerWork = 1 << 24
)

var multipliers = [...]func(p Product, out, a, b Array) error{
	elem.Int8: matMulIntegers[int8], elem.Int16: matMulIntegers[int16], elem.Int32: matMulIntegers[int32], elem.Int64: matMulIntegers[int64],
	elem.Uint8: matMulIntegers[uint8], elem.Uint16: matMulIntegers[uint16], elem.Uint32: matMulIntegers[uint32], elem.Uint64: matMulIntegers[uint64],
	elem.Float32: func(p Product, out, a, b Array) error { return matMul(p, out, a, b, float32Work, multiply32) },
	elem.Float64: func(p Product, out, a, b Array) error { return matMul(p, out, a, b, float64Work, multiply64) },
}

// MatMul multiplies the matrices in the last two axes, and broadcasts the rest.
func MatMul(p Product, out, a, b Array) error {
	if len(a.Data) == 0 || len(b.Data) == 0 {
		clear(out.Data)
		return nil
	}
	z, x, y := standIn(out), widen(a), widen(b)
	defer x.release()
	defer y.release()
	defer z.finish(out)
	return multipliers[z.Type](p, z.Array, x.Array, y.Array)
}

func matMulIntegers[T integer](p Product, out, a, b Array) error {
	return matMul(p, out, a, b, integerWork, multiplyPlainly[T])
}

func matMul[T number](p Product, out, a, b Array, work int, multiply func(g block, c, a, b []T)) error {
	batch, m, n := splitMatrix(out.Shape)
	batchA, rowsA, lda := splitMatrix(a.Shape)
	batchB, rowsB, ldb := splitMatrix(b.Shape)
	g := block{transA: p.TransposeA, transB: p.TransposeB, k: rowsA * lda / m, lda: lda, ldb: ldb, ldc: n}
	rowStep, _ := steps(g.transA, lda)
	_, columnStep := steps(g.transB, ldb)
	tileRows, tileColumns := tile(m, n, max(1, work/g.k))

	var w walk
	w.push(0, offsets{-1}) // a row that merges with nothing, so that each step is one matrix
	w.broadcast(batch, batchA, batchB)
	done := 0
	for c := values[T](out); len(c) > 0; c = c[m*n:] {
		x, y := values[T](a)[w.at[0]*rowsA*lda:], values[T](b)[w.at[1]*rowsB*ldb:]
		for i := 0; i < m; i += tileRows {
			for j := 0; j < n; j += tileColumns {
				if done >= work/2 {
					if err := errs.FromContext(p.Context); err != nil {
						return err
					}
					done = 0
				}
				g.m, g.n = min(tileRows, m-i), min(tileColumns, n-j)
				multiply(g, c[i*n+j:], x[i*rowStep:], y[j*columnStep:])
				done += g.m * g.n * g.k
			}
		}
		w.next()
	}
	return nil
}

func splitMatrix(shape []int) (batch []int, rows, columns int) {
	last := len(shape) - 1
	return shape[:last-1], shape[last-1], shape[last]
}

// steps returns how far apart the rows and the columns of op(X) are.
func steps(transposed bool, ld int) (row, column int) {
	if transposed {
		return 1, ld
	}
	return ld, 1
}

// tile halves the longer side of an m by n result until it has at most size
// elements. Square tiles reread their operands least.
func tile(m, n, size int) (rows, columns int) {
	for m*n > size {
		if m > n {
			m = (m + 1) / 2
		} else {
			n = (n + 1) / 2
		}
	}
	return m, n
}

func multiply32(g block, c, a, b []float32) {
	kernels.Sgemm(g.transA, g.transB, g.m, g.n, g.k, a, g.lda, b, g.ldb, c, g.ldc)
}

func multiply64(g block, c, a, b []float64) {
	// Gonum skips the zeros of A, which would hide a NaN or an infinity in B.
	rows, columns := g.k, g.n
	if g.transB {
		rows, columns = columns, rows
	}
	for row := range rows {
		if firstNonFinite(b[row*g.ldb:][:columns]) >= 0 {
			multiplyPlainly(g, c, a, b)
			return
		}
	}
	gonum.Implementation{}.Dgemm(blasTranspose(g.transA), blasTranspose(g.transB), g.m, g.n, g.k, 1, a, g.lda, b, g.ldb, 0, c, g.ldc)
}

func blasTranspose(transposed bool) blas.Transpose {
	if transposed {
		return blas.Trans
	}
	return blas.NoTrans
}

func multiplyPlainly[T number](g block, c, a, b []T) {
	rowA, columnA := steps(g.transA, g.lda)
	rowB, columnB := steps(g.transB, g.ldb)
	for i := range g.m {
		dst := c[i*g.ldc:][:g.n]
		clear(dst)
		for l := range g.k {
			scale, row := a[i*rowA+l*columnA], strided[T]{b[l*rowB:], columnB}
			for j := range dst {
				dst[j] += scale * row.at(j)
			}
		}
	}
}
