package main

import (
	"fmt"
	"strings"
)

// neon is arm64's vector unit. Go's assembler knows few of its instructions, so they
// are written as words, each with its name and registers in a comment.
type neon struct{}

func (neon) name() string                    { return "NEON" }
func (neon) vectorBytes() int                { return 16 }
func (neon) registers() (vectors, masks int) { return 32, 0 }

// An encoding is an instruction with its registers and the size of a lane left zero.
type encoding struct {
	name string
	bits int
}

var neonInstructions = map[opcode]encoding{
	opAdd: {"fadd", 0x4e20d400}, opSub: {"fsub", 0x4ea0d400}, opMul: {"fmul", 0x6e20dc00}, opDiv: {"fdiv", 0x6e20fc00},
	opSqrt: {"fsqrt", 0x6ea1f800}, opMulAdd: {"fmla", 0x4e20cc00}, opMulSub: {"fmls", 0x4ea0cc00},
	opFloor: {"frintm", 0x4e219800}, opTrunc: {"frintz", 0x4ea19800},
	opLesser: {"fmin", 0x4ea0f400}, opGreater: {"fmax", 0x4e20f400}, opMin: {"fmin", 0x4ea0f400}, opMax: {"fmax", 0x4e20f400},
	opEqual: {"fcmeq", 0x4e20e400}, opLess: {"fcmgt", 0x6ea0e400}, opLessEqual: {"fcmge", 0x6e20e400},
	opToFloat: {"scvtf", 0x4e21d800}, opToInt: {"fcvtzs", 0x4ea1b800},
	opIntAdd: {"add", 0x4e208400}, opIntSub: {"sub", 0x6e208400}, opIntMul: {"mul", 0x4e209c00},
	opIntEqual: {"cmeq", 0x6e208c00}, opIntGreater: {"cmgt", 0x4e203400},
	opIntMin: {"smin", 0x4e206c00}, opIntMax: {"smax", 0x4e206400}, opUintMin: {"umin", 0x6e206c00}, opUintMax: {"umax", 0x6e206400},
	opZipLow: {"zip1", 0x4e003800}, opZipHigh: {"zip2", 0x4e007800},
	opAnd: {"and", 0x4e201c00}, opOr: {"orr", 0x4ea01c00}, opXor: {"eor", 0x6e201c00}, opPick: {"bsl", 0x6e601c00},
}

func (neon) has(op opcode, laneBits int) bool {
	switch op {
	case opIntMul, opIntMin, opIntMax, opUintMin, opUintMax:
		return laneBits < 64
	}
	return neonInstructions[op].bits != 0
}

// word writes e with the destination and then the sources.
func (e encoding) word(registers ...int) string {
	var names []string
	for i, r := range registers {
		e.bits |= r << []int{0, 5, 16}[i]
		names = append(names, fmt.Sprint("v", r))
	}
	return fmt.Sprintf("WORD $%#08x // %s %s", e.bits, e.name, strings.Join(names, ", "))
}

func (m neon) apply(k *kernel, op opcode, args ...value) value {
	e := neonInstructions[op]
	switch {
	case op < opIntAdd:
		e.bits |= k.laneBits / 64 << 22
	case op < opAnd:
		e.bits |= log2(k.laneBits/8) << 22
	}
	switch op {
	case opLess, opLessEqual:
		return e.apply(k, args[1], args[0])
	case opMulAdd, opMulSub:
		return m.overwrite(k, e, args[2], args[0], args[1])
	case opPick:
		return m.overwrite(k, e, args...)
	}
	return e.apply(k, args...)
}

func (e encoding) apply(k *kernel, args ...value) value {
	return k.compute(step{reuses: []int{0, 1}[:len(args)], text: func(d int, r []int) string { return e.word(append([]int{d}, r...)...) }}, args...)
}

// overwrite applies an instruction whose first operand is also its destination.
func (m neon) overwrite(k *kernel, e encoding, args ...value) value {
	return k.compute(step{reuses: []int{0}, text: func(d int, r []int) (text string) {
		if d != r[0] {
			text = m.copyVector(d, r[0]) + "\n"
		}
		return text + e.word(d, r[1], r[2])
	}}, args...)
}

func (neon) shift(k *kernel, x value, left int) value {
	if left < 0 {
		return encoding{fmt.Sprint("ushr #", -left), 0x6f000400 | (2*k.laneBits+left)<<16}.apply(k, x)
	}
	return encoding{fmt.Sprint("shl #", left), 0x4f005400 | (k.laneBits+left)<<16}.apply(k, x)
}

