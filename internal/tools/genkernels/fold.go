package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const sliceHeaderBytes = 24

// folds emits a fold for each reduction that AVX2 can do. Signed and unsigned
// integers share Sum and Prod, and the bitwise folds work on bytes.
func (g *gen) folds() {
	for _, t := range []struct {
		name string
		format
	}{{"Float32", float32s}, {"Float16", float16s}, {"BFloat16", bfloat16s}} {
		g.fold(t.name, t.format, simple("Sum", g.VADDPS), g.VDIVPS)
		g.plainFolds(t.name, t.format, simple("Prod", g.VMULPS), g.floatMin(g.VMINPS), g.floatMax(g.VMAXPS, g.VCMPPS))
	}
	g.fold("Float64", float64s, simple("Sum", g.VADDPD), g.VDIVPD)
	g.plainFolds("Float64", float64s, simple("Prod", g.VMULPD), g.floatMin(g.VMINPD), g.floatMax(g.VMAXPD, g.VCMPPD))

	g.plainFolds("Int8", format{size: 1}, simple("Sum", g.VPADDB), simple("Min", g.VPMINSB), simple("Max", g.VPMAXSB))
	g.plainFolds("Int16", format{size: 2},
		simple("Sum", g.VPADDW), simple("Prod", g.VPMULLW), simple("Min", g.VPMINSW), simple("Max", g.VPMAXSW))
	g.plainFolds("Int32", format{size: 4},
		simple("Sum", g.VPADDD), simple("Prod", g.VPMULLD), simple("Min", g.VPMINSD), simple("Max", g.VPMAXSD))
	g.plainFolds("Int64", format{size: 8}, simple("Sum", g.VPADDQ), g.pick64("Min", false), g.pick64("Max", false))
	g.plainFolds("Uint8", format{size: 1}, simple("Min", g.VPMINUB), simple("Max", g.VPMAXUB))
	g.plainFolds("Uint16", format{size: 2}, simple("Min", g.VPMINUW), simple("Max", g.VPMAXUW))
	g.plainFolds("Uint32", format{size: 4}, simple("Min", g.VPMINUD), simple("Max", g.VPMAXUD))
	g.plainFolds("Uint64", format{size: 8}, g.pick64("Min", true), g.pick64("Max", true))
	g.plainFolds("Bytes", format{size: 1},
		simple("And", fixed(g.VPAND)), simple("Or", fixed(g.VPOR)), simple("Xor", fixed(g.VPXOR)))
}

func (g *gen) plainFolds(typeName string, f format, ops ...operation) {
	for _, op := range ops {
		g.fold(typeName, f, op, nil)
	}
}

// pick64 is Min or Max of 64-bit integers, by a signed comparison. For unsigned
// ones that is wrong exactly when the top bits differ, and the blend looks only
// at the top bit.
func (g *gen) pick64(name string, unsigned bool) operation {
	return operation{name: name, emit: func(a reg.Register, b operand.Op) {
		aIsGreater := ymm(temp0)
		g.VPCMPGTQ(b, a, aIsGreater)
		if unsigned {
			g.VPXOR(a, aIsGreater, aIsGreater)
			g.VPXOR(b, aIsGreater, aIsGreater)
		}
		if name == "Min" {
			g.VBLENDVPD(aIsGreater, b, a, a)
		} else {
			g.VBLENDVPD(aIsGreater, a, b, a)
		}
	}}
}

// A folder emits one fold. Its loops serve every count of sources from 1 to 8,
// by branches that go the same way on every turn.
type folder struct {
	*gen
	format
	op     operation
	divide instruction // nil if the fold ignores its divisor

	srcs, count, dsts, dstsEnd reg.Register
	srcAt, dstAt, divisor      reg.Register
}

func (g *gen) fold(typeName string, form format, op operation, divide instruction) {
	g.begin("fold"+op.name+typeName, "func(p *pass)")
	p := g.Load(g.Param("p"), g.GP64())
	f := folder{
		gen: g, format: form, op: op, divide: divide,
		srcs:    g.copyOf(field(p, "pass_srcs")),
		count:   g.copyOf(field(p, "pass_srcs").Offset(8)),
		dsts:    g.copyOf(field(p, "pass_dsts")),
		dstsEnd: g.copyOf(field(p, "pass_dsts").Offset(8)),
		srcAt:   g.copyOf(field(p, "pass_srcAt")),
		dstAt:   g.copyOf(field(p, "pass_dstAt")),
	}
	g.LEAQ(indexed(f.dstsEnd, f.dstsEnd, 2), f.dstsEnd)
	g.LEAQ(indexed(f.dsts, f.dstsEnd, sliceHeaderBytes/3), f.dstsEnd)
	limit := g.copyOf(field(p, "pass_size"))
	g.ADDQ(f.srcAt, limit)
	if divide != nil {
		f.loadDivisor(p)
	}
	g.stages(f.srcAt, limit, f.vectorBytes(), f.size, func(s stage) {
		f.combine(s)
		f.finish(s)
		f.storeAll(s)
	})
	g.end()
}

