package kernels

import "github.com/troupe-engine/troupe/internal/numeric/elem"

const (
	// dotBytes is the stretch of a row of A that is summed at once. A tile's rows fit in L1.
	dotBytes = 4 << 10
	// chunkBytes is how far ahead B is fetched for few rows.
	chunkBytes = 32 << 10
)

// byDots multiplies a by a b that is stored along k, and reads b as it lies.
func (w *multiplier) byDots(c, a, b *matrix, accumulate bool) {
	k := a.cols
	if a.rowMajor() && a.rows*(k*c.size+128) <= len(workspace{}.band) {
		whole := w.band(a) // or else it would be readied again for each chunk of b
		a = &whole
	}
	depth := evenShare(k, dotBytes/c.size, 16)
	// Few rows wait for memory. They take a small chunk of columns, and meanwhile fetch
	// the next in the order of its addresses. Many rows keep a block of b in L2.
	few := c.rows <= bandRows && w.ready(a)
	width := w.blockBytes() / (depth * b.size)
	if few {
		width = max(chunkBytes/(k*b.size), fewVectors)
	}
	width = evenShare(c.cols, width&^(fewVectors-1), fewVectors)
	args := unescaped(&tile{ldb: b.colStep, ldc: c.rowStep, once: few && w.once})
	kernels := w.readers[b.typ].dots
	if few {
		args.aheadStep = fewVectors * w.lanes * b.size / ((c.rows-1)/len(kernels) + 1)
	}
	for j := 0; j < c.cols; j += width {
		cols := min(width, c.cols-j)
		if args.ahead = addressOf(b.at(0, j)); few {
			args.ahead += uintptr(max(cols, chunkBytes/b.colStep) * b.colStep)
		}
		for p := 0; p < k; p += args.k {
			if args.k = depth; k-p < depth+w.lanes {
				args.k = k - p // a kernel needs a whole vector
			}
			args.accumulate = accumulate || p > 0
			args.mask = &laneMasks[widestVector-(w.lanes-args.k&(w.lanes-1))*c.size]
			height := w.bandHeight(a)
			for i := 0; i < c.rows; i += height {
				band := w.band(a.part(i, p, min(height, c.rows-i), args.k))
				w.dotBlock(c.part(i, j, band.rows, cols), &band, b.part(p, j, args.k, cols), kernels, args)
			}
		}
	}
}

// dotBlock fills in the rest of args.
func (t *tiling) dotBlock(c, a, b *matrix, kernels []func(*tile), args *tile) {
	whole := c.cols &^ (fewVectors - 1)
	height := evenShare(c.rows, len(kernels), 1)
	args.lda, args.b, args.cols = a.rowStep, &b.data[0], whole
	for i := 0; i < c.rows; i += height {
		rows := min(height, c.rows-i)
		if args.a, args.c = a.at(i, 0), c.at(i, 0); whole > 0 {
			kernels[rows-1](args)
			args.ahead += uintptr(args.aheadStep * whole / fewVectors * (args.k / t.lanes))
		}
		for j := whole; j < c.cols; j++ {
			dotColumn(c.part(i, j, rows, 1), b.at(0, j), kernels[rows-1], *args)
		}
		preemptionPoint()
	}
}

// dotColumn gives the kernel one column of B for all of its four.
func dotColumn(c *matrix, b *byte, kernel func(*tile), args tile) {
	var room [tileRows * fewVectors]float64
	wide := matrix{data: elem.Bytes(unescaped(&room)[:]), rowStep: fewVectors * c.size}
	for i := 0; i < c.rows && args.accumulate; i++ {
		copy(wide.data[i*wide.rowStep:], c.data[i*c.rowStep:][:c.size])
	}
	args.b, args.ldb, args.c, args.ldc, args.cols, args.aheadStep = b, 0, &wide.data[0], wide.rowStep, fewVectors, 0
	kernel(unescaped(&args))
	for i := range c.rows {
		copy(c.data[i*c.rowStep:][:c.size], wide.data[i*wide.rowStep:])
	}
}
