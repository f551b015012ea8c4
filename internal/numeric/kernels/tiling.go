package kernels

import (
	"sync"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A product is summed in one of two orders, which Multiply picks by B's layout and by k.
//
//   - In chains: each stretch of k is one run of multiply-adds, with C's columns in the
//     lanes. Tiles do that for many rows (gemm_tiles.go) and sweeps for few (gemm_sweeps.go).
//     Small matrices go straight to a tile's kernel (gemm_batch.go).
//   - In dots: k itself is in the lanes, which are added up at the end (gemm_dots.go).
//     That reads a matrix which is stored along k as it lies.

const (
	tileRows = 6
	// fewVectors is the width of a sweep, and the columns that a dot kernel takes at once.
	fewVectors = 4
	// leastDot is the k from which adding up the lanes costs less than turning B around.
	leastDot = 128
)

// A tile is the argument of a micro-kernel. Its strides are in bytes.
type tile struct {
	a, b, c       *byte
	lda, ldb, ldc int
	k, cols       int
	accumulate    bool // add to C, where the default is to overwrite it
	resume        bool // a sweep's chains go on from C
	once          bool // B is fetched past the outer caches
	panelStep     int
	mask          *byte // a window into laneMasks
	// What to prefetch: an address, or for a sweep the distance from what it reads.
	ahead     uintptr
	aheadStep int // for each vector along k, in a dot kernel
}

// products is a variant's micro-kernels, for sums in float32 and in float64.
type products struct{ single, double *tiling }

func (p *products) of(sums elem.Type) *tiling {
	switch sums {
	case elem.Float32:
		return p.single
	case elem.Float64:
		return p.double
	}
	panic("kernels: a product cannot be summed in " + sums.String())
}

// A tiling is the micro-kernels of one instruction set that sum in one type. To all of
// them A and C are row-major and of that type. gemm_twins.go says what each computes.
type tiling struct {
	sums      elem.Type
	lanes     int // in a vector
	cols      int // in a whole tile, and so in a panel
	stripRows int

	// strip stores stripRows rows of B as columns of C. The rows are multiples of 16 bytes.
	strip   func(*tile)
	whole   func(*tile)             // needs a packed panel
	edges   [tileRows][]func(*tile) // by rows and by vectors across, each less one
	readers readers
}

type readers [elem.Float64 + 1]*reader

// A reader is the kernels that take a B of one type.
type reader struct {
	// pack widens k rows of B into whole panels of C, panelStep apart.
	pack func(*tile)
	// By rows, less one. A sweep's cols is a multiple of fewVectors vectors. A dot
	// kernel's is a multiple of fewVectors, and its k is at least a vector.
	sweeps, dots []func(*tile)
}

// laneMasks is a widest vector of zeros, one of ones, and one more of zeros.
var laneMasks = func() (m [3 * widestVector]byte) {
	for i := range widestVector {
		m[widestVector+i] = 0xff
	}
	return m
}()

const widestVector = 64

// A workspace is large, so Go aligns it to a page.
type workspace struct {
	block [512 << 10]byte // of B, or the sums of a sweep
	band  [208 << 10]byte // of A
	strip [16 << 10]byte  // widened, and still to be turned around
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// A multiplier is one call of Multiply.
type multiplier struct {
	*tiling
	borrowed *workspace
	once     bool // as in a tile
}

func (w *multiplier) space() *workspace {
	if w.borrowed == nil {
		w.borrowed = workspaces.Get().(*workspace)
	}
	return w.borrowed
}

func (w *multiplier) release() {
	if w.borrowed != nil {
		workspaces.Put(unescaped(w.borrowed))
	}
}

func (w *multiplier) multiply(c, a, b *matrix, dots, accumulate bool) {
	if c.cols == 1 && c.rows > 1 && c.rowStep == c.size && (a.rowMajor() || !dots) {
		// A column would leave most of a kernel idle. Both orders treat A and B alike.
		c, a, b = c.transposed(), b.transposed(), a.transposed()
	}
	if dots {
		w.byDots(c, a, b, accumulate)
		return
	}
	swept := 0
	if b.rowMajor() && c.rows <= mostSwept {
		swept = c.cols &^ (fewVectors*w.lanes - 1)
	}
	if swept == 0 {
		w.byTiles(c, a, b, accumulate)
		return
	}
	w.bySweeps(c.part(0, 0, c.rows, swept), a, b, accumulate)
	if rest := c.cols - swept; rest > 0 {
		w.byTiles(c.part(0, swept, c.rows, rest), a, b.part(0, swept, b.rows, rest), accumulate)
	}
}

// evenShare cuts n into the fewest parts of at most limit, and returns the size
// that makes them nearly equal. That size and limit are multiples of unit, a power of two.
func evenShare(n, limit, unit int) int {
	if n > limit {
		parts := (n + limit - 1) / limit
		n = (n + parts - 1) / parts
	}
	return (n + unit - 1) &^ (unit - 1)
}
