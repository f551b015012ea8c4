package kernels

import (
	"slices"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// The twins of the micro-kernels. Their conversions forbid fused multiply-adds, so they
// give the same bits on every architecture.

const (
	twinCols  = 64
	twinStrip = 4
)

var productsGo = products{
	single: tilingGo[float32](elem.Float32, elem.BFloat16, elem.Float16, elem.Int8),
	double: tilingGo[float64](elem.Float64, elem.Int8),
}

func tilingGo[T float32 | float64](sums elem.Type, narrow ...elem.Type) *tiling {
	t := &tiling{sums: sums, lanes: widestVector / sums.Size(), stripRows: twinStrip}
	t.cols = fewVectors * t.lanes
	t.strip = func(args *tile) { transposeTileGo[T](args, twinStrip) }
	for _, b := range append(narrow, sums) {
		r := &reader{pack: twin[T]{sums, b, 0}.pack}
		for rows := 1; rows <= tileRows; rows++ {
			r.sweeps, r.dots = append(r.sweeps, twin[T]{sums, b, rows}.chains), append(r.dots, twin[T]{sums, b, rows}.dots)
		}
		t.readers[b] = r
	}
	for i, chains := range t.readers[sums].sweeps {
		t.edges[i], t.whole = slices.Repeat([]func(*tile){chains}, fewVectors), chains
	}
	return t
}

// A twin is the kernels that take so many rows of A, and a B of one type.
type twin[T float32 | float64] struct {
	sums, b elem.Type
	rows    int
}

// elementsAt views n elements that start so many bytes after p.
func elementsAt[T any](p *byte, offset, n int) []T {
	return unsafe.Slice((*T)(unsafe.Add(unsafe.Pointer(p), offset)), n)
}

// read returns part of a stored row of B, widened into room if need be.
func (w twin[T]) read(t *tile, row, from, n int, room []T) []T {
	size := w.b.Size()
	if w.b == w.sums {
		return elementsAt[T](t.b, row*t.ldb+from*size, n)
	}
	widenRow(w.sums, elem.Bytes(room[:n]), w.b, elementsAt[byte](t.b, row*t.ldb+from*size, n*size))
	return room[:n]
}

func (w twin[T]) c(t *tile, row int) []T { return elementsAt[T](t.c, row*t.ldc, t.cols) }

// chains is the twin of tiles and sweeps.
func (w twin[T]) chains(t *tile) {
	var room [twinCols]T
	for j := 0; j < t.cols; j += twinCols {
		var sums [tileRows][twinCols]T
		n := min(twinCols, t.cols-j)
		for i := 0; i < w.rows && t.resume; i++ {
			copy(sums[i][:n], w.c(t, i)[j:])
		}
		for p := range t.k {
			b := w.read(t, p, j, n, room[:])
			for i := range w.rows {
				addScaled(sums[i][:n], b, elementsAt[T](t.a, i*t.lda, t.k)[p])
			}
		}
		for i := range w.rows {
			if c := w.c(t, i)[j:][:n]; t.accumulate {
				addScaled(c, sums[i][:n], 1)
			} else {
				copy(c, sums[i][:n])
			}
		}
	}
}

func addScaled[T float32 | float64](sums, b []T, scale T) {
	for j, v := range b[:len(sums)] {
		sums[j] += T(scale * v)
	}
}

func (w twin[T]) dots(t *tile) {
	var room [4 * twinCols]T
	for j := range t.cols {
		var sums [tileRows][4]T
		for p := 0; p < t.k; p += len(room) {
			b := w.read(t, j, p, min(len(room), t.k-p), room[:])
			for i := range w.rows {
				addProducts(&sums[i], elementsAt[T](t.a, i*t.lda, t.k)[p:], b)
			}
		}
		for i, s := range sums[:w.rows] {
			total := s[0] + s[1] + (s[2] + s[3])
			if t.accumulate {
				total += w.c(t, i)[j]
			}
			w.c(t, i)[j] = total
		}
	}
}

// addProducts keeps four chains, which a processor can overlap.
func addProducts[T float32 | float64](sums *[4]T, a, b []T) {
	s0, s1, s2, s3 := sums[0], sums[1], sums[2], sums[3]
	for ; len(b) >= 4 && len(a) >= 4; a, b = a[4:], b[4:] {
		s0, s1, s2, s3 = s0+T(a[0]*b[0]), s1+T(a[1]*b[1]), s2+T(a[2]*b[2]), s3+T(a[3]*b[3])
	}
	for p, v := range b {
		s0 += T(a[p] * v)
	}
	*sums = [4]T{s0, s1, s2, s3}
}

func (w twin[T]) pack(t *tile) {
	var room [twinCols]T
	n := fewVectors * widestVector / w.sums.Size()
	for p := range t.k {
		for j := 0; j < t.cols; j += n {
			copy(elementsAt[T](t.c, p*t.ldc+j/n*t.panelStep, n), w.read(t, p, j, n, room[:]))
		}
	}
}

// transposeTileGo is the twin of a strip, for any number of rows.
func transposeTileGo[T float32 | float64](t *tile, rows int) {
	for i := range rows {
		for j, v := range elementsAt[T](t.b, i*t.ldb, t.cols) {
			elementsAt[T](t.c, j*t.ldc, rows)[i] = v
		}
	}
}
