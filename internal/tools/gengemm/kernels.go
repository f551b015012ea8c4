package main

import (
	"fmt"
	"strings"
)

// These agree with the constants of package kernels.
const (
	tileRows   = 6
	fewVectors = 4 // across a sweep, and the columns of a dot kernel
	cacheLine  = 64
)

// An emitter writes the kernels of one instruction set that sum in one type.
// The comments on kernels.tiling say what each does.
type emitter struct {
	*file
	machine
	set   isa
	sums  encoding
	lanes int
}

func newEmitter(f *file, set isa, sums encoding) emitter {
	return emitter{f, set.machine(f, sums), set, sums, set.bytes / sums.size}
}

// tiling emits every kernel, and returns the Go expression that lists them.
func (e emitter) tiling(formats ...encoding) string {
	var s strings.Builder
	fmt.Fprintf(&s, "&tiling{\nsums: elem.%s, lanes: %d, cols: %d, stripRows: %d,\n", e.sums.name, e.lanes, e.lanes*e.set.vectors, e.stripRows())
	fmt.Fprintf(&s, "strip: %s,\nwhole: %s,\nedges: [tileRows][]func(*tile){\n", e.strip(), e.tile(tileRows, e.set.vectors, false))
	for rows := 1; rows <= tileRows; rows++ {
		fmt.Fprintf(&s, "%s,\n", list(e.set.vectors, func(width int) string { return e.tile(rows, width, true) }))
	}
	s.WriteString("},\nreaders: readers{\n")
	for _, b := range formats {
		fmt.Fprintf(&s, "elem.%s: {\npack: %s,\n", b.name, e.pack(b))
		fmt.Fprintf(&s, "sweeps: []func(*tile)%s,\n", list(e.set.fewRows, func(rows int) string { return e.sweep(b, rows) }))
		fmt.Fprintf(&s, "dots: []func(*tile)%s,\n},\n", list(e.set.fewRows, func(rows int) string { return e.dot(b, rows) }))
	}
	return s.String() + "},\n}"
}

func list(n int, item func(int) string) string {
	var items []string
	for i := 1; i <= n; i++ {
		items = append(items, item(i))
	}
	return "{" + strings.Join(items, ", ") + "}"
}

func (e emitter) function(kind string, b encoding, body func()) string {
	name := kind + b.name + e.set.name
	e.begin(name)
	body()
	e.end()
	return name
}

// countDown emits: do { body; r -= step } while r >= step.
func (e emitter) countDown(label, r string, step int, body func()) {
	e.label(label)
	body()
	e.addConstant(r, -step)
	e.jumpIf(r, "GE", step, label)
}

func (e emitter) advance(c cursor, bytes int) {
	for _, base := range c.bases {
		e.addConstant(base, bytes)
	}
}

func (e emitter) zeroAll(n int) {
	for v := range n {
		e.zero(v)
	}
}

// A grid is rows by width vectors of C, in the registers from 0 on.
type grid struct {
	emitter
	rows, width int
	ragged      bool // the last vector of a row may be partial
}

func (g grid) loadVector(dst, v int, row address) {
	if a := row.plus(v * g.set.bytes); g.ragged && v == g.width-1 {
		g.loadPart(dst, a)
	} else {
		g.load(dst, g.sums, a)
	}
}

// each visits the sums, with the address of their row. It moves c.
func (g grid) each(c, ldc string, visit func(sum, v int, row address)) {
	for row := range g.rows {
		if row > 0 {
			g.add(c, ldc, 1)
		}
		for v := range g.width {
			visit(row*g.width+v, v, at(c))
		}
	}
}

// finish stores the sums at c, or adds them to what is there.
func (g grid) finish(c, ldc string) {
	spare := g.rows * g.width
	g.jumpUnless("accumulate", "store")
	g.each(g.copyOf(c), ldc, func(sum, v int, row address) {
		g.loadVector(spare, v, row)
		g.addTo(sum, spare)
	})
	g.label("store")
	g.each(c, ldc, func(sum, v int, row address) {
		if a := row.plus(v * g.set.bytes); g.ragged && v == g.width-1 {
			g.storePart(sum, a)
		} else {
			g.store(sum, a)
		}
	})
}

