package main

import (
	"fmt"
	"math/bits"
)

var neon = isa{"NEON", 16, 4, 6, func(f *file, sums encoding) machine { return &arm{file: f, sums: sums} }}

// arm is NEON. R0 holds the tile. R1 and V31 are for use within one method.
type arm struct {
	*file
	sums encoding
	// clamps holds the offset of each lane of a partial vector. Lanes past the last
	// column repeat it, so they compute its value again and store it in its place.
	clamps []string
}

// word emits an instruction that Go's assembler lacks, with registers n and m as sources.
func (x *arm) word(name string, code, m, n, dst int) {
	x.emit("WORD $0x%08x // %s into V%d", code|m<<16|n<<5|dst, name, dst)
}

// float is word for an instruction in which bit 22 chooses float64.
func (x *arm) float(name string, code, m, n, dst int) {
	x.word(name, code|x.sums.size/8<<22, m, n, dst)
}

// letter names a lane of sums, and arrangement all of them.
func (x *arm) letter() string { return map[int]string{4: "S", 8: "D"}[x.sums.size] }

func arrangement(letter string) string { return map[string]string{"S": "S4", "D": "D2"}[letter] }

func (x *arm) memory(a address) string {
	if a.index != "" {
		x.emit("ADD %s<<%d, %s, R1", a.index, bits.TrailingZeros(uint(a.scale)), a.base)
		a.base = "R1"
	}
	return fmt.Sprintf("%d(%s)", a.offset, a.base)
}

func (x *arm) begin(name string) {
	x.open(name, "R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12 R13 R14 R15 R16 R17 R19 R20 R21 R22 R23 R24 R25")
	x.emit("MOVD t+0(FP), R0")
}

func (x *arm) end() { x.emit("RET") }

func (x *arm) field(name string) string { return x.copyOf("tile_" + name + "(R0)") }

func (x *arm) copyOf(src string) string {
	r := x.register()
	x.emit("MOVD %s, %s", src, r)
	return r
}

func (x *arm) cursor(first, stride string, rows int) (c cursor) {
	for row := range rows {
		if row > 0 {
			first = x.register()
			x.emit("ADD %s, %s, %s", stride, c.bases[row-1], first)
		}
		c.rows, c.bases = append(c.rows, at(first)), append(c.bases, first)
	}
	return c
}

func (x *arm) add(dst, src string, scale int) {
	x.emit("ADD %s<<%d, %s", src, bits.TrailingZeros(uint(scale)), dst)
}

func (x *arm) addConstant(dst string, n int) {
	if n < 0 {
		x.emit("SUB $%d, %s", -n, dst)
	} else {
		x.emit("ADD $%d, %s", n, dst)
	}
}

func (x *arm) jumpIf(r, relation string, n int, label string) {
	x.emit("CMP $%d, %s", n, r)
	x.emit("B%s %s", relation, label)
}

func (x *arm) jumpUnless(flag, label string) {
	x.emit("MOVBU tile_%s(R0), R1", flag)
	x.emit("CBZ R1, %s", label)
}

func (x *arm) prefetch(a address, level int) { x.emit("PRFM %s, PLDL%dKEEP", x.memory(a), level) }

func (x *arm) fetchWeights(a address, bytes int) {
	for line := 0; line < bytes; line += cacheLine {
		x.prefetch(a.plus(line), 2)
	}
}

func (x *arm) zero(v int) { x.emit("VMOVI $0, V%d.B16", v) }

func (x *arm) load(v int, from encoding, a address) {
	letter := map[int]string{4: "S", 8: "D", 16: "Q"}[16/x.sums.size*from.size]
	x.emit("FMOV%s %s, F%d", letter, x.memory(a), v)
	switch from {
	case bfloat16s:
		x.word("SHLL #16", 0x2e613800, 0, v, v)
	case float16s:
		x.word("FCVTL", 0x0e217800, 0, v, v)
	case int8s:
		x.word("SXTL of bytes", 0x0f08a400, 0, v, v)
		x.word("SXTL of halfwords", 0x0f10a400, 0, v, v)
		x.word("SCVTF", 0x4e21d800, 0, v, v)
	}
}

func (x *arm) store(v int, a address) { x.emit("FMOVQ F%d, %s", v, x.memory(a)) }

func (x *arm) preparePart() {
	lanes, last := 16/x.sums.size, x.field("cols")
	x.addConstant(last, -1)
	x.emit("AND $%d, %s", lanes-1, last)
	x.clamps = nil
	for lane := range lanes {
		r := x.copyOf(fmt.Sprint("$", lane))
		x.emit("CMP %s, %s", r, last)
		x.emit("CSEL LT, %s, %s, %s", last, r, r)
		x.emit("LSL $%d, %s", bits.TrailingZeros(uint(x.sums.size)), r)
		x.clamps = append(x.clamps, r)
	}
}

// eachLane points R1 at each lane of the partial vector at a.
func (x *arm) eachLane(a address, visit func(lane int)) {
	for lane, clamp := range x.clamps {
		x.emit("ADD %s, %s, R1", clamp, a.base)
		if a.offset > 0 {
			x.addConstant("R1", a.offset)
		}
		visit(lane)
	}
}

func (x *arm) loadPart(v int, a address) {
	x.eachLane(a, func(lane int) { x.emit("VLD1 (R1), V%d.%s[%d]", v, x.letter(), lane) })
}

func (x *arm) storePart(v int, a address) {
	x.eachLane(a, func(lane int) { x.emit("VST1 V%d.%s[%d], (R1)", v, x.letter(), lane) })
}

func (x *arm) keep(v int, mask address) {
	x.load(31, x.sums, mask)
	x.emit("VAND V31.B16, V%d.B16, V%d.B16", v, v)
}

func (x *arm) loadScalar(v int, a address) { x.emit("FMOV%s %s, F%d", x.letter(), x.memory(a), v) }

func (x *arm) multiplyAdd(sum, a, b int) {
	lanes := arrangement(x.letter())
	x.emit("VFMLA V%d.%s, V%d.%s, V%d.%s", a, lanes, b, lanes, sum, lanes)
}

func (x *arm) multiplyAddScalar(sum, a, scalar int) {
	x.float("FMLA by lane 0", 0x4f801000, scalar, a, sum)
}

func (x *arm) addTo(sum, v int) { x.float("FADD", 0x4e20d400, v, sum, sum) }

func (x *arm) total(v, _ int) []int {
	addPairs := func(a, b int) { x.float("FADDP", 0x6e20d400, b, a, a) }
	addPairs(v, v+1)
	addPairs(v+2, v+3)
	if x.sums == float64s {
		return []int{v, v + 2}
	}
	addPairs(v, v+2)
	return []int{v}
}

func (x *arm) addTo16(v int, a address, spare int) {
	x.load(spare, x.sums, a)
	x.addTo(v, spare)
}

func (x *arm) store16(v int, a address) { x.store(v, a) }

func (x *arm) stripRows() int { return 16 / x.sums.size }

func (x *arm) turn(src cursor, dst, stride string) {
	for i, row := range src.rows {
		x.load(i, x.sums, row)
	}
	zip := func(width string, a, b, into int) {
		lanes := arrangement(width)
		for half := range 2 {
			x.emit("VZIP%d V%d.%s, V%d.%s, V%d.%s", half+1, b, lanes, a, lanes, into+half, lanes)
		}
	}
	for _, v := range zipIntoColumns(x.sums, zip) {
		x.store(v, at(dst))
		x.add(dst, stride, 1)
	}
}
