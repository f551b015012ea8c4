package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const lanes = ymmBytes / 4 // of float32

func (g *gen) elementwise() {
	g.conversions("Float16", float16s)
	g.conversions("BFloat16", bfloat16s)

	maximum := g.floatMax(g.VMAXPS, g.VCMPPS)
	for _, op := range []operation{
		simple("Add", g.VADDPS), simple("Sub", g.VSUBPS), simple("Mul", g.VMULPS), simple("Div", g.VDIVPS),
		g.floatMin(g.VMINPS), maximum,
	} {
		g.zip("zip"+op.name, op)
		g.zipScalar("zipRight"+op.name, func(x reg.Register) { op.emit(x, ymm(uniform)) })
		g.zipScalar("zipLeft"+op.name, func(x reg.Register) {
			g.VMOVAPS(x, ymm(loaded))
			g.VMOVAPS(ymm(uniform), x)
			op.emit(x, ymm(loaded))
		})
	}
	g.zip("reluGrad", operation{emit: func(grad reg.Register, x operand.Op) {
		g.VCMPPS(notAtMost, g.splat(0), x, ymm(temp0))
		g.VANDPS(ymm(temp0), grad, grad)
	}})
	g.scaleAdd()

	g.unary("relu", g.relu)
	g.unary("exp", g.exp)
	g.unary("tanh", g.tanh)
	g.unary("sigmoid", g.sigmoid)
	g.sum()
	g.largest(maximum)
}

// mapLoop ends a function with dst[i] = transform(x[i]). The transform works in
// place on register v, and index counts elements.
func (g *gen) mapLoop(dstFormat, xFormat format, transform func(s stage, v int, index reg.Register)) {
	dst, x, n, i := g.base("dst"), g.base("x"), g.length("dst"), g.zero()
	g.stages(i, n, lanes, 1, func(s stage) {
		for v := range s.vectors {
			g.load(xFormat, s, element(xFormat, x, i, v), v)
			transform(s, v, i)
			g.encode(dstFormat, v)
		}
		for v := range s.vectors {
			g.store(dstFormat, s, v, element(dstFormat, dst, i, v))
		}
	})
	g.end()
}

// element addresses the v-th vector from slice[index].
func element(f format, slice, index reg.Register, v int) operand.Mem {
	return indexed(slice, index, f.size).Offset(v * f.vectorBytes())
}

func (g *gen) conversions(name string, f format) {
	unchanged := func(stage, int, reg.Register) {}
	g.begin("widen"+name+"AVX2", "func(dst []float32, x []uint16)")
	g.mapLoop(float32s, f, unchanged)
	g.begin("narrow"+name+"AVX2", "func(dst []uint16, x []float32)")
	g.mapLoop(f, float32s, unchanged)
}

func (g *gen) zip(name string, op operation) {
	g.begin(name+"AVX2", "func(dst, x, y []float32)")
	y := g.base("y")
	g.mapLoop(float32s, float32s, func(s stage, v int, i reg.Register) {
		g.apply(op, float32s, s, v, element(float32s, y, i, v))
	})
}

func (g *gen) zipScalar(name string, transform func(x reg.Register)) {
	g.begin(name+"AVX2", "func(dst, x []float32, scalar float32)")
	g.VBROADCASTSS(g.Load(g.Param("scalar"), xmm(uniform)), ymm(uniform))
	g.mapLoop(float32s, float32s, func(_ stage, v int, _ reg.Register) { transform(ymm(v)) })
}

func (g *gen) scaleAdd() {
	g.begin("scaleAddAVX2", "func(dst, x, y []float32, scalar float32)")
	g.VBROADCASTSS(g.Load(g.Param("scalar"), xmm(uniform)), ymm(uniform))
	y := g.base("y")
	g.mapLoop(float32s, float32s, func(s stage, v int, i reg.Register) {
		g.VMULPS(ymm(uniform), ymm(v), ymm(v))
		g.apply(simple("Add", g.VADDPS), float32s, s, v, element(float32s, y, i, v))
	})
}

func (g *gen) unary(name string, transform func(x reg.Register)) {
	g.begin(name+"AVX2", "func(dst, x []float32)")
	g.mapLoop(float32s, float32s, func(_ stage, v int, _ reg.Register) { transform(ymm(v)) })
}

// sum adds in the order that sumGo describes.
func (g *gen) sum() {
	g.begin("sumAVX2", "func(x []float32) float64")
	x, n, i := g.base("x"), g.length("x"), g.zero()
	for v := range 4 {
		g.VXORPD(ymm(v), ymm(v), ymm(v))
	}
	g.loop("row", i, n, 16, func() {
		for v := range 4 {
			g.VCVTPS2PD(indexed(x, i, 4).Offset(16*v), ymm(loaded))
			g.VADDPD(ymm(loaded), ymm(v), ymm(v))
		}
	})
	g.VADDPD(ymm(2), ymm(0), ymm(0))
	g.VADDPD(ymm(3), ymm(1), ymm(1))
	g.VADDPD(ymm(1), ymm(0), ymm(0))
	g.VEXTRACTF128(imm(1), ymm(0), xmm(1))
	g.VADDPD(xmm(1), xmm(0), xmm(0))
	g.VHADDPD(xmm(0), xmm(0), xmm(0))
	g.loop("element", i, n, 1, func() {
		g.VCVTSS2SD(indexed(x, i, 4), xmm(1), xmm(loaded))
		g.VADDSD(xmm(loaded), xmm(0), xmm(0))
	})
	g.VZEROUPPER()
	g.Store(xmm(0), g.ReturnIndex(0))
	g.RET()
}

func (g *gen) largest(maximum operation) {
	g.begin("maxAVX2", "func(x []float32) float32")
	x, n, i := g.base("x"), g.length("x"), g.zero()
	for v := range unroll {
		g.VMOVUPS(g.splat(float32(math.Inf(-1))), ymm(v))
	}
	g.stages(i, n, lanes, 1, func(s stage) {
		for v := range s.vectors {
			if s.single {
				g.VBROADCASTSS(element(float32s, x, i, v), ymm(loaded))
			} else {
				g.VMOVUPS(element(float32s, x, i, v), ymm(loaded))
			}
			maximum.emit(ymm(v), ymm(loaded))
		}
	})
	maximum.emit(ymm(0), ymm(1))
	maximum.emit(ymm(2), ymm(3))
	maximum.emit(ymm(0), ymm(2))
	const swapHalves, swapPairs, swapNeighbours = 0x01, 0x4e, 0xb1
	g.VPERM2F128(imm(swapHalves), ymm(0), ymm(0), ymm(1))
	maximum.emit(ymm(0), ymm(1))
	for _, order := range []int{swapPairs, swapNeighbours} {
		g.VPERMILPS(imm(order), ymm(0), ymm(1))
		maximum.emit(ymm(0), ymm(1))
	}
	g.VZEROUPPER()
	g.Store(xmm(0), g.ReturnIndex(0))
	g.RET()
}
