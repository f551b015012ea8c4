package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// param loads an integer or pointer parameter.
func (g *gen) param(name string) reg.Register { return g.Load(g.Param(name), g.GP64()) }

// packPanels emits a function that cuts rows of src into whole panels, each as
// wide as a tile, and lays the panels one after another in dst. It reads along
// the rows, as the hardware prefetcher likes.
func (g *gen) packPanels(set isa) {
	rowBytes := set.vectors * set.bytes
	g.begin("packPanels"+set.name, "func(dst, src *float32, stride, rows, panels int)")
	dst, src, rows, panels := g.param("dst"), g.param("src"), g.param("rows"), g.param("panels")
	stride, panelBytes := g.bytesOf(g.param("stride")), g.GP64()
	g.IMUL3Q(operand.U32(rowBytes), rows, panelBytes)

	g.Label("row")
	from, into, left := g.copyOf(src), g.copyOf(dst), g.copyOf(panels)
	g.Label("panel")
	for v := range set.vectors {
		g.VMOVUPS(at(from).Offset(v*set.bytes), set.vector(v))
	}
	for v := range set.vectors {
		g.VMOVUPS(set.vector(v), at(into).Offset(v*set.bytes))
	}
	g.ADDQ(operand.U32(rowBytes), from)
	g.ADDQ(panelBytes, into)
	g.DECQ(left)
	g.JNE(to("panel"))
	g.ADDQ(stride, src)
	g.ADDQ(operand.U32(rowBytes), dst)
	g.DECQ(rows)
	g.JNE(to("row"))
	g.end()
}

// transpose emits a function that turns 8 rows of src, of 4*quads elements
// each, into 8 columns of dst.
func (g *gen) transpose() {
	g.begin("transposeStripAVX2", "func(dst *float32, dstStride int, src *float32, srcStride, quads int)")
	dst, dstStride, quads := g.param("dst"), g.bytesOf(g.param("dstStride")), g.param("quads")
	src := g.rowsOf(g.param("src"), g.bytesOf(g.param("srcStride")), lanes)

	g.Label("quad")
	// Loads put rows i and i+4 side by side, so no shuffle crosses a register's halves.
	for i := range 4 {
		g.VMOVUPS(src.row(i), xmm(i))
		g.VINSERTF128(imm(1), src.row(i+4), ymm(i), ymm(i))
	}
	g.VUNPCKLPS(ymm(1), ymm(0), ymm(4))
	g.VUNPCKHPS(ymm(1), ymm(0), ymm(5))
	g.VUNPCKLPS(ymm(3), ymm(2), ymm(6))
	g.VUNPCKHPS(ymm(3), ymm(2), ymm(7))
	g.VUNPCKLPD(ymm(6), ymm(4), ymm(0))
	g.VUNPCKHPD(ymm(6), ymm(4), ymm(1))
	g.VUNPCKLPD(ymm(7), ymm(5), ymm(2))
	g.VUNPCKHPD(ymm(7), ymm(5), ymm(3))
	for i := 0; i < 4; i += 2 {
		g.VMOVUPS(ymm(i), at(dst))
		g.VMOVUPS(ymm(i+1), indexed(dst, dstStride, 1))
		g.LEAQ(indexed(dst, dstStride, 2), dst)
	}
	src.advance(16)
	g.DECQ(quads)
	g.JNE(to("quad"))
	g.end()
}
