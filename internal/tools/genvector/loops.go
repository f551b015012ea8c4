package main

import "fmt"

// This file puts loops round the arithmetic. Package kernels declares their arguments.

// A mapping is a kernel that computes each element from one of each input.
type mapping struct {
	function string // as package kernels names it
	on       elemType
	laneBits int
	out      elemType
	in       []elemType
	// partial says that the body gives a NaN for what it leaves to the Go twin.
	partial bool
	body    func(k *kernel, x []value) value
}

func (f *file) mapping(m mapping) {
	k := f.newKernel(m.laneBits)
	dst, count, streams := k.field("span_dst"), k.field("span_count"), k.field("span_streams")
	var inputs, steps []pointer
	for i := range m.in {
		inputs = append(inputs, k.field(fmt.Sprintf("(span_inputs+%d)", 8*i)))
		steps = append(steps, k.field(fmt.Sprintf("(span_steps+%d)", 8*i)))
	}
	var nans value
	if m.partial {
		nans = k.variable()
		nans.set(0)
	}
	k.label("vector")
	var x []value
	for i, t := range m.in {
		x = append(x, k.load(t, address{base: inputs[i]}))
		k.addPointer(inputs[i], steps[i])
	}
	y := m.body(k, x)
	if m.partial {
		nans.set(y.isNumber().pick(nans, y))
	}
	finish := func(store func(elemType, value, address)) {
		store(m.out, y, address{base: dst})
		k.advance(dst, k.bytesOf(m.out))
		k.repeat(count, k.lanes(), "vector")
	}
	if s, ok := f.machine.(streamer); ok && 8*m.out.size == k.laneBits {
		k.jumpIf(streams, above, 0, "stream")
		finish(k.store)
		k.jumpIf(count, atMost, 0, "done")
		k.label("stream")
		finish(func(_ elemType, y value, to address) { s.stream(k, y, to) })
		k.label("done")
	} else {
		finish(k.store)
	}
	if m.partial {
		k.fetch(spare, "span_nans")
		k.store(by(k, uint32s, uint64s), nans, address{base: spare})
	}
	name := castName.Replace(m.function) + m.on.name
	f.add(k, name, "span", fmt.Sprintf("%s.set(level, elem.%s, %%s, %d, %v)", m.function, m.on.name, k.lanes(), m.partial))
}

// columns emits a kernel that combines the rows of each block, from first to last.
func (f *file) columns(op string, in, out elemType, combine func(a, b value) value) {
	const unroll = 4
	k := f.newKernel(out.laneBits())
	dstBlock, srcBlock, blocks, rowStride := k.field("grid_dst"), k.field("grid_src"), k.field("grid_blocks"), k.field("grid_rowStride")
	dst, src, width, row, rows := k.newPointer(), k.newPointer(), k.newPointer(), k.newPointer(), k.newPointer()
	var totals [unroll]value
	for i := range totals {
		totals[i] = k.variable()
	}
	strip := func(name string, totals []value) {
		k.copyPointer(row, src)
		k.fetch(rows, "grid_rows")
		for i, total := range totals {
			total.set(k.load(in, address{row, i * k.bytesOf(in)}))
		}
		k.jumpIf(rows, atMost, 1, name+"_store")
		k.advance(rows, -1)
		k.label(name + "_row")
		k.addPointer(row, rowStride)
		for i, total := range totals {
			total.set(combine(total, k.load(in, address{row, i * k.bytesOf(in)})))
		}
		k.repeat(rows, 1, name+"_row")
		k.label(name + "_store")
		for i, total := range totals {
			k.store(out, total, address{dst, i * k.bytesOf(out)})
		}
		k.advance(dst, len(totals)*k.bytesOf(out))
		k.advance(src, len(totals)*k.bytesOf(in))
		k.advance(width, -len(totals)*k.lanes())
	}

	k.label("block")
	k.copyPointer(dst, dstBlock)
	k.copyPointer(src, srcBlock)
	k.fetch(width, "grid_width")
	k.jumpIf(width, below, unroll*k.lanes(), "narrow")
	k.label("wide")
	strip("wide", totals[:])
	k.jumpIf(width, atLeast, unroll*k.lanes(), "wide")
	k.jumpIf(width, atMost, 0, "next")
	k.label("narrow")
	k.jumpIf(width, atLeast, k.lanes(), "whole")
	k.copyPointer(dst, dstBlock) // the last vector overlaps the one before
	k.addField(dst, "grid_dstLast")
	k.copyPointer(src, srcBlock)
	k.addField(src, "grid_srcLast")
	k.label("whole")
	strip("narrow", totals[:1])
	k.jumpIf(width, above, 0, "narrow")
	k.label("next")
	k.addField(dstBlock, "grid_dstStride")
	k.addField(srcBlock, "grid_srcStride")
	k.repeat(blocks, 1, "block")
	f.add(k, "columns"+op+in.name, "grid", fmt.Sprintf("columnKernels[elem.%s][elem.%s].set(level, %%s, %d)", in.name, op, k.lanes()))
}

