package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Vector registers are assigned by hand: avo's allocator would hand out those
// above 15, which AVX2 lacks.

const ymmBytes = 32

func xmm(i int) reg.Register { return reg.Vector.Lookup(reg.Index(i), reg.S128) }
func ymm(i int) reg.Register { return reg.Vector.Lookup(reg.Index(i), reg.S256) }

// The registers from 12 up have the same use in folds and elementwise kernels.
const (
	unroll  = 4 // vectors in one turn of a main loop
	temp0   = 12
	temp1   = 13
	loaded  = 14 // an operand fresh from memory
	uniform = 15 // a scalar argument, in every lane
)

// unordered is a predicate of VCMPPS and VCMPPD.
const unordered = operand.U8(0x03)

// splatBits returns a constant vector with bits in each 32-bit lane.
func (g *gen) splatBits(bits uint32) operand.Mem {
	if _, ok := g.splats[bits]; !ok {
		g.splats[bits] = g.StaticGlobal(fmt.Sprintf("splat%08x", bits))
		g.DataAttributes(attr.RODATA | attr.NOPTR)
		for range ymmBytes / 8 {
			g.AppendDatum(operand.U64(uint64(bits)<<32 | uint64(bits)))
		}
	}
	return g.splats[bits]
}

// A stage is one of the loops that together cover a slice.
type stage struct {
	name    string
	vectors int  // registers filled in each turn
	single  bool // each turn handles one element, in the lowest lane
}

// stages emits loops that take index up to limit: unrolled, by vectors, and by
// elements. A vector advances index by vectorStep, an element by elementStep.
// Every element meets the same arithmetic, whichever loop it falls in.
func (g *gen) stages(index, limit reg.Register, vectorStep, elementStep int, body func(stage)) {
	for _, s := range []stage{{"unrolled", unroll, false}, {"vector", 1, false}, {"element", 1, true}} {
		step := s.vectors * vectorStep
		if s.single {
			step = elementStep
		}
		g.loop(s.name, index, limit, step, func() { body(s) })
	}
}

// loop emits: for ; index+step <= limit; index += step { body }.
func (g *gen) loop(name string, index, limit reg.Register, step int, body func()) {
	last := g.GP64()
	g.LEAQ(at(limit).Offset(-step), last)
	g.CMPQ(index, last)
	g.JGT(to(name + "_done"))
	g.Label(name)
	body()
	g.ADDQ(imm(step), index)
	g.CMPQ(index, last)
	g.JLE(to(name))
	g.Label(name + "_done")
}

// A format is how elements lie in memory. In registers, the 16-bit floats are float32.
type format struct {
	size int // of an element
	half halfKind
}

type halfKind int

const (
	notHalf halfKind = iota
	ieeeHalf
	brainHalf
)

var (
	float32s  = format{size: 4}
	float64s  = format{size: 8}
	float16s  = format{2, ieeeHalf}
	bfloat16s = format{2, brainHalf}
)

// vectorBytes returns the memory that one register covers.
func (f format) vectorBytes() int {
	if f.half != notHalf {
		return ymmBytes / 2
	}
	return ymmBytes
}

// load fills register v from memory.
func (g *gen) load(f format, s stage, m operand.Mem, v int) {
	var src operand.Op = m
	if s.single {
		g.loadElement(f.size, m, xmm(v))
		src = xmm(v)
	}
	switch {
	case f.half == ieeeHalf:
		g.VCVTPH2PS(src, ymm(v))
	case f.half == brainHalf:
		g.VPMOVZXWD(src, ymm(v))
		g.VPSLLD(imm(16), ymm(v), ymm(v))
	case !s.single:
		g.VMOVUPS(m, ymm(v))
	}
}

