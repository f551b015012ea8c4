package main

import "fmt"

var (
	avx2   = isa{"AVX2", 32, 2, 3, func(f *file, sums encoding) machine { return newX86(f, sums, "Y") }}
	avx512 = isa{"AVX512", 64, 4, 6, func(f *file, sums encoding) machine { return newX86(f, sums, "Z") }}
)

// x86 is AVX2 or AVX-512. Operands are in Go's order, with the destination last.
// AX holds the tile, and Y15 or K1 the mask of a partial vector.
type x86 struct {
	*file
	sums   encoding
	v      string // the letter of a whole vector
	suffix string // of an instruction on sums: S or D
}

func newX86(f *file, sums encoding, v string) x86 {
	return x86{f, sums, v, map[encoding]string{float32s: "S", float64s: "D"}[sums]}
}

func (x86) memory(a address) string {
	if a.index == "" {
		return fmt.Sprintf("%d(%s)", a.offset, a.base)
	}
	return fmt.Sprintf("%d(%s)(%s*%d)", a.offset, a.base, a.index, a.scale)
}

// on emits an instruction on three vector registers of one size.
func (x x86) on(instruction, size string, b, a, dst int) {
	x.emit("%s %s%d, %s%d, %s%d", instruction, size, b, size, a, size, dst)
}

func (x x86) begin(name string) {
	x.open(name, "BX CX DX SI DI R8 R9 R10 R11 R12 R13 R14 R15")
	x.emit("MOVQ t+0(FP), AX")
}

// end leaves the vector registers as Go's SSE code needs them.
func (x x86) end() {
	x.emit("VZEROUPPER")
	x.emit("RET")
}

func (x x86) field(name string) string { return x.copyOf("tile_" + name + "(AX)") }

func (x x86) copyOf(src string) string {
	r := x.register()
	x.emit("MOVQ %s, %s", src, r)
	return r
}

// cursor uses one register for each three rows.
func (x x86) cursor(first, stride string, rows int) (c cursor) {
	for row := range rows {
		if row%3 != 0 {
			c.rows = append(c.rows, address{first, stride, row % 3, 0})
			continue
		}
		if row > 0 {
			first = x.register()
			x.emit("LEAQ %s, %s", x.memory(c.rows[row-1]), first)
			x.add(first, stride, 1)
		}
		c.rows, c.bases = append(c.rows, at(first)), append(c.bases, first)
	}
	return c
}

func (x x86) add(dst, src string, scale int) {
	if scale == 1 {
		x.emit("ADDQ %s, %s", src, dst)
	} else {
		x.emit("LEAQ (%s)(%s*%d), %s", dst, src, scale, dst)
	}
}

func (x x86) addConstant(dst string, n int) { x.emit("ADDQ $%d, %s", n, dst) }

func (x x86) jumpIf(r, relation string, n int, label string) {
	x.emit("CMPQ %s, $%d", r, n)
	x.emit("J%s %s", relation, label)
}

func (x x86) jumpUnless(flag, label string) {
	x.emit("CMPB tile_%s(AX), $0", flag)
	x.emit("JEQ %s", label)
}

func (x x86) prefetch(a address, level int) { x.emit("PREFETCHT%d %s", level-1, x.memory(a)) }

func (x x86) fetchWeights(a address, bytes int) {
	each := func(hint string) {
		for line := 0; line < bytes; line += cacheLine {
			x.emit("PREFETCH%s %s", hint, x.memory(a.plus(line)))
		}
	}
	x.jumpUnless("once", "cached")
	each("NTA")
	x.emit("JMP fetched")
	x.label("cached")
	each("T1")
	x.label("fetched")
}

func (x x86) zero(v int) { x.on("VXORPS", x.v, v, v, v) }

func (x x86) load(v int, from encoding, a address) {
	r, m := fmt.Sprint(x.v, v), x.memory(a)
	switch from {
	case bfloat16s:
		x.emit("VPMOVZXWD %s, %s", m, r)
		x.emit("VPSLLD $16, %s, %s", r, r)
	case float16s:
		x.emit("VCVTPH2PS %s, %s", m, r)
	case int8s:
		x.emit("VPMOVSXBD %s, %s", m, r)
		x.emit("VCVTDQ2PS %s, %s", r, r)
	default:
		x.emit("VMOVUPS %s, %s", m, r)
	}
}

