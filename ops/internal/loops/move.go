package loops

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Broadcast repeats in to fill out.
func Broadcast(p *cores.Pool, out, in Array) {
	r := reading{out: out}
	r.broadcast(in, out.Shape)
	share(p, r, out.count(), 1)
}

// A reading is the job of copying a view whose rows have a stride of 0 or 1. A unit is an element.
type reading struct {
	view
	out Array
}

func (r reading) run(lo, hi int) {
	if row := r.axes[0]; row.stride == 0 || row.length*r.size < longCopy || !r.out.streams {
		r.out.assemble(lo, hi, r.size, r.read)
		return
	}
	for lo < hi {
		src, left := r.seek(lo)
		n := min(left, hi-lo)
		r.out.put(lo*r.size, src[:n*r.size])
		lo += n
	}
	r.out.fence()
}

// Transpose makes axis perm[i] of in axis i of out.
func Transpose(p *cores.Pool, out, in Array, perm []int) {
	if len(out.Data) == 0 {
		return
	}
	var strides [dense.MaxRank]int
	for axis := range in.Shape {
		strides[axis] = product(in.Shape[axis+1:])
	}
	r := reading{out: out}
	r.begin(in)
	for axis := len(perm) - 1; axis >= 0; axis-- {
		r.push(out.Shape[axis], strides[perm[axis]])
	}
	across := slices.IndexFunc(r.axes[:], func(s step) bool { return s.stride == 1 })
	if r.axes[0].length*r.axes[max(across, 1)].length < leastTile && r.gatherBlocks(p) {
		return
	}
	if across == 0 {
		share(p, r, out.count(), 1)
		return
	}

	t := turning{reading: r, across: across, between: 1}
	for _, axis := range r.axes[1:t.across] {
		t.between *= axis.length
	}
	rows, columns := r.axes[0].length, r.axes[t.across].length
	t.tileColumns = min(columns, max(tileSide, tileSide*tileSide/rows))
	t.tileRows = min(rows, tileSide*tileSide/t.tileColumns)
	tiles := ceilDiv(rows, t.tileRows) * ceilDiv(columns, t.tileColumns)
	share(p, t, out.count()/(rows*columns)*tiles, t.tileRows*t.tileColumns)
}

// leastTile is the elements from which a call of a kernel for each tile is quicker than moving them one by one.
const leastTile = 64

// gatherBlocks does a transpose that only shuffles each of many small blocks, and reports whether r is one.
func (r *reading) gatherBlocks(p *cores.Pool) bool {
	if r.rank < 3 {
		return false
	}
	outer := r.axes[r.rank-1]
	block := outer.stride
	if block*outer.length != r.out.count() || block > blockElements || outer.length < 16 { // the list must pay for itself
		return false
	}
	list, s := borrow[int64](block)
	defer s.release()
	for i := range list {
		rest, _ := r.seek(i)
		list[i] = int64((len(r.data) - len(rest)) / r.size)
	}
	share(p, gathering{out: r.out, src: r.data, list: list, length: block, entryBytes: r.size, size: r.size}, r.out.count(), 1)
	return true
}

// tileSide keeps a tile in the L1 cache, and its pages in the TLB.
const tileSide = 64

// A turning is the job of a transpose that moves the input's last axis. That axis and
// the output's last span matrices, and a unit is a tile of one.
type turning struct {
	reading
	across                int // the axis along which the input's elements are adjacent
	between               int // the product of the lengths inside that, but for a row's
	tileRows, tileColumns int // of the input
}

func (t turning) run(lo, hi int) {
	rows, columns := t.axes[0].length, t.axes[t.across].length
	down, along := ceilDiv(rows, t.tileRows), ceilDiv(columns, t.tileColumns)
	for unit := lo; unit < hi; unit++ {
		row, column, matrix := unit%down*t.tileRows, unit/down%along*t.tileColumns, unit/down/along
		at := ((matrix/t.between*columns+column)*t.between+matrix%t.between)*rows + row
		src, _ := t.seek(at)
		kernels.Transpose(t.size, t.out.Data[at*t.size:], src, min(t.tileRows, rows-row), min(t.tileColumns, columns-column), t.between*rows, t.axes[0].stride)
	}
}

// CopyRange copies length entries along an axis, from position from of in to
// position to of out. The two agree on every other axis.
func CopyRange(p *cores.Pool, out Array, to int, in Array, from, length, axis int) {
	if len(out.Data) == 0 || length == 0 {
		return
	}
	entry := product(in.Shape[axis+1:])
	rows, width, srcStride := product(in.Shape[:axis]), length*entry, in.Shape[axis]*entry
	out.Data, in.Data = out.Data[to*entry*out.Type.Size():], in.Data[from*entry*in.Type.Size():]
	if length < out.Shape[axis] {
		share(p, copying{out, in.Data, width, out.Shape[axis] * entry, srcStride}, rows*width, 1)
		return
	}
	r := reading{out: out}
	r.begin(in)
	r.axes[0], r.axes[1], r.rank = step{width, 1}, step{rows, srcStride}, 2
	share(p, r, rows*width, 1)
}

// A copying is the job of a CopyRange that leaves gaps in its output. A unit is an element.
type copying struct {
	out                         Array
	src                         []byte
	width, dstStride, srcStride int
}

func (c copying) run(lo, hi int) {
	size := c.out.Type.Size()
	for row, column := lo/c.width, lo%c.width; lo < hi; row, column = row+1, 0 {
		n := min(c.width-column, hi-lo)
		c.out.put((row*c.dstStride+column)*size, c.src[(row*c.srcStride+column)*size:][:n*size])
		lo += n
	}
	c.out.fence()
}
