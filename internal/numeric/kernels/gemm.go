package kernels

// A matrix is a view of float32 elements. One of its two steps is 1.
type matrix struct {
	data             []float32
	rows, cols       int
	rowStep, colStep int
}

// Sgemm sets C (m x n) = op(A) op(B) on the calling goroutine, where op(A) is
// m x k and op(B) is k x n. The matrices are row-major, with rows lda, ldb and
// ldc elements apart, and op transposes if asked. C is overwritten and must not
// overlap A or B. Any of m, n and k may be 0.
//
// Each element of C is summed in the order of k, so its bits depend only on its
// row of op(A) and its column of op(B): not on the shape, the transposes or how
// a caller splits C. The AVX2 and AVX-512 kernels give the same bits.
func Sgemm(transA, transB bool, m, n, k int, a []float32, lda int, b []float32, ldb int, c []float32, ldc int) {
	if m == 0 || n == 0 {
		return
	}
	product := view(c, m, n, ldc, false, raceWrite)
	if k == 0 {
		for i := range m {
			clear(product.data[i*ldc:][:n])
		}
		return
	}
	active.gemm(product, view(a, m, k, lda, transA, raceRead), view(b, k, n, ldb, transB, raceRead))
}

// view checks that data holds a rows x cols matrix, stored transposed or not,
// and reports its elements to the race detector through touch.
func view(data []float32, rows, cols, stride int, transposed bool, touch func([]float32)) matrix {
	m := matrix{rows: rows, cols: cols, rowStep: stride, colStep: 1}
	lines, length := rows, cols
	if transposed {
		m.rowStep, m.colStep = 1, stride
		lines, length = cols, rows
	}
	if lines < 1 || length < 1 || length > len(data) ||
		lines > 1 && (stride < length || lines-1 > (len(data)-length)/stride) {
		panic("kernels: Sgemm's sizes and strides do not fit its slices")
	}
	m.data = borrow(data, 0, (lines-1)*stride+length)
	if raceEnabled {
		for i := range lines {
			touch(m.data[i*stride:][:length])
		}
	}
	return m
}

// gemmGo is the twin of the packed kernels. Its conversions forbid fused
// multiply-adds, so it gives the same bits on every architecture.
func gemmGo(c, a, b matrix) {
	for i := range c.rows {
		row := c.data[i*c.rowStep:][:c.cols]
		left := a.data[i*a.rowStep:]
		if b.colStep == 1 {
			clear(row)
			for p := range a.cols {
				scale := left[p*a.colStep]
				for j, v := range b.data[p*b.rowStep:][:len(row)] {
					row[j] += float32(scale * v)
				}
			}
			continue
		}
		for j := range row {
			var sum float32
			for p, v := range b.data[j*b.colStep:][:a.cols] {
				sum += float32(left[p*a.colStep] * v)
			}
			row[j] = sum
		}
	}
}