// tile keeps part of C in registers while it runs along k. Every element is one chain
// of fused multiply-adds, so neither the tile's shape nor the instruction set shows in it.
func (e emitter) tile(rows, width int, ragged bool) string {
	kind := "tile"
	if ragged {
		kind = fmt.Sprintf("edge%dx%d", rows, width)
	}
	return e.function(kind, e.sums, func() {
		g := grid{e, rows, width, ragged}
		if ragged {
			e.preparePart()
		}
		a := e.cursor(e.field("a"), e.field("lda"), rows)
		b, ldb, k, c, ldc := e.field("b"), e.field("ldb"), e.field("k"), e.field("c"), e.field("ldc")
		e.zeroAll(rows * width)
		rowOfB, scalar := rows*width, (rows+1)*width
		step := func(aOffset, bOffset int) {
			for v := range width {
				g.loadVector(rowOfB+v, v, at(b).plus(bOffset))
			}
			for row := range rows {
				e.loadScalar(scalar, a.rows[row].plus(aOffset))
				for v := range width {
					e.multiplyAddScalar(row*width+v, rowOfB+v, scalar)
				}
			}
		}
		if !ragged {
			g.each(e.copyOf(c), ldc, func(_, v int, row address) {
				if v*e.set.bytes%cacheLine == 0 {
					e.prefetch(row.plus(v*e.set.bytes), 1)
				}
			})
			e.unrolled(k, a, b, step)
		}
		e.countDown("step", k, 1, func() {
			step(0, 0)
			e.add(b, ldb, 1)
			e.advance(a, e.sums.size)
		})
		if !ragged {
			e.label("multiplied")
		}
		g.finish(c, ldc)
	})
}

// unrolled emits the main loop of a whole tile, whose B is a packed panel.
// Each turn also prefetches a little of what later tiles will need from A.
func (e emitter) unrolled(k string, a cursor, b string, step func(aOffset, bOffset int)) {
	const steps, lead = 4, 8
	rowBytes, ahead := e.set.vectors*e.set.bytes, e.field("ahead")
	e.jumpIf(k, "LT", steps, "step")
	e.countDown("unrolled", k, steps, func() {
		e.prefetch(at(ahead), 2)
		for i := range steps {
			for line := 0; line < rowBytes; line += cacheLine {
				e.prefetch(at(b).plus((i+lead)*rowBytes+line), 1)
			}
			step(i*e.sums.size, i*rowBytes)
		}
		e.addConstant(b, steps*rowBytes)
		e.addConstant(ahead, steps*e.sums.size)
		e.advance(a, steps*e.sums.size)
	})
	e.jumpIf(k, "EQ", 0, "multiplied")
}

// sweep makes the same chains as tile, but reads B where it lies.
func (e emitter) sweep(from encoding, rows int) string {
	return e.function(fmt.Sprint("sweep", rows), from, func() {
		g := grid{e, rows, fewVectors, false}
		scalars, weights := rows*fewVectors, rows*(fewVectors+1)
		vectorBytes := e.lanes * from.size
		left, top, cols, ldb, ahead := e.field("b"), e.field("c"), e.field("cols"), e.field("ldb"), e.field("ahead")
		e.countDown("columns", cols, fewVectors*e.lanes, func() {
			unused := e.unused
			e.zeroAll(rows * fewVectors)
			e.jumpUnless("resume", "begin")
			g.each(e.copyOf(top), e.field("ldc"), func(sum, v int, row address) { g.loadVector(sum, v, row) })
			e.label("begin")
			e.unused = unused
			a, b := e.cursor(e.field("a"), e.field("lda"), rows), e.copyOf(left)
			e.countDown("step", e.field("k"), 1, func() {
				for row := range rows {
					e.loadScalar(scalars+row, a.rows[row])
				}
				e.fetchWeights(address{b, ahead, 1, 0}, fewVectors*vectorBytes)
				for v := range fewVectors {
					e.load(weights, from, at(b).plus(v*vectorBytes))
					for row := range rows {
						e.multiplyAddScalar(row*fewVectors+v, weights, scalars+row)
					}
				}
				e.add(b, ldb, 1)
				e.advance(a, e.sums.size)
			})
			e.unused = unused
			g.finish(e.copyOf(top), e.field("ldc"))
			e.addConstant(left, fewVectors*vectorBytes)
			e.addConstant(top, fewVectors*e.set.bytes)
		})
	})
}

