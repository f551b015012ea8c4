package main

// A machine is an instruction set. Its methods append instructions to a kernel.
type machine interface {
	name() string
	vectorBytes() int
	// registers counts those for vectors and for masks. With none for masks, a mask is a vector.
	registers() (vectors, masks int)

	// has reports whether apply takes op on lanes of that many bits.
	has(op opcode, laneBits int) bool
	apply(k *kernel, op opcode, args ...value) value
	shift(k *kernel, x value, left int) value

	// load widens each element to a lane, and store narrows it. A float stays a float.
	load(k *kernel, t elemType, from address) value
	store(k *kernel, t elemType, x value, to address)
	// widen returns the lower and upper float32s of x as float64s.
	widen(k *kernel, x value) [2]value
	// splat puts one element in every lane of its own size.
	splat(k *kernel, size int, from pointer) value
	// loadPart sets the part'th 16 bytes of x, which is unset for part 0.
	loadPart(k *kernel, x value, part int, from pointer) value

	// These return assembly text.
	enter(needsPool bool) string
	leave() string
	constant(register, offset int) string
	copyVector(to, from int) string
	fetch(to, base pointer, offset string) string
	copyPointer(to, from pointer) string
	addPointer(to, from pointer) string
	advance(p pointer, by int) string
	jumpIf(p pointer, c condition, n int, label string) string
}

// A streamer is a machine that has to be told to write around its caches.
type streamer interface {
	// stream stores a whole vector at a multiple of its size.
	stream(k *kernel, x value, to address)
	fence() string
}

// A pointer is a general register, which holds an address or a count.
type pointer int

const (
	arguments pointer = iota // the kernel's one argument
	spare                    // for a value that is used at once
	firstFree
)

type address struct {
	base   pointer
	offset int
}

// A condition compares signed integers.
type condition string

const (
	below   condition = "LT"
	atMost  condition = "LE"
	above   condition = "GT"
	atLeast condition = "GE"
)

type opcode int

const (
	opAdd opcode = iota
	opSub
	opMul
	opDiv
	opSqrt
	opMulAdd // a·b + c, rounded once
	opMulSub // c - a·b, rounded once
	opScale  // a·2ᵇ, for a whole b
	opFloor
	opTrunc
	opLesser  // b if it is a NaN; either of two zeros
	opGreater // likewise
	opMin     // Go's min
	opMax
	opEqual // this and the next two are false for a NaN
	opLess
	opLessEqual
	opToFloat
	opToInt // toward zero, for what is in range

	opIntAdd
	opIntSub
	opIntMul
	opIntEqual
	opIntGreater
	opIntMin
	opIntMax
	opUintMin
	opUintMax
	opZipLow // interleaves the lower halves of each 16 bytes
	opZipHigh

	opAnd
	opOr
	opXor
	opAndNot // b without the bits of the mask a
	opPick   // b where the mask a is set, and c elsewhere
)

// An elemType is how elements lie in memory. Its name is package elem's.
type elemType struct {
	name          string
	size          int
	float, signed bool
}

var (
	bools     = elemType{name: "Bool", size: 1}
	int8s     = elemType{name: "Int8", size: 1, signed: true}
	int16s    = elemType{name: "Int16", size: 2, signed: true}
	int32s    = elemType{name: "Int32", size: 4, signed: true}
	int64s    = elemType{name: "Int64", size: 8, signed: true}
	uint8s    = elemType{name: "Uint8", size: 1}
	uint16s   = elemType{name: "Uint16", size: 2}
	uint32s   = elemType{name: "Uint32", size: 4}
	uint64s   = elemType{name: "Uint64", size: 8}
	float16s  = elemType{name: "Float16", size: 2, float: true}
	bfloat16s = elemType{name: "BFloat16", size: 2, float: true}
	float32s  = elemType{name: "Float32", size: 4, float: true}
	float64s  = elemType{name: "Float64", size: 8, float: true}

	words    = []elemType{uint8s, uint16s, uint32s, uint64s}
	integers = append([]elemType{int8s, int16s, int32s, int64s}, words...)
	halves   = []elemType{float16s, bfloat16s}
	floats   = []elemType{float32s, float64s}
)

// laneBits returns the width of the lanes that t is computed in.
func (t elemType) laneBits() int { return 8 * max(t.size, 4) }
