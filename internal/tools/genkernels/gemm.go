package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	tileRows  = 6
	cacheLine = 64
)

// An isa is an instruction set for the matrix multiply.
type isa struct {
	name    string
	bytes   int // in a vector
	vectors int // across a whole tile
	vector  func(int) reg.Register
}

var (
	avx2   = isa{"AVX2", ymmBytes, 2, ymm}
	avx512 = isa{"AVX512", 2 * ymmBytes, 4, zmm}
)

func (g *gen) gemm() {
	// A window into this table is an AVX2 mask of the first lanes.
	masks := g.StaticGlobal("laneMasks")
	g.DataAttributes(attr.RODATA | attr.NOPTR)
	for i := range 2 * lanes {
		g.AppendDatum(operand.I32(i/lanes - 1))
	}
	for _, set := range []isa{avx2, avx512} {
		whole := tiler{gen: g, isa: set, rows: tileRows, width: set.vectors}
		whole.emit("tile" + set.name)
		for rows := 1; rows <= tileRows; rows++ {
			for width := 1; width <= set.vectors; width++ {
				edge := tiler{gen: g, isa: set, rows: rows, width: width, masks: &masks}
				edge.emit(fmt.Sprintf("edge%dx%d%s", rows, width, set.name))
			}
		}
		g.packPanels(set)
	}
	g.transpose()
}

// A tiler emits a micro-kernel, which keeps a tile of C in registers while it
// runs along k. Every element is one chain of fused multiply-adds, so the shape
// of the tile and the instruction set do not show in its bits.
type tiler struct {
	*gen
	isa
	rows, width int          // of the tile; width is in vectors
	masks       *operand.Mem // set in an edge tile, whose last vector may be partial

	b, ldb reg.Register
	aRows  rowAddresses
}

// The registers: the sums, one row of B, then an element of A.
func (t *tiler) sum(row, v int) reg.Register { return t.vector(row*t.width + v) }
func (t *tiler) bRow(v int) reg.Register     { return t.vector(tileRows*t.vectors + v) }
func (t *tiler) aElement() reg.Register      { return t.bRow(t.vectors) }

const avx2Mask = 15

func (t *tiler) emit(name string) {
	t.begin(name, "func(t *tile)")
	p := t.Load(t.Param("t"), t.GP64())
	if t.masks != nil {
		t.loadMask(p)
	}
	t.aRows = t.rowsOf(t.copyOf(field(p, "tile_a")), t.bytesOf(field(p, "tile_lda")), t.rows)
	t.b, t.ldb = t.copyOf(field(p, "tile_b")), t.bytesOf(field(p, "tile_ldb"))
	c := t.rowsOf(t.copyOf(field(p, "tile_c")), t.bytesOf(field(p, "tile_ldc")), t.rows)
	t.eachSum(func(row, v int) {
		t.VXORPS(t.sum(row, v), t.sum(row, v), t.sum(row, v))
		if v*t.bytes%cacheLine == 0 {
			t.PREFETCHT0(c.row(row).Offset(v * t.bytes))
		}
	})

	k := t.copyOf(field(p, "tile_k"))
	if t.masks == nil {
		t.unrolledSteps(p, k)
	}
	t.Label("step")
	t.step(0, 0)
	t.ADDQ(t.ldb, t.b)
	t.aRows.advance(4)
	t.DECQ(k)
	t.JNE(to("step"))

	t.Label("multiplied")
	t.CMPB(field(p, "tile_accumulate"), imm(0))
	t.JEQ(to("store"))
	t.eachSum(func(row, v int) {
		t.loadVector(v, c.row(row), t.bRow(0))
		t.VADDPS(t.bRow(0), t.sum(row, v), t.sum(row, v))
	})
	t.Label("store")
	t.eachSum(func(row, v int) { t.storeVector(v, t.sum(row, v), c.row(row)) })
	t.end()
}

