package main

import "fmt"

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
