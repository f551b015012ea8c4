package loops

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Broadcast repeats in to fill out.
func Broadcast(p *cores.Pool, out, in Array) {
	r := reading{dst: out.Data}
	r.broadcast(in, out.Shape)
	share(p, r, out.count(), 1)
}

// A reading is the job of copying a view whose rows have a stride of 0 or 1. A unit is an element.
type reading struct {
	view
	dst []byte
}

func (r reading) run(lo, hi int) { r.read(r.dst[lo*r.size:hi*r.size], lo) }

// Transpose makes axis perm[i] of in axis i of out.
func Transpose(p *cores.Pool, out, in Array, perm []int) {
	if len(out.Data) == 0 {
		return
	}
	var strides [dense.MaxRank]int
	for axis := range in.Shape {
		strides[axis] = product(in.Shape[axis+1:])
	}
	r := reading{dst: out.Data}
	r.begin(in)
	for axis := len(perm) - 1; axis >= 0; axis-- {
		r.push(out.Shape[axis], strides[perm[axis]])
	}
	if r.axes[0].stride == 1 {
		share(p, r, out.count(), 1)
		return
	}

	t := turning{reading: r, across: slices.IndexFunc(r.axes[:], func(s step) bool { return s.stride == 1 }), between: 1}
	for _, axis := range r.axes[1:t.across] {
		t.between *= axis.length
	}
	rows, columns := r.axes[0].length, r.axes[t.across].length
	t.tileColumns = min(columns, max(tileSide, tileSide*tileSide/rows))
	t.tileRows = min(rows, tileSide*tileSide/t.tileColumns)
	tiles := ceilDiv(rows, t.tileRows) * ceilDiv(columns, t.tileColumns)
	share(p, t, out.count()/(rows*columns)*tiles, t.tileRows*t.tileColumns)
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
		kernels.Transpose(t.size, t.dst[at*t.size:], src, min(t.tileRows, rows-row), min(t.tileColumns, columns-column), t.between*rows, t.axes[0].stride)
	}
}

// CopyRange copies length entries along an axis, from position from of in to
// position to of out. The two agree on every other axis.
func CopyRange(p *cores.Pool, out Array, to int, in Array, from, length, axis int) {
	if len(out.Data) == 0 || length == 0 {
		return
	}
	size, entry := in.Type.Size(), product(in.Shape[axis+1:])
	c := copying{
		dst: out.Data[to*entry*size:], src: in.Data[from*entry*size:], size: size,
		width: length * entry, dstStride: out.Shape[axis] * entry, srcStride: in.Shape[axis] * entry,
	}
	share(p, c, product(in.Shape[:axis])*c.width, 1)
}

// A copying is the job of CopyRange. A unit is an element.
type copying struct {
	dst, src                    []byte
	size                        int
	width, dstStride, srcStride int
}

func (c copying) run(lo, hi int) {
	if c.dstStride == c.width {
		v := view{data: c.src, size: c.size, rank: 2, axes: [dense.MaxRank]step{{c.width, 1}, {len(c.dst), c.srcStride}}}
		v.read(c.dst[lo*c.size:hi*c.size], lo)
		return
	}
	for row, column := lo/c.width, lo%c.width; lo < hi; row, column = row+1, 0 {
		n := min(c.width-column, hi-lo)
		copy(c.dst[(row*c.dstStride+column)*c.size:], c.src[(row*c.srcStride+column)*c.size:][:n*c.size])
		lo += n
	}
}
