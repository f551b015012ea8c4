package loops

import (
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Every reduction is a tree of calls of kernels.Columns. The tree depends only on a
// block's rows and width, so the bits do not depend on the CPU, the cores or the other blocks.

const (
	// A leaf is the rows that one unit of work combines. It has so many elements, or else so many rows.
	leafElements, leafRows = 8192, 32
	// maxColumns is the most results that one call of the kernel gives.
	maxColumns = 2048
)

// foldBlocks combines each rows-by-width block of in into one row of out, which may have any type.
func foldBlocks(p *cores.Pool, op elem.Op, out, in Array, rows, width int) {
	f := folding{op: op, out: out, in: in, rows: rows, width: width, leaf: min(rows, max(leafRows, leafElements/width))}
	leaves := ceilDiv(rows, f.leaf)
	var s *scratch
	if leaves > 1 {
		f.out, s = scratchOf(kernels.ColumnType(in.Type, op), out.count()*leaves)
		defer s.release()
	}
	share(p, f, f.out.count()/width*ceilDiv(width, maxColumns), f.leaf*min(width, maxColumns))
	if leaves > 1 {
		foldBlocks(p, op, out, f.out, leaves, width)
	}
}

// A folding is the job of combining the rows of each leaf. A unit is up to maxColumns columns of a leaf.
type folding struct {
	op                elem.Op
	out, in           Array
	rows, width, leaf int
}

const (
	// gridElements is the most that go through the steps of foldGrid together, unless one leaf has more.
	gridElements = 1 << 14
	// partialElements is room for what a step leaves, with slack so that the kernel can use whole vectors.
	partialElements = gridElements + 64
)

func (f folding) run(lo, hi int) {
	room, s := scratchOf(kernels.ColumnType(f.in.Type, f.op), 2*partialElements)
	defer s.release()
	leaves, strips := ceilDiv(f.rows, f.leaf), ceilDiv(f.width, maxColumns)
	for unit := lo; unit < hi; {
		index, column := unit/strips, unit%strips*maxColumns
		block, row := index/leaves, index%leaves*f.leaf
		g := kernels.Grid{Blocks: 1, Rows: min(f.leaf, f.rows-row), Width: min(maxColumns, f.width-column), RowStride: f.width}
		g.DstStride, g.SrcStride = g.Width, g.Rows*f.width
		if strips == 1 { // leaves of one size go together
			g.Blocks = min(hi-unit, maxColumns/g.Width, max(1, gridElements/g.SrcStride))
			if g.Width == 1 && g.Rows < 64 { // a turned grid should fit the L1 cache
				g.Blocks = min(g.Blocks, 4096/g.Rows&^15)
			}
			if f.rows%f.leaf != 0 {
				g.Blocks = min(g.Blocks, (f.rows-row)/g.Rows)
			}
		}
		at := (block*f.rows+row)*f.width + column
		totals := foldGrid(f.op, f.in.part(at, f.in.count()-at), g, room)
		Cast(nil, f.out.part(index*f.width+column, totals.count()), totals)
		unit += g.Blocks
	}
}

// foldGrid returns the results for g, somewhere in room. Narrow rows would leave most of a
// vector idle, so it first takes several as one, which leaves a block of that many.
func foldGrid(op elem.Op, in Array, g kernels.Grid, room Array) Array {
	out, other := room.part(0, partialElements), room.part(partialElements, partialElements)
	for {
		together := rowsTogether(g)
		if together == 1 {
			if size := in.Type.Size(); isWorthTurning(g, size) {
				kernels.Transpose(size, out.Data, in.Data, g.Blocks, g.Rows, g.Blocks, g.SrcStride)
				in, out = Array{Type: in.Type, Data: out.Data}, other
				g = kernels.Grid{Blocks: 1, Rows: g.Rows, Width: g.Blocks, RowStride: g.Blocks}
			}
			kernels.Columns(in.Type, op, out.Data, in.Data, g)
			return out.part(0, g.Blocks*g.Width)
		}
		joined := g
		joined.Rows, joined.Width, joined.RowStride = g.Rows/together, together*g.Width, together*g.Width
		joined.DstStride = joined.Width
		if rest := g; g.Rows%together > 0 { // first, because it may spoil what follows its rows
			joined.DstStride += g.Width
			rest.Rows, rest.DstStride = g.Rows%together, joined.DstStride
			kernels.Columns(in.Type, op, out.Data[joined.Width*out.Type.Size():], in.Data[joined.Rows*joined.Width*in.Type.Size():], rest)
		}
		kernels.Columns(in.Type, op, out.Data, in.Data, joined)
		g.Rows, g.SrcStride = joined.DstStride/g.Width, joined.DstStride
		in, out, other = out, other, out
	}
}

func rowsTogether(g kernels.Grid) int {
	switch elements := g.Rows * g.Width; {
	case g.RowStride != g.Width:
	case elements >= 512 && g.Width <= 32:
		return ceilDiv(64, g.Width)
	case elements >= 64 && g.Width <= 4:
		return ceilDiv(16, g.Width)
	}
	return 1
}

// isWorthTurning tells whether the blocks are short runs, and enough of them to fill a vector's lanes.
func isWorthTurning(g kernels.Grid, size int) bool {
	return g.RowStride == 1 && g.Rows*size >= 16 && g.Blocks*size >= 64 && kernels.Add.On(elem.Int32).Lanes() > 1
}