// unrolledSteps emits the main loop of a whole tile, whose B is a packed panel.
// Each turn also prefetches a little of what later tiles will need from A.
func (t *tiler) unrolledSteps(p, k reg.Register) {
	const steps = 4
	rowBytes := t.width * t.bytes
	ahead := t.copyOf(field(p, "tile_ahead"))
	t.SUBQ(imm(steps), k)
	t.JLT(to("unrolled_done"))
	t.Label("unrolled")
	t.PREFETCHT1(at(ahead))
	for i := range steps {
		for line := 0; line < rowBytes; line += cacheLine {
			t.PREFETCHT0(at(t.b).Offset((i+8)*rowBytes + line))
		}
		t.step(4*i, i*rowBytes)
	}
	t.ADDQ(operand.U32(steps*rowBytes), t.b)
	t.ADDQ(imm(4*steps), ahead)
	t.aRows.advance(4 * steps)
	t.SUBQ(imm(steps), k)
	t.JGE(to("unrolled"))
	t.Label("unrolled_done")
	t.ADDQ(imm(steps), k)
	t.JEQ(to("multiplied"))
}

// step adds the product of a column of A and a row of B to the sums.
func (t *tiler) step(aOffset, bOffset int) {
	for v := range t.width {
		t.loadVector(v, at(t.b).Offset(bOffset), t.bRow(v))
	}
	t.eachSum(func(row, v int) {
		if v == 0 {
			t.VBROADCASTSS(t.aRows.row(row).Offset(aOffset), t.aElement())
		}
		t.VFMADD231PS(t.bRow(v), t.aElement(), t.sum(row, v))
	})
}

func (t *tiler) eachSum(visit func(row, v int)) {
	for row := range t.rows {
		for v := range t.width {
			visit(row, v)
		}
	}
}

// loadMask selects the lanes of the last vector that lie within the tile.
func (t *tiler) loadMask(p reg.Register) {
	absent := t.copyOf(operand.U32(t.width * t.bytes / 4))
	t.SUBQ(field(p, "tile_cols"), absent)
	if t.bytes == ymmBytes {
		table := t.GP64()
		t.LEAQ(*t.masks, table)
		t.VMOVUPS(indexed(table, absent, 4), ymm(avx2Mask))
		return
	}
	bits := t.copyOf(operand.U32(0xffff))
	t.MOVQ(absent, reg.RCX)
	t.SHRQ(reg.CL, bits)
	t.KMOVW(bits.As32(), reg.K1)
}

func (t *tiler) partial(v int) bool { return t.masks != nil && v == t.width-1 }

// loadVector loads the v-th vector of a row.
func (t *tiler) loadVector(v int, row operand.Mem, dst reg.Register) {
	switch m := row.Offset(v * t.bytes); {
	case !t.partial(v):
		t.VMOVUPS(m, dst)
	case t.bytes == ymmBytes:
		t.VMASKMOVPS(m, ymm(avx2Mask), dst)
	default:
		t.VMOVUPS_Z(m, reg.K1, dst)
	}
}

// storeVector stores the v-th vector of a row.
func (t *tiler) storeVector(v int, src reg.Register, row operand.Mem) {
	switch m := row.Offset(v * t.bytes); {
	case !t.partial(v):
		t.VMOVUPS(src, m)
	case t.bytes == ymmBytes:
		t.VMASKMOVPS(src, ymm(avx2Mask), m)
	default:
		t.VMOVUPS(src, reg.K1, m)
	}
}

// bytesOf loads a count of float32 as a count of bytes.
func (g *gen) bytesOf(elements operand.Op) reg.Register {
	r := g.copyOf(elements)
	g.SHLQ(imm(2), r)
	return r
}

// rowAddresses reaches consecutive rows of a matrix with one register for each three.
type rowAddresses struct {
	g      *gen
	bases  []reg.Register
	stride reg.Register
}

func (g *gen) rowsOf(first, stride reg.Register, count int) rowAddresses {
	r := rowAddresses{g, []reg.Register{first}, stride}
	for row := 3; row < count; row += 3 {
		next := g.GP64()
		g.LEAQ(r.row(row-1), next)
		g.ADDQ(stride, next)
		r.bases = append(r.bases, next)
	}
	return r
}

func (r rowAddresses) row(i int) operand.Mem {
	if i%3 == 0 {
		return at(r.bases[i/3])
	}
	return indexed(r.bases[i/3], r.stride, i%3)
}

func (r rowAddresses) advance(bytes int) {
	for _, base := range r.bases {
		r.g.ADDQ(imm(bytes), base)
	}
}
