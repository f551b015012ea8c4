package main

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// x86 is AVX2 or AVX-512, by the bytes in a vector. Operands are in Go's order:
// the destination is last, and the sources are the reverse of Intel's.
type x86 struct{ bytes int }

func (m x86) wide() bool       { return m.bytes == 64 }
func (m x86) vectorBytes() int { return m.bytes }
func (m x86) name() string     { return m.either("AVX2", "AVX512") }

func (m x86) either(avx2, avx512 string) string {
	if m.wide() {
		return avx512
	}
	return avx2
}

func (m x86) registers() (vectors, masks int) {
	if m.wide() {
		return 32, 7
	}
	return 16, 0
}

// In these, # stands for the suffix of a float, @ for that of an integer, and % for that of an unpack.
var x86Instructions = map[opcode]string{
	opAdd: "VADD#", opSub: "VSUB#", opMul: "VMUL#", opDiv: "VDIV#", opSqrt: "VSQRT#", opMulAdd: "VFMADD231#", opMulSub: "VFNMADD231#",
	opScale: "VSCALEF#", opFloor: "VROUND# $9,", opTrunc: "VROUND# $11,", opLesser: "VMIN#", opGreater: "VMAX#",
	opEqual: "VCMP# $0,", opLess: "VCMP# $17,", opLessEqual: "VCMP# $18,", opToFloat: "VCVT@Q2#", opToInt: "VCVTT#2@Q",
	opIntAdd: "VPADD@", opIntSub: "VPSUB@", opIntMul: "VPMULL@", opIntEqual: "VPCMPEQ@", opIntGreater: "VPCMPGT@",
	opIntMin: "VPMINS@", opIntMax: "VPMAXS@", opUintMin: "VPMINU@", opUintMax: "VPMAXU@",
	opZipLow: "VPUNPCKL%", opZipHigh: "VPUNPCKH%", opAnd: "VAND#", opOr: "VOR#", opXor: "VXOR#", opAndNot: "VANDN#", opPick: "VBLENDV#",
}

func (m x86) has(op opcode, laneBits int) bool {
	switch op {
	case opScale:
		return m.wide()
	case opAndNot:
		return !m.wide()
	case opToFloat, opToInt, opIntMul, opIntMin, opIntMax, opUintMin, opUintMax:
		return m.wide() || laneBits == 32
	}
	return x86Instructions[op] != ""
}

func log2(n int) int { return bits.TrailingZeros(uint(n)) }

func intSuffix(size int) string    { return string("BWDQ"[log2(size)]) }
func unpackSuffix(size int) string { return []string{"BW", "WD", "DQ", "QDQ"}[log2(size)] }

// sized names the smallest register that has so many bytes.
func sized(register, bytes int) string {
	return fmt.Sprintf("%c%d", "XXYZ"[log2(max(bytes, 8))-3], register)
}

func (m x86) vector(register int) string { return sized(register, m.bytes) }

func (m x86) operand(s *slot, register int) string {
	if s.mask && m.wide() {
		return fmt.Sprint("K", register+1)
	}
	return m.vector(register)
}

func (m x86) apply(k *kernel, op opcode, args ...value) (result value) {
	name := strings.NewReplacer("#", by(k, "PS", "PD"), "@", intSuffix(k.laneBits/8), "%", unpackSuffix(k.laneBits/8),
		"VROUND", m.either("VROUND", "VRNDSCALE"), "VBLENDV", m.either("VBLENDV", "VBLENDM")).Replace(x86Instructions[op])
	if m.wide() && args[0].mask && op != opPick {
		name = map[opcode]string{opAnd: "KANDW", opOr: "KORW"}[op]
	}
	result = k.compute(step{reuses: []int{2, 1, 0}[3-len(args):], text: func(d int, r []int) string {
		var operands []string
		for i, arg := range args {
			operands = append(operands, m.operand(arg.slot, r[i]))
		}
		switch {
		case op == opMulAdd || op == opMulSub:
			return m.fused(name, d, r[0], r[1], r[2])
		case op != opPick:
			slices.Reverse(operands)
		case m.wide():
			operands = append(operands[1:], operands[0])
		}
		return name + " " + strings.Join(append(operands, m.operand(result.slot, d)), ", ")
	}}, args...)
	return result
}

// fused chooses the form that overwrites the operand in d.
func (m x86) fused(name string, d, a, b, c int) (text string) {
	if d == b {
		a, b = b, a
	}
	if d == a {
		return fmt.Sprintf("%s %s, %s, %s", strings.Replace(name, "231", "213", 1), m.vector(c), m.vector(b), m.vector(d))
	}
	if d != c {
		text = m.copyVector(d, c) + "\n"
	}
	return text + fmt.Sprintf("%s %s, %s, %s", name, m.vector(b), m.vector(a), m.vector(d))
}

func (m x86) shift(k *kernel, x value, left int) value {
	name := "VPSLL"
	if left < 0 {
		name, left = "VPSRL", -left
	}
	return m.convert(k, fmt.Sprintf("%s%s $%d,", name, intSuffix(k.laneBits/8), left), x, m.bytes, m.bytes)
}

// convert applies an instruction that reads and writes registers of so many bytes.
func (m x86) convert(k *kernel, name string, x value, from, to int) value {
	return k.compute(step{reuses: []int{0}, text: func(d int, r []int) string {
		return fmt.Sprintf("%s %s, %s", name, sized(r[0], from), sized(d, to))
	}}, x)
}

func (m x86) read(k *kernel, name string, from address, bytes int) value {
	return k.compute(step{text: func(d int, _ []int) string { return fmt.Sprintf("%s %s, %s", name, m.memory(from), sized(d, bytes)) }})
}

