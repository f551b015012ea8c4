package kernels

import "github.com/troupe-engine/troupe/internal/numeric/elem"

const (
	// mostSwept is the most rows for which packing B does not pay.
	mostSwept = 2 * tileRows
	// A B of more than cachedBytes may come from memory. Going down its columns would
	// defeat the prefetcher, so sweeps go along sweepDepth rows at a time.
	cachedBytes = 64 << 10
	// sweptBytes bounds the sums that are under way.
	sweptBytes = 64 << 10
)

const sweepDepth = 8

// Lines that are fetched once come quickest in the order of their addresses. So the widest vectors
// sweep only onceBytes at a time; narrower ones take more, to spread the cost of storing the sums.
const onceBytes, onceLead = 8 << 10, 16 << 10

// bySweeps multiplies few rows by as many columns of b as c has. It reads b once, as it lies.
func (w *multiplier) bySweeps(c, a, b *matrix, accumulate bool) {
	depth := chainDepth(a.cols)
	if b.rows*c.cols*b.size <= cachedBytes {
		for p := 0; p < a.cols; p += depth {
			band := w.band(a.part(0, p, a.rows, min(depth, a.cols-p)))
			w.sweep(c, &band, b.part(p, 0, band.cols, c.cols), unescaped(&tile{accumulate: accumulate || p > 0}))
		}
		return
	}
	unit := fewVectors * w.lanes
	width := evenShare(c.cols, sweptBytes/(c.rows*c.size)&^(unit-1), unit)
	for j := 0; j < c.cols; j += width {
		cols := min(width, c.cols-j)
		for p := 0; p < a.cols; p += depth {
			band := w.band(a.part(0, p, a.rows, min(depth, a.cols-p)))
			w.sweepChain(c.part(0, j, c.rows, cols), &band, b.part(p, j, band.cols, cols), accumulate || p > 0)
		}
	}
}

// sweepChain keeps the chains in memory from one sweep to the next.
func (w *multiplier) sweepChain(c, a, b *matrix, accumulate bool) {
	sums := &matrix{w.space().block[:], c.typ, c.size, c.rows, c.cols, c.cols*c.size + 64, c.size}
	if !accumulate {
		sums = c
	}
	depth, lead, once := sweepDepth, sweepDepth, w.once && c.rows == 1
	if rowBytes := b.cols * b.size; once {
		depth = min(max(onceBytes*widestVector/(w.lanes*c.size)/rowBytes, 1), sweepDepth)
		lead = max(depth, onceLead/rowBytes)
	}
	args := unescaped(&tile{ahead: uintptr(lead * b.rowStep), once: once})
	for p := 0; p < a.cols; p += depth {
		k := min(depth, a.cols-p)
		w.sweep(sums, a.part(0, p, a.rows, k), b.part(p, 0, k, b.cols), args)
		args.resume = true
	}
	if !accumulate {
		return
	}
	// Going on from c with 1 times the sums adds them to it.
	one := matrix{ones[c.typ], c.typ, c.size, 1, 1, c.size, c.size}
	for i := range c.rows {
		w.sweep(c.part(i, 0, 1, c.cols), &one, sums.part(i, 0, 1, c.cols), unescaped(&tile{resume: true}))
	}
}

var ones = [...][]byte{elem.Float32: elem.Bytes([]float32{1}), elem.Float64: elem.Bytes([]float64{1})}

// sweep fills in the rest of args.
func (t *tiling) sweep(c, a, b *matrix, args *tile) {
	kernels := t.readers[b.typ].sweeps
	args.b, args.lda, args.ldb, args.ldc, args.k, args.cols = &b.data[0], a.rowStep, b.rowStep, c.rowStep, a.cols, c.cols
	height := evenShare(c.rows, len(kernels), 1)
	for i := 0; i < c.rows; i += height {
		args.a, args.c = a.at(i, 0), c.at(i, 0)
		kernels[min(height, c.rows-i)-1](args)
	}
	preemptionPoint()
}
