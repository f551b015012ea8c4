//go:build amd64 && !noasm

package kernels

import "sync"

const (
	tileRows = 6

	// maxDepth bounds the stretch of k that is summed in registers. It is the
	// same for every tiling, because it decides the rounding.
	maxDepth = 256

	// maxBlockSize bounds a tiling's blockSize.
	maxBlockSize = 128 << 10

	// bandRows is how many rows of a transposed A are turned around at once: a
	// whole number of tiles and of cache lines.
	bandRows = 48
	// bandStride keeps the rows of a band in different cache sets.
	bandStride = maxDepth + 16
)

// A tile is the argument of a micro-kernel, which multiplies some rows of A by
// some columns of B. All three matrices are row-major.
type tile struct {
	a, b, c       *float32
	lda, ldb, ldc int
	k, cols       int
	accumulate    bool     // add to C, where the default is to overwrite it
	ahead         *float32 // k elements to prefetch
}

// A tiling is a blocked matrix multiply for one instruction set. Only its fields
// are particular to that, so another architecture adds itself to the build tag.
//
// It packs a block of B that fits the L2 cache into panels as wide as a tile.
// Then tileRows rows of A stay in L1 while they meet each panel in turn. A needs
// no packing unless it is transposed, since its elements are loaded one by one.
type tiling struct {
	lanes     int // in a vector
	cols      int // in a whole tile
	blockSize int // elements in a packed block of B

	packPanels func(dst, src *float32, stride, rows, panels int)
	// transposeStrip stores 8 rows of src, each of 4*quads elements, as columns of dst.
	transposeStrip func(dst *float32, dstStride int, src *float32, srcStride, quads int)

	whole func(*tile)             // needs a packed panel
	edges [tileRows][]func(*tile) // by rows and by vectors across, each less one
}

// packing is the space for one multiply. It is large, so Go aligns it to a page.
type packing struct {
	block [maxBlockSize]float32
	band  [bandRows * bandStride]float32
}

var packings = sync.Pool{New: func() any { return new(packing) }}

// panels is a block of B as the micro-kernels see it.
type panels struct {
	data        []float32
	depth, cols int
	rowStep     int // within a panel
	panelStep   int
}

func (t *tiling) multiply(c, a, b matrix) {
	if c.cols == 1 && c.rowStep == 1 && c.rows > 1 {
		// A column would use one lane of each vector, and a row uses them all.
		c, a, b = matrix{c.data, 1, c.rows, c.rows, 1}, b.transposed(), a.transposed()
	}
	// Packing B pays only if enough rows of A will use it.
	packB := b.colStep != 1 || c.rows > 2*tileRows && c.cols >= t.cols
	var space *packing
	if packB || a.colStep != 1 {
		space = packings.Get().(*packing)
		defer packings.Put(space)
	}
	depth := evenShare(a.cols, maxDepth, 4)
	width := evenShare(c.cols, t.blockSize/depth&^(t.cols-1), t.cols)
	for j := 0; j < c.cols; j += width {
		cols := min(width, c.cols-j)
		for p := 0; p < a.cols; p += depth {
			part := b.part(p, j, min(depth, a.cols-p), cols)
			block := panels{part.data, part.rows, cols, part.rowStep, t.cols}
			if packB {
				block = t.pack(space.block[:], part)
			}
			left, product := a.part(0, p, c.rows, part.rows), c.part(0, j, c.rows, cols)
			if a.colStep == 1 {
				t.multiplyBlock(product, left, &block, p > 0)
				continue
			}
			for i := 0; i < c.rows; i += bandRows {
				band := matrix{space.band[:], min(bandRows, c.rows-i), left.cols, bandStride, 1}
				t.transpose(band.data, bandStride, left.part(i, 0, band.rows, band.cols).transposed())
				t.multiplyBlock(product.part(i, 0, band.rows, cols), band, &block, p > 0)
			}
		}
	}
}

// evenShare cuts n into the fewest parts of at most limit, and returns the size
// that makes them nearly equal. That size and limit are multiples of unit.
func evenShare(n, limit, unit int) int {
	if n > limit {
		parts := (n + limit - 1) / limit
		n = (n + parts - 1) / parts
	}
	return (n + unit - 1) &^ (unit - 1)
}

// pack copies b into space as panels.
func (t *tiling) pack(space []float32, b matrix) panels {
	block := panels{space, b.rows, b.cols, t.cols, b.rows * t.cols}
	if b.colStep != 1 {
		for j := 0; j < b.cols; j += t.cols {
			t.transpose(space[j*b.rows:], t.cols, b.part(0, j, b.rows, min(t.cols, b.cols-j)).transposed())
		}
		return block
	}
	whole := b.cols &^ (t.cols - 1)
	if whole > 0 {
		t.packPanels(&space[0], &b.data[0], b.rowStep, b.rows, whole/t.cols)
	}
	if whole < b.cols {
		for p := range b.rows {
			copy(space[whole*b.rows+p*t.cols:], b.data[p*b.rowStep:][whole:b.cols])
		}
	}
	return block
}

// multiplyBlock sets or adds to c the product of a, which is row-major, and b.
func (t *tiling) multiplyBlock(c, a matrix, b *panels, accumulate bool) {
	args := unescaped(&tile{lda: a.rowStep, ldb: b.rowStep, ldc: c.rowStep, k: b.depth, accumulate: accumulate})
	for i := 0; i < c.rows; i += tileRows {
		rows := min(tileRows, c.rows-i)
		args.a = &a.data[i*a.rowStep]
		for panel, j := 0, 0; j < b.cols; panel, j = panel+1, j+t.cols {
			args.b, args.c = &b.data[panel*b.panelStep], &c.data[i*c.rowStep+j]
			args.cols = min(t.cols, b.cols-j)
			if rows == tileRows && args.cols == t.cols && b.rowStep == t.cols {
				// Between them, the tiles of this strip fetch the rows of the next.
				args.ahead = &a.data[min(i+tileRows+min(panel, tileRows-1), c.rows-1)*a.rowStep]
				t.whole(args)
			} else {
				t.edges[rows-1][uint32(args.cols-1)/uint32(t.lanes)](args)
			}
		}
		preemptionPoint()
	}
}

// transpose stores the columns of src, which is row-major, as rows of dst.
func (t *tiling) transpose(dst []float32, stride int, src matrix) {
	const strip, quad = 8, 4
	_ = dst[(src.cols-1)*stride+src.rows-1]
	if src.rows < strip || src.cols < quad {
		for i := range src.rows {
			for j, v := range src.data[i*src.rowStep:][:src.cols] {
				dst[j*stride+i] = v
			}
		}
		return
	}
	// A ragged end is covered by a last strip or quad that overlaps the one before.
	for i := 0; i < src.rows; i += strip {
		row := min(i, src.rows-strip)
		from := src.data[row*src.rowStep:]
		t.transposeStrip(&dst[row], stride, &from[0], src.rowStep, src.cols/quad)
		if j := src.cols - quad; j%quad != 0 {
			t.transposeStrip(&dst[j*stride+row], stride, &from[j], src.rowStep, 1)
		}
	}
}

// part returns the rows x cols matrix whose first element is at row i, column j.
func (m matrix) part(i, j, rows, cols int) matrix {
	return matrix{m.data[i*m.rowStep+j*m.colStep:], rows, cols, m.rowStep, m.colStep}
}

func (m matrix) transposed() matrix { return matrix{m.data, m.cols, m.rows, m.colStep, m.rowStep} }