// move loads or stores so many bytes. The offset is a multiple of that.
func (neon) move(load bool, bytes, register int, at address) string {
	name := []string{"", "", "FMOVS", "FMOVD", "FMOVQ"}[log2(bytes)]
	switch {
	case name == "" && load:
		return fmt.Sprintf("WORD $%#08x // ldr of %d bytes v%d", 0x3d400000|log2(bytes)<<30|at.offset/bytes<<10|int(at.base)<<5|register, bytes, register)
	case name == "":
		return fmt.Sprintf("WORD $%#08x // str of %d bytes v%d", 0x3d000000|log2(bytes)<<30|at.offset/bytes<<10|int(at.base)<<5|register, bytes, register)
	case load:
		return fmt.Sprintf("%s %d(R%d), F%d", name, at.offset, at.base, register)
	}
	return fmt.Sprintf("%s F%d, %d(R%d)", name, register, at.offset, at.base)
}

// bytesOf returns the memory that a load or store of t covers.
func (k *kernel) bytesOf(t elemType) int {
	if k.single {
		return t.size
	}
	return t.size * k.lanes()
}

func (m neon) load(k *kernel, t elemType, from address) value {
	bytes := k.bytesOf(t)
	x := k.compute(step{text: func(d int, _ []int) string { return m.move(true, bytes, d, from) }})
	for size := t.size; 8*size < k.laneBits; size *= 2 {
		switch {
		case t == bfloat16s && size == 2:
			x = encoding{"shll #16", 0x2e613800}.apply(k, x)
		case t.float:
			x = encoding{"fcvtl", 0x0e217800 | size/4<<22}.apply(k, x)
		case t.signed:
			x = encoding{"sxtl", 0x0f00a400 | 8*size<<16}.apply(k, x)
		default:
			x = encoding{"uxtl", 0x2f00a400 | 8*size<<16}.apply(k, x)
		}
	}
	return x
}

func (m neon) store(k *kernel, t elemType, x value, to address) {
	for size := k.laneBits / 16; size >= t.size; size /= 2 {
		if t.float {
			x = encoding{"fcvtn", 0x0e216800 | size/4<<22}.apply(k, x)
		} else {
			x = encoding{"xtn", 0x0e212800 | log2(size)<<22}.apply(k, x)
		}
	}
	bytes := k.bytesOf(t)
	k.perform(step{text: func(_ int, r []int) string { return m.move(false, bytes, r[0], to) }}, x)
}

func (neon) widen(k *kernel, x value) [2]value {
	return [2]value{encoding{"fcvtl", 0x0e617800}.apply(k, x), encoding{"fcvtl2", 0x4e617800}.apply(k, x)}
}

func (neon) splat(k *kernel, size int, from pointer) value {
	return k.compute(step{text: func(d int, _ []int) string {
		return fmt.Sprintf("VLD1R (R%d), [V%d.%s]", from, d, []string{"B16", "H8", "S4", "D2"}[log2(size)])
	}})
}

func (m neon) loadPart(k *kernel, _ value, _ int, from pointer) value {
	return m.load(k, words[log2(k.laneBits/8)], address{base: from})
}

// neonPool holds the address of the constants.
const neonPool pointer = 15

func (neon) enter(needsPool bool) string {
	text := fmt.Sprintf("MOVD p+0(FP), R%d", arguments)
	if needsPool {
		text += fmt.Sprintf("\nMOVD $pool<>(SB), R%d", neonPool)
	}
	return text
}

func (neon) leave() string { return "RET" }

func (m neon) constant(register, offset int) string {
	return m.move(true, 16, register, address{neonPool, offset})
}

func (neon) copyVector(to, from int) string { return fmt.Sprintf("VMOV V%d.B16, V%d.B16", from, to) }

func (neon) fetch(to, base pointer, offset string) string {
	return fmt.Sprintf("MOVD %s(R%d), R%d", offset, base, to)
}

func (neon) copyPointer(to, from pointer) string { return fmt.Sprintf("MOVD R%d, R%d", from, to) }
func (neon) addPointer(to, from pointer) string  { return fmt.Sprintf("ADD R%d, R%d", from, to) }
func (neon) advance(p pointer, by int) string    { return fmt.Sprintf("ADD $%d, R%d", by, p) }

func (neon) jumpIf(p pointer, c condition, n int, label string) string {
	return fmt.Sprintf("CMP $%d, R%d\nB%s %s", n, p, c, label)
}