func (m x86) write(k *kernel, name string, x value, bytes int, to address) {
	k.perform(step{text: func(_ int, r []int) string { return fmt.Sprintf("%s %s, %s", name, sized(r[0], bytes), m.memory(to)) }}, x)
}

func (m x86) load(k *kernel, t elemType, from address) value {
	var x value
	singles := 4 * k.lanes()
	switch {
	case 8*t.size == k.laneBits:
		return m.read(k, "VMOVUPS", from, m.bytes)
	case t == float32s:
		return m.read(k, "VCVTPS2PD", from, m.bytes)
	case t == float16s:
		x = m.read(k, "VCVTPH2PS", from, singles)
	case t == bfloat16s:
		x = m.convert(k, "VPSLLD $16,", m.read(k, "VPMOVZXWD", from, singles), singles, singles)
	case t.signed:
		return m.read(k, "VPMOVSX"+intSuffix(t.size)+intSuffix(k.laneBits/8), from, m.bytes)
	default:
		return m.read(k, "VPMOVZX"+intSuffix(t.size)+intSuffix(k.laneBits/8), from, m.bytes)
	}
	if k.laneBits == 64 {
		x = m.convert(k, "VCVTPS2PD", x, singles, m.bytes)
	}
	return x
}

func (m x86) store(k *kernel, t elemType, x value, to address) {
	switch {
	case 8*t.size == k.laneBits:
		m.write(k, "VMOVUPS", x, m.bytes, to)
	case t == float32s:
		m.write(k, "VMOVUPS", m.convert(k, m.either("VCVTPD2PSY", "VCVTPD2PS"), x, m.bytes, m.bytes/2), m.bytes/2, to)
	case t == float16s:
		m.write(k, "VCVTPS2PH $0,", x, m.bytes, to)
	case m.wide():
		m.write(k, "VPMOV"+intSuffix(k.laneBits/8)+intSuffix(t.size), x, m.bytes, to)
	default:
		m.storeLowBytes(k, t.size, x, to)
	}
}

func (m x86) stream(k *kernel, x value, to address) { m.write(k, "VMOVNTPS", x, m.bytes, to) }

func (x86) fence() string { return "SFENCE" }

// storeLowBytes packs each half of x, and joins the two.
func (m x86) storeLowBytes(k *kernel, size int, x value, to address) {
	var order [2]uint64
	half := size * k.lanes() / 2
	for i := range half {
		order[0] |= uint64(i/size*k.laneBits/8+i%size) << (8 * i)
	}
	join := func(name string, a, b value, bytes int) value {
		return k.compute(step{reuses: []int{0, 1}, text: func(d int, r []int) string {
			return fmt.Sprintf("%s %s, %s, %s", name, sized(r[1], bytes), sized(r[0], bytes), sized(d, bytes))
		}}, a, b)
	}
	x = join("VPSHUFB", x, k.sixteenBytes(order), 32)
	x = join("VPUNPCKL"+unpackSuffix(half), x, m.convert(k, "VEXTRACTI128 $1,", x, 32, 16), 16)
	m.write(k, map[int]string{2: "VMOVD", 4: "VMOVQ", 8: "VMOVUPS"}[half], x, 16, to)
}

func (m x86) widen(k *kernel, x value) [2]value {
	half := m.bytes / 2
	upper := m.convert(k, m.either("VEXTRACTI128", "VEXTRACTI64X4")+" $1,", x, m.bytes, half)
	return [2]value{m.convert(k, "VCVTPS2PD", x, half, m.bytes), m.convert(k, "VCVTPS2PD", upper, half, m.bytes)}
}

func (m x86) splat(k *kernel, size int, from pointer) value {
	return m.read(k, "VPBROADCAST"+intSuffix(size), address{base: from}, m.bytes)
}

func (m x86) loadPart(k *kernel, x value, part int, from pointer) value {
	if part == 0 {
		return m.read(k, "VMOVUPS", address{base: from}, 16)
	}
	return k.compute(step{reuses: []int{0}, text: func(d int, r []int) string {
		return fmt.Sprintf("%s $%d, %s, %s, %s", m.either("VINSERTI128", "VINSERTI32X4"), part, m.memory(address{base: from}), m.vector(r[0]), m.vector(d))
	}}, x)
}

var x86Pointers = strings.Fields("AX BX CX DX SI DI R8 R9 R10 R11 R12 R13")

func (x86) memory(a address) string { return fmt.Sprintf("%d(%s)", a.offset, x86Pointers[a.base]) }

func (x86) enter(bool) string { return "MOVQ p+0(FP), " + x86Pointers[arguments] }
func (x86) leave() string     { return "VZEROUPPER\nRET" }

func (m x86) constant(register, offset int) string {
	return fmt.Sprintf("%s pool<>+%d(SB), %s", m.either("VBROADCASTI128", "VBROADCASTI32X4"), offset, m.vector(register))
}

func (m x86) copyVector(to, from int) string {
	return "VMOVAPS " + m.vector(from) + ", " + m.vector(to)
}

func (x86) fetch(to, base pointer, offset string) string {
	return fmt.Sprintf("MOVQ %s(%s), %s", offset, x86Pointers[base], x86Pointers[to])
}

func (x86) copyPointer(to, from pointer) string {
	return "MOVQ " + x86Pointers[from] + ", " + x86Pointers[to]
}
func (x86) addPointer(to, from pointer) string {
	return "ADDQ " + x86Pointers[from] + ", " + x86Pointers[to]
}
func (x86) advance(p pointer, by int) string { return fmt.Sprintf("ADDQ $%d, %s", by, x86Pointers[p]) }

func (x86) jumpIf(p pointer, c condition, n int, label string) string {
	return fmt.Sprintf("CMPQ %s, $%d\nJ%s %s", x86Pointers[p], n, c, label)
}
