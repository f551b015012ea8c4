package kernels

import "unsafe"

// chainDepth returns the stretch of k that is one chain. It is the same for every
// tiling and type, because it decides the rounding.
func chainDepth(k int) int { return evenShare(k, 256, 4) }

// panels is a block of B as tiles see it: columns in groups as wide as a tile.
type panels struct {
	data      []byte
	rowStep   int // within a panel
	panelStep int
}

// byTiles packs a block of B that fits the L2 cache into panels. Then tileRows rows of A
// stay in L1 while they meet each panel in turn. A's elements are loaded one by one, so it
// is read where it lies unless it is transposed or narrow.
func (w *multiplier) byTiles(c, a, b *matrix, accumulate bool) {
	// Packing B pays only if enough rows of A will use it.
	packB := !w.ready(b) || c.rows > mostSwept && c.cols >= w.cols
	depth, width := chainDepth(a.cols), c.cols
	if packB || c.cols > w.cols {
		width = evenShare(c.cols, w.blockBytes()/(depth*c.size)&^(w.cols-1), w.cols)
	}
	for j := 0; j < c.cols; j += width {
		cols := min(width, c.cols-j)
		for p := 0; p < a.cols; p += depth {
			part := b.part(p, j, min(depth, a.cols-p), cols)
			block := panels{part.data, part.rowStep, w.cols * c.size}
			if packB {
				block = w.packPanels(part)
			}
			height := w.bandHeight(a)
			for i := 0; i < c.rows; i += height {
				band := w.band(a.part(i, p, min(height, c.rows-i), part.rows))
				w.multiplyBlock(c.part(i, j, band.rows, cols), &band, &block, accumulate || p > 0)
			}
		}
	}
}

// blockBytes is how much of B is kept in L2. Processors with the widest vectors have more of it.
func (t *tiling) blockBytes() int {
	if t.lanes*t.sums.Size() == widestVector {
		return len(workspace{}.block)
	}
	return 192 << 10
}

func (w *multiplier) bandHeight(a *matrix) int {
	if w.ready(a) {
		return a.rows
	}
	return bandRows
}

func (w *multiplier) packPanels(b *matrix) panels {
	size := w.sums.Size()
	block := panels{w.space().block[:], w.cols * size, b.rows * w.cols * size}
	done := 0
	if b.rowMajor() {
		done = b.cols &^ (w.cols - 1)
	}
	if done > 0 {
		w.pack(block.data, block.rowStep, block.panelStep, b, b.rows, done)
	} else if b.cols < w.cols {
		block.rowStep = b.cols * size // so that a small matrix is widened in one go
	}
	for j := done; j < b.cols; j += w.cols {
		panel := matrix{block.data[j*b.rows*size:], w.sums, size, b.rows, min(w.cols, b.cols-j), block.rowStep, size}
		w.place(&panel, b.part(0, j, panel.rows, panel.cols))
	}
	return block
}

// multiplyBlock sets or adds to c the product of a, which is ready, and b.
func (t *tiling) multiplyBlock(c, a *matrix, b *panels, accumulate bool) {
	args := unescaped(&tile{lda: a.rowStep, ldb: b.rowStep, ldc: c.rowStep, k: a.cols, accumulate: accumulate})
	packed := b.rowStep == t.cols*c.size
	for i := 0; i < c.rows; i += tileRows {
		rows := min(tileRows, c.rows-i)
		args.a = a.at(i, 0)
		for panel, j := 0, 0; j < c.cols; panel, j = panel+1, j+t.cols {
			args.b, args.c = &b.data[panel*b.panelStep], c.at(i, j)
			args.cols = min(t.cols, c.cols-j)
			if rows == tileRows && args.cols == t.cols && packed {
				// Between them, the tiles of this strip fetch the rows of the next.
				args.ahead = addressOf(a.at(min(i+tileRows+min(panel, tileRows-1), c.rows-1), 0))
				t.whole(args)
				continue
			}
			last := args.cols - 1
			args.mask = &laneMasks[2*widestVector-(last&(t.lanes-1)+1)*c.size]
			t.edges[rows-1][uint32(last)/uint32(t.lanes)](args)
		}
		preemptionPoint()
	}
}

func addressOf(p *byte) uintptr { return uintptr(unsafe.Pointer(p)) }
