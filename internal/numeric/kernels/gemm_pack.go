package kernels

import "github.com/troupe-engine/troupe/internal/numeric/elem"

// This file brings a block of an operand into the form that the micro-kernels take.

// bandRows is how many rows of A are readied at once: a whole number of tiles and of cache lines.
const bandRows = 48

// ready reports whether the micro-kernels can take a as it is.
func (w *multiplier) ready(a *matrix) bool { return a.typ == w.sums && a.rowMajor() }

// band returns a itself if it is ready, and otherwise a copy that lasts until the next.
func (w *multiplier) band(a *matrix) matrix {
	if w.ready(a) {
		return *a
	}
	size := w.sums.Size()
	band := matrix{w.space().band[:], w.sums, size, a.rows, a.cols, a.cols * size, size}
	if band.rowStep >= 512 {
		band.rowStep = (band.rowStep+63)&^63 | 64 // an odd number of lines spreads the rows over the cache's sets
	}
	w.place(&band, a)
	return band
}

// place copies src into dst, which is row-major and of the type of the sums.
func (w *multiplier) place(dst, src *matrix) {
	if src.rowMajor() {
		w.widen(dst, src)
		return
	}
	stored := src.transposed()
	if src.typ == w.sums {
		w.transpose(dst, stored)
		return
	}
	space, length := w.space().strip[:], stored.cols*dst.size
	step := len(space) / length &^ (w.stripRows - 1)
	for i := 0; i < stored.rows; i += step {
		wide := matrix{space, w.sums, dst.size, min(step, stored.rows-i), stored.cols, length, dst.size}
		w.widen(&wide, stored.part(i, 0, wide.rows, wide.cols))
		w.transpose(dst.part(0, i, wide.cols, wide.rows), &wide)
	}
}

// widen copies src to dst, both row-major.
func (w *multiplier) widen(dst, src *matrix) {
	rows, cols := src.rows, src.cols
	if src.rowStep == cols*src.size && dst.rowStep == cols*dst.size {
		rows, cols = 1, rows*cols
	}
	whole := cols &^ (w.cols - 1)
	if whole > 0 {
		w.pack(dst.data, dst.rowStep, w.cols*dst.size, src, rows, whole)
	}
	for i := 0; i < rows && whole < cols; i++ {
		from := src.data[i*src.rowStep:][whole*src.size : cols*src.size]
		widenRow(w.sums, dst.data[i*dst.rowStep:][whole*dst.size:cols*dst.size], src.typ, from)
	}
}

// pack widens the first rows and cols of src, as whole panels.
func (w *multiplier) pack(dst []byte, rowStep, panelStep int, src *matrix, rows, cols int) {
	_ = dst[(rows-1)*rowStep+(cols/w.cols-1)*panelStep+w.cols*w.sums.Size()-1]
	w.readers[src.typ].pack(unescaped(&tile{b: &src.data[0], ldb: src.rowStep, c: &dst[0], ldc: rowStep, panelStep: panelStep, k: rows, cols: cols}))
}

func widenRow(to elem.Type, dst []byte, from elem.Type, src []byte) {
	switch {
	case from == to:
		copy(dst, src)
	case from != elem.Int8:
		Widen(from, elem.Slice[float32](dst), elem.Slice[uint16](src))
	case to == elem.Float32:
		widenInt8(elem.Slice[float32](dst), src)
	default:
		widenInt8(elem.Slice[float64](dst), src)
	}
}

func widenInt8[T float32 | float64](dst []T, src []byte) {
	for i, v := range src {
		dst[i] = T(int8(v))
	}
}

// transpose stores the columns of src as the rows of dst, both row-major.
func (w *multiplier) transpose(dst, src *matrix) {
	_ = dst.data[(src.cols-1)*dst.rowStep+src.rows*src.size-1]
	args := unescaped(&tile{b: &src.data[0], ldb: src.rowStep, c: &dst.data[0], ldc: dst.rowStep, cols: src.cols})
	unit := 16 / src.size
	if src.rows < w.stripRows || src.cols < unit {
		if src.size == 4 {
			transposeTileGo[float32](args, src.rows)
		} else {
			transposeTileGo[float64](args, src.rows)
		}
		return
	}
	// A ragged end is covered by a last strip or unit that overlaps the one before.
	for i := 0; i < src.rows; i += w.stripRows {
		row := min(i, src.rows-w.stripRows)
		args.b, args.c, args.cols = src.at(row, 0), dst.at(0, row), src.cols&^(unit-1)
		w.strip(args)
		if j := src.cols - unit; args.cols < src.cols {
			args.b, args.c, args.cols = src.at(row, j), dst.at(j, row), unit
			w.strip(args)
		}
	}
}
