package main

import (
	"fmt"
	"slices"
)

// reductions keeps sums of floats in float64, and other results of 16-bit floats in float32.
func (f *file) reductions() {
	for _, t := range slices.Concat(integers, halves, floats) {
		extreme := t
		if t.float {
			extreme = floats[t.size/8]
		}
		if extreme == float32s {
			f.columns("Sum", t, float64s, strip.sumInFours)
		} else {
			f.columns("Sum", t, t, inOrder(t.add))
		}
		f.columns("Min", t, extreme, inOrder(t.min))
		f.columns("Max", t, extreme, inOrder(t.max))
	}
}

// A strip is some neighbouring columns: so many vectors of them.
type strip struct {
	*kernel
	name                      string
	in, out                   elemType
	vectors                   int
	totals                    []value // variables
	row, rows, rowStride, dst pointer
}

// next loads a row.
func (s strip) next() (x []value) {
	for i := range s.vectors {
		x = append(x, s.load(s.in, address{s.row, i * s.bytesOf(s.in)}))
	}
	s.addPointer(s.row, s.rowStride)
	return x
}

// each repeats body while there are n rows or more.
func (s strip) each(n int, body func()) {
	label := fmt.Sprintf("%s_by_%d", s.name, n)
	s.jumpIf(s.rows, below, n, label+"_done")
	s.label(label)
	body()
	s.advance(s.rows, -n)
	s.jumpIf(s.rows, atLeast, n, label)
	s.label(label + "_done")
}

func (s strip) storeAll(totals []value) {
	for i, total := range totals {
		s.store(s.out, total, address{s.dst, i * s.bytesOf(s.out)})
	}
}

func inOrder(combine func(a, b value) value) func(strip) {
	return func(s strip) {
		for i, x := range s.next() {
			s.totals[i].set(x)
		}
		s.advance(s.rows, -1)
		s.each(1, func() {
			for i, x := range s.next() {
				s.totals[i].set(combine(s.totals[i], x))
			}
		})
		s.storeAll(s.totals[:s.vectors])
	}
}

// sumInFours adds each four rows in float32, because widening every element would take most of the time.
func (s strip) sumInFours() {
	totals := s.totals[:2*s.vectors]
	inFloat64 := func(do func()) {
		s.laneBits = 64
		do()
		s.laneBits = 32
	}
	addToTotals := func(sums []value) {
		inFloat64(func() {
			for i, sum := range sums {
				for j, half := range s.machine.widen(s.kernel, sum) {
					totals[2*i+j].set(totals[2*i+j].add(half))
				}
			}
		})
	}
	inFloat64(func() {
		for _, total := range totals {
			total.set(s.signBit())
		}
	})
	s.each(4, func() {
		sums := s.next()
		for range 3 {
			for i := range sums {
				sums[i] = sums[i].add(s.load(s.in, address{s.row, i * s.bytesOf(s.in)}))
			}
			s.addPointer(s.row, s.rowStride)
		}
		addToTotals(sums)
	})
	s.each(1, func() { addToTotals(s.next()) })
	inFloat64(func() { s.storeAll(totals) })
}

// columns emits a kernel that combines the rows of each block.
func (f *file) columns(op string, in, out elemType, combine func(strip)) {
	const unroll = 4
	k := f.newKernel(in.laneBits())
	dstBlock, srcBlock, blocks, rowStride := k.field("grid_dst"), k.field("grid_src"), k.field("grid_blocks"), k.field("grid_rowStride")
	dst, src, width := k.newPointer(), k.newPointer(), k.newPointer()
	s := strip{kernel: k, in: in, out: out, row: k.newPointer(), rows: k.newPointer(), rowStride: rowStride, dst: dst}
	for range unroll * out.laneBits() / in.laneBits() {
		s.totals = append(s.totals, k.variable())
	}
	take := func(name string, vectors int) {
		k.copyPointer(s.row, src)
		k.fetch(s.rows, "grid_rows")
		s.name, s.vectors = name, vectors
		combine(s)
		k.advance(dst, vectors*k.bytesOf(out))
		k.advance(src, vectors*k.bytesOf(in))
		k.advance(width, -vectors*k.lanes())
	}

	k.label("block")
	k.copyPointer(dst, dstBlock)
	k.copyPointer(src, srcBlock)
	k.fetch(width, "grid_width")
	k.jumpIf(width, below, unroll*k.lanes(), "narrow")
	k.label("wide")
	take("wide", unroll)
	k.jumpIf(width, atLeast, unroll*k.lanes(), "wide")
	k.jumpIf(width, atMost, 0, "next")
	k.label("narrow")
	k.jumpIf(width, atLeast, k.lanes(), "whole")
	k.copyPointer(dst, dstBlock) // the last vector overlaps the one before
	k.addField(dst, "grid_dstLast")
	k.copyPointer(src, srcBlock)
	k.addField(src, "grid_srcLast")
	k.label("whole")
	take("narrow", 1)
	k.jumpIf(width, above, 0, "narrow")
	k.label("next")
	k.addField(dstBlock, "grid_dstStride")
	k.addField(srcBlock, "grid_srcStride")
	k.repeat(blocks, 1, "block")
	f.add(k, "columns"+op+in.name, "grid", fmt.Sprintf("columnKernels[elem.%s][elem.%s].set(level, %%s, %d)", in.name, op, k.lanes()))
}