func (f *file) moves() {
	if s, ok := f.machine.(streamer); ok {
		k := f.newKernel(32)
		k.line(s.fence())
		f.add(k, "fence", "span", "fences.set(level, %s, 0)")
		bytes := unary(uint8s, "copyBytes", func(x value) value { return x })
		bytes.laneBits = 8
		f.mapping(bytes)
	}
	for _, t := range words {
		f.spread(t)
		f.transpose(t)
	}
}

// spread emits a kernel that fills each block with one element, in whole vectors.
func (f *file) spread(t elemType) {
	k := f.newKernel(8 * t.size)
	dstBlock, src, blocks := k.field("grid_dst"), k.field("grid_src"), k.field("grid_blocks")
	dst, width, x := k.newPointer(), k.newPointer(), k.variable()
	k.label("block")
	x.set(k.machine.splat(k, t.size, src))
	k.copyPointer(dst, dstBlock)
	k.fetch(width, "grid_width")
	k.label("vector")
	k.store(t, x, address{base: dst})
	k.advance(dst, k.bytesOf(t))
	k.repeat(width, k.lanes(), "vector")
	k.addField(dstBlock, "grid_dstStride")
	k.addField(src, "grid_srcStride")
	k.repeat(blocks, 1, "block")
	f.add(k, "spread"+t.name, "grid", fmt.Sprintf("spreadKernels[%d].set(level, %%s, %d)", t.size, k.lanes()))
}

// transpose emits a kernel that turns as many rows as a vector has lanes into columns.
// Each 16 bytes of a vector take a square, which zips as a pack of cards is shuffled.
func (f *file) transpose(t elemType) {
	k := f.newKernel(8 * t.size)
	dst, src, width := k.field("grid_dst"), k.field("grid_src"), k.field("grid_width")
	dstStride, srcStride, row := k.field("grid_dstStride"), k.field("grid_srcStride"), k.newPointer()
	side := 16 / t.size
	k.label("tile")
	k.copyPointer(row, src)
	x := make([]value, side)
	for i := range k.lanes() {
		x[i%side] = k.machine.loadPart(k, x[i%side], i/side, row)
		k.addPointer(row, srcStride)
	}
	for range log2(side) {
		var zipped []value
		for i := range side / 2 {
			zipped = append(zipped, k.do(opZipLow, x[i], x[i+side/2]), k.do(opZipHigh, x[i], x[i+side/2]))
		}
		x = zipped
	}
	for _, column := range x {
		k.store(t, column, address{base: dst})
		k.addPointer(dst, dstStride)
	}
	k.advance(src, 16)
	k.repeat(width, side, "tile")
	f.add(k, "transpose"+t.name, "grid", fmt.Sprintf("transposeKernels[%d].set(level, %%s, %d)", t.size, k.lanes()))
}