// dot multiplies rows of A by four stored rows of B at a time, with a chain in each lane.
func (e emitter) dot(from encoding, rows int) string {
	return e.function(fmt.Sprint("dot", rows), from, func() {
		inputs, weights := rows*fewVectors, rows*(fewVectors+1)
		vectorBytes := e.lanes * from.size
		first, top, cols, ldb, ahead := e.field("b"), e.field("c"), e.field("cols"), e.field("ldb"), e.field("ahead")
		e.countDown("columns", cols, fewVectors, func() {
			unused := e.unused
			e.zeroAll(rows * fewVectors)
			a, b := e.cursor(e.field("a"), e.field("lda"), rows), e.cursor(e.copyOf(first), ldb, fewVectors)
			step := func(loaded func(v int)) {
				for row := range rows {
					e.load(inputs+row, e.sums, a.rows[row])
					loaded(inputs + row)
				}
				for col := range fewVectors {
					e.load(weights, from, b.rows[col])
					loaded(weights)
					for row := range rows {
						e.multiplyAdd(row*fewVectors+col, weights, inputs+row)
					}
				}
			}
			k, aheadStep := e.field("k"), e.field("aheadStep")
			e.countDown("step", k, e.lanes, func() {
				e.fetchWeights(at(ahead), fewVectors*vectorBytes)
				e.add(ahead, aheadStep, 1)
				step(func(int) {})
				e.advance(a, e.set.bytes)
				e.advance(b, vectorBytes)
			})

			// A ragged end is a last vector that overlaps the one before, less the overlap.
			e.jumpIf(k, "EQ", 0, "multiplied")
			e.addConstant(k, -e.lanes)
			for _, base := range a.bases {
				e.add(base, k, e.sums.size)
			}
			for _, base := range b.bases {
				e.add(base, k, from.size)
			}
			mask := e.field("mask")
			step(func(v int) { e.keep(v, at(mask)) })

			e.label("multiplied")
			e.unused = unused
			e.storeTotals(rows, top)
			e.add(first, ldb, fewVectors)
			e.addConstant(top, fewVectors*e.sums.size)
		})
	})
}

// storeTotals is grid.finish for a dot kernel.
func (e emitter) storeTotals(rows int, top string) {
	spare, ldc := rows*fewVectors, e.field("ldc")
	var totals [][]int
	for row := range rows {
		totals = append(totals, e.total(row*fewVectors, spare))
	}
	each := func(visit func(v int, a address)) {
		c := e.copyOf(top)
		for _, row := range totals {
			for i, v := range row {
				visit(v, at(c).plus(16*i))
			}
			e.add(c, ldc, 1)
		}
	}
	e.jumpUnless("accumulate", "store")
	each(func(v int, a address) { e.addTo16(v, a, spare) })
	e.label("store")
	each(e.store16)
}

// pack reads along the rows, as the hardware prefetcher likes.
func (e emitter) pack(from encoding) string {
	return e.function("pack", from, func() {
		src, dst, ldb, ldc, panelStep := e.field("b"), e.field("c"), e.field("ldb"), e.field("ldc"), e.field("panelStep")
		e.countDown("row", e.field("k"), 1, func() {
			b, c := e.copyOf(src), e.copyOf(dst)
			e.countDown("panel", e.field("cols"), e.set.vectors*e.lanes, func() {
				for v := range e.set.vectors {
					e.load(v, from, at(b).plus(v*e.lanes*from.size))
				}
				for v := range e.set.vectors {
					e.store(v, at(c).plus(v*e.set.bytes))
				}
				e.addConstant(b, e.set.vectors*e.lanes*from.size)
				e.add(c, panelStep, 1)
			})
			e.add(src, ldb, 1)
			e.add(dst, ldc, 1)
		})
	})
}

func (e emitter) strip() string {
	return e.function("strip", e.sums, func() {
		src, dst, ldc := e.cursor(e.field("b"), e.field("ldb"), e.stripRows()), e.field("c"), e.field("ldc")
		e.countDown("turn", e.field("cols"), 16/e.sums.size, func() {
			e.turn(src, dst, ldc)
			e.advance(src, 16)
		})
	})
}