// loadElement leaves no stale data in the other lanes, where a denormal would be slow.
func (g *gen) loadElement(size int, m operand.Mem, x reg.Register) {
	map[int]func(m, x operand.Op){
		1: func(m, x operand.Op) { g.VPBROADCASTB(m, x) },
		2: func(m, x operand.Op) { g.VPBROADCASTW(m, x) },
		4: func(m, x operand.Op) { g.VMOVSS(m, x) },
		8: func(m, x operand.Op) { g.VMOVSD(m, x) },
	}[size](m, x)
}

// encode turns register v into its form in memory, ready for store.
func (g *gen) encode(f format, v int) {
	switch f.half {
	case ieeeHalf:
		const nearestEven = 0
		g.VCVTPS2PH(imm(nearestEven), ymm(v), xmm(v))
	case brainHalf:
		x, rounded, isNaN := ymm(v), ymm(temp0), ymm(temp1)
		g.VPSRLD(imm(16), x, rounded)
		g.VPAND(g.splatBits(1), rounded, rounded)
		g.VPADDD(g.splatBits(0x7fff), rounded, rounded)
		g.VPADDD(x, rounded, rounded)
		g.VCMPPS(unordered, x, x, isNaN)
		g.VPOR(g.splatBits(0x400000), x, x) // a quiet NaN survives losing its low bits
		g.VBLENDVPS(isNaN, x, rounded, x)
		g.VPSRLD(imm(16), x, x)
		g.VEXTRACTI128(imm(1), x, xmm(temp0))
		g.VPACKUSDW(xmm(temp0), xmm(v), xmm(v))
	}
}

// store writes the encoded register v to memory.
func (g *gen) store(f format, s stage, v int, m operand.Mem) {
	switch {
	case !s.single && f.half != notHalf:
		g.VMOVUPS(xmm(v), m)
	case !s.single:
		g.VMOVUPS(ymm(v), m)
	case f.size == 1:
		g.VPEXTRB(imm(0), xmm(v), m)
	case f.size == 2:
		g.VPEXTRW(imm(0), xmm(v), m)
	case f.size == 4:
		g.VMOVSS(xmm(v), m)
	default:
		g.VMOVSD(xmm(v), m)
	}
}

// An instruction is the shape of most of avo's: sources, then the destination.
type instruction func(...operand.Op)

// fixed adapts an instruction that has no masked form.
func fixed(f func(b, a, dst operand.Op)) instruction {
	return func(ops ...operand.Op) { f(ops[0], ops[1], ops[2]) }
}

// An operation sets a = a op b. It may overwrite temp0 and temp1.
type operation struct {
	name string
	emit func(a reg.Register, b operand.Op)
	// takesMemory is whether b may be in memory, as it may if it is read once.
	takesMemory bool
}

func simple(name string, in instruction) operation {
	return operation{name, func(a reg.Register, b operand.Op) { in(b, a, a) }, true}
}

// floatMin is Go's min. The instruction returns its second source for a NaN or
// two zeros, so it runs both ways, and OR keeps a NaN or a minus sign.
func (g *gen) floatMin(minimum instruction) operation {
	return operation{name: "Min", emit: func(a reg.Register, b operand.Op) {
		minimum(a, b, ymm(temp0))
		minimum(b, a, a)
		g.VORPS(ymm(temp0), a, a)
	}}
}

// floatMax is Go's max. AND of both ways keeps a plus sign, and a comparison
// puts back any NaN.
func (g *gen) floatMax(maximum, compare instruction) operation {
	return operation{name: "Max", emit: func(a reg.Register, b operand.Op) {
		compare(unordered, b, a, ymm(temp1))
		maximum(a, b, ymm(temp0))
		maximum(b, a, a)
		g.VANDPS(ymm(temp0), a, a)
		g.VORPS(ymm(temp1), a, a)
	}}
}

// apply combines register v with memory.
func (g *gen) apply(op operation, f format, s stage, v int, m operand.Mem) {
	if op.takesMemory && f.half == notHalf && !s.single {
		op.emit(ymm(v), m)
		return
	}
	g.load(f, s, m, loaded)
	op.emit(ymm(v), ymm(loaded))
}