func (x x86) store(v int, a address) { x.emit("VMOVUPS %s%d, %s", x.v, v, x.memory(a)) }

func (x x86) preparePart() {
	x.load(15, x.sums, at(x.field("mask")))
	if x.v == "Z" {
		x.emit("VPMOVD2M Z15, K1")
	}
}

func (x x86) loadPart(v int, a address) {
	if x.v == "Z" {
		x.emit("VMOVUPS.Z %s, K1, Z%d", x.memory(a), v)
	} else {
		x.emit("VMASKMOVPS %s, Y15, Y%d", x.memory(a), v)
	}
}

func (x x86) storePart(v int, a address) {
	if x.v == "Z" {
		x.emit("VMOVUPS Z%d, K1, %s", v, x.memory(a))
	} else {
		x.emit("VMASKMOVPS Y%d, Y15, %s", v, x.memory(a))
	}
}

func (x x86) keep(v int, mask address) {
	x.emit("VANDPS %s, %s%d, %s%d", x.memory(mask), x.v, v, x.v, v)
}

func (x x86) loadScalar(v int, a address) {
	x.emit("VBROADCASTS%s %s, %s%d", x.suffix, x.memory(a), x.v, v)
}

func (x x86) multiplyAdd(sum, a, b int) { x.on("VFMADD231P"+x.suffix, x.v, a, b, sum) }

func (x x86) multiplyAddScalar(sum, a, scalar int) { x.multiplyAdd(sum, a, scalar) }

func (x x86) addTo(sum, v int) { x.on("VADDP"+x.suffix, x.v, v, sum, sum) }

func (x x86) total(v, spare int) []int {
	// merge interleaves the halves of each 16 bytes of a and b, and adds them into a.
	merge := func(width string, a, b int) {
		x.on("VUNPCKHP"+width, x.v, b, a, spare)
		x.on("VUNPCKLP"+width, x.v, b, a, a)
		x.addTo(a, spare)
	}
	merge(x.suffix, v, v+1)
	merge(x.suffix, v+2, v+3)
	totals := []int{v, v + 2}
	if x.sums == float32s {
		merge("D", v, v+2)
		totals = totals[:1]
	}
	for _, t := range totals {
		if x.v == "Z" {
			x.emit("VEXTRACTF64X4 $1, Z%d, Y%d", t, spare)
			x.on("VADDP"+x.suffix, "Y", spare, t, t)
			x.emit("VEXTRACTF32X4 $1, Y%d, X%d", t, spare)
		} else {
			x.emit("VEXTRACTF128 $1, Y%d, X%d", t, spare)
		}
		x.on("VADDP"+x.suffix, "X", spare, t, t)
	}
	return totals
}

func (x x86) addTo16(v int, a address, _ int) {
	x.emit("VADDP%s %s, X%d, X%d", x.suffix, x.memory(a), v, v)
}

func (x x86) store16(v int, a address) { x.emit("VMOVUPS X%d, %s", v, x.memory(a)) }

func (x x86) stripRows() int { return 32 / x.sums.size }

func (x x86) turn(src cursor, dst, stride string) {
	// Loads put rows i and i+n side by side, so no shuffle crosses a register's halves.
	n := len(src.rows) / 2
	for i := range n {
		x.emit("VMOVUPS %s, X%d", x.memory(src.rows[i]), i)
		x.emit("VINSERTF128 $1, %s, Y%d, Y%d", x.memory(src.rows[i+n]), i, i)
	}
	zip := func(width string, a, b, into int) {
		x.on("VUNPCKLP"+width, "Y", b, a, into)
		x.on("VUNPCKHP"+width, "Y", b, a, into+1)
	}
	for _, v := range zipIntoColumns(x.sums, zip) {
		x.emit("VMOVUPS Y%d, (%s)", v, dst)
		x.add(dst, stride, 1)
	}
}
