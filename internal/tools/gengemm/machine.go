package main

// An encoding is how elements lie in memory. Its name is that of an elem.Type.
type encoding struct {
	name string
	size int
}

var (
	float32s  = encoding{"Float32", 4}
	float64s  = encoding{"Float64", 8}
	bfloat16s = encoding{"BFloat16", 2}
	float16s  = encoding{"Float16", 2}
	int8s     = encoding{"Int8", 1}
)

// An isa is an instruction set, and the shapes that fill its registers.
type isa struct {
	name    string
	bytes   int // in a vector
	vectors int // across a tile
	fewRows int // the most that a sweep or a dot kernel takes
	machine func(f *file, sums encoding) machine
}

// An address is base + index*scale + offset. The index may be empty.
type address struct {
	base, index   string
	scale, offset int
}

func at(base string) address { return address{base: base} }

func (a address) plus(offset int) address {
	a.offset += offset
	return a
}

// A cursor is a place in each of several consecutive rows.
type cursor struct {
	rows  []address
	bases []string // the registers that move it along the rows
}

// A machine emits instructions. General registers are names, and vector registers
// are numbers. Every vector holds elements of the type in which sums are made.
type machine interface {
	begin(name string)
	end()

	// field loads a word of the tile.
	field(name string) string
	copyOf(r string) string
	cursor(first, stride string, rows int) cursor
	add(dst, src string, scale int)
	addConstant(dst string, n int)
	// jumpIf compares r with n. The relation is LT, GE or EQ.
	jumpIf(r, relation string, n int, label string)
	jumpUnless(flag, label string)
	prefetch(a address, level int)
	// fetchWeights prefetches some bytes of B, as the tile's flag once says. A kernel may use it once.
	fetchWeights(a address, bytes int)

	zero(v int)
	// load widens one vector's elements.
	load(v int, from encoding, a address)
	store(v int, a address)
	// loadPart and storePart touch only the lanes within the tile's columns. They need
	// preparePart first.
	preparePart()
	loadPart(v int, a address)
	storePart(v int, a address)
	// keep clears the lanes of v in which the vector at mask is zero.
	keep(v int, mask address)
	// loadScalar readies one element for multiplyAddScalar.
	loadScalar(v int, a address)

	multiplyAdd(sum, x, y int)
	multiplyAddScalar(sum, x, scalar int)
	addTo(sum, x int)

	// total adds up the lanes of each of the four vectors from v on, always in the same
	// order. It returns registers whose first 16 bytes hold the totals. It may use spare.
	total(v, spare int) []int
	// addTo16 and store16 work on the first 16 bytes of v.
	addTo16(v int, a address, spare int)
	store16(v int, a address)

	// stripRows is how many rows turn takes.
	stripRows() int
	// turn stores 16 bytes of each of src's rows as columns at dst, and moves dst past them.
	turn(src cursor, dst, stride string)
}

// zipIntoColumns transposes the square of 16-byte rows in the registers from 0 on, and
// returns where its columns are. zip interleaves the S (4-byte) or D (8-byte) parts of two
// registers into two more.
func zipIntoColumns(of encoding, zip func(width string, a, b, into int)) []int {
	if of == float64s {
		zip("D", 0, 1, 2)
		return []int{2, 3}
	}
	zip("S", 0, 1, 4)
	zip("S", 2, 3, 6)
	zip("D", 4, 6, 0)
	zip("D", 5, 7, 2)
	return []int{0, 1, 2, 3}
}