func (f *folder) loadDivisor(p reg.Register) {
	f.divisor = f.copyOf(field(p, "pass_divisor"))
	x := xmm(uniform)
	f.VXORPS(x, x, x)
	if f.size == 8 {
		f.VCVTSI2SDQ(f.divisor, x, x)
		f.VBROADCASTSD(x, ymm(uniform))
	} else {
		f.VCVTSI2SSQ(f.divisor, x, x)
		f.VBROADCASTSS(x, ymm(uniform))
	}
}

// The first registers of the three partial results that a tree of 8 needs.
const (
	whole = iota * unroll
	half
	quarter
)

// combine leaves ((0+1)+(2+3))+((4+5)+(6+7)) in whole, without absent sources.
func (f *folder) combine(s stage) {
	done := s.name + "_combined"
	f.pair(s, 0, whole, done)

	f.skipIfAbsent(2, done)
	f.pair(s, 2, half, s.name+"_join4")
	f.Label(s.name + "_join4")
	f.merge(s, whole, half)

	f.skipIfAbsent(4, done)
	f.pair(s, 4, half, s.name+"_join8")
	f.skipIfAbsent(6, s.name+"_join8")
	f.pair(s, 6, quarter, s.name+"_join6")
	f.Label(s.name + "_join6")
	f.merge(s, half, quarter)
	f.Label(s.name + "_join8")
	f.merge(s, whole, half)
	f.Label(done)
}

// pair loads a source into partial and combines the next with it, or jumps to
// alone if there is no next.
func (f *folder) pair(s stage, src, partial int, alone string) {
	f.eachVector(s, at(f.srcs).Offset(src*sliceHeaderBytes), f.srcAt, func(v int, m operand.Mem) {
		f.load(f.format, s, m, partial+v)
	})
	f.skipIfAbsent(src+1, alone)
	f.eachVector(s, at(f.srcs).Offset((src+1)*sliceHeaderBytes), f.srcAt, func(v int, m operand.Mem) {
		f.apply(f.op, f.format, s, partial+v, m)
	})
}

func (f *folder) skipIfAbsent(src int, label string) {
	f.CMPQ(f.count, imm(src))
	f.JLE(to(label))
}

func (f *folder) merge(s stage, left, right int) {
	for v := range s.vectors {
		f.op.emit(ymm(left+v), ymm(right+v))
	}
}

// eachVector visits this turn's vectors in the slice whose header is given.
func (f *folder) eachVector(s stage, header operand.Mem, offset reg.Register, visit func(v int, m operand.Mem)) {
	data := f.copyOf(header)
	f.ADDQ(offset, data)
	for v := range s.vectors {
		visit(v, at(data).Offset(v*f.vectorBytes()))
	}
}

// finish divides the result if asked, and encodes it.
func (f *folder) finish(s stage) {
	if f.divide != nil {
		f.TESTQ(f.divisor, f.divisor)
		f.JEQ(to(s.name + "_divided"))
		for v := range s.vectors {
			f.divide(ymm(uniform), ymm(whole+v), ymm(whole+v))
		}
		f.Label(s.name + "_divided")
	}
	for v := range s.vectors {
		f.encode(f.format, whole+v)
	}
}

// storeAll stores the result in each destination, of which there is at least one.
func (f *folder) storeAll(s stage) {
	dst := f.copyOf(f.dsts)
	f.Label(s.name + "_store")
	f.eachVector(s, at(dst), f.dstAt, func(v int, m operand.Mem) { f.store(f.format, s, whole+v, m) })
	f.ADDQ(imm(sliceHeaderBytes), dst)
	f.CMPQ(dst, f.dstsEnd)
	f.JCS(to(s.name + "_store"))
	if s.single {
		f.ADDQ(imm(f.size), f.dstAt)
	} else {
		f.ADDQ(imm(s.vectors*f.vectorBytes()), f.dstAt)
	}
}
