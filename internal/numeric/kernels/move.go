package kernels

import (
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// The kernels of this file move elements of 1, 2, 4 or 8 bytes. Their lengths and strides
// count elements, and dst and src do not overlap. They cannot be preempted, so the caller
// keeps the work small.

var spreadKernels, transposeKernels [9]choice[grid] // by size

// Word returns the unsigned type of that size, which can stand for any other where bits only move.
func Word(size int) elem.Type {
	return [...]elem.Type{1: elem.Uint8, 2: elem.Uint16, 4: elem.Uint32, 8: elem.Uint64}[size]
}

// CopyRows fills dst with rows that lie stride apart in src.
func CopyRows(size int, dst, src []byte, width, stride int) {
	const long = 256 // the bytes from which a call of copy for each row is as quick
	width, stride = width*size, stride*size
	if stride == 0 {
		repeatFirst(dst, copy(dst, src[:width]))
		return
	}
	if width >= long || len(dst) == width || active.level == 0 {
		for at := 0; len(dst) > 0; at, dst = at+stride, dst[width:] {
			copy(dst, src[at:at+width])
		}
		return
	}
	// The sum of one row of integers is a copy.
	Columns(Word(size), elem.Sum, dst, src, Grid{Blocks: len(dst) / width, Rows: 1, Width: width / size, DstStride: width / size, SrcStride: stride / size})
}

// Spread fills dst with rows, each of copies of one element. Those lie stride apart in src.
func Spread(size int, dst, src []byte, width, stride int) {
	rows := len(dst) / (width * size)
	checkRead(src, ((rows-1)*stride+1)*size)
	raceWrite(dst)
	done := 0
	if code := spreadKernels[size].best(); code.run != nil {
		reach := (width + code.lanes - 1) &^ (code.lanes - 1)
		if rows == 1 && width >= code.lanes {
			whole := width &^ (code.lanes - 1)
			code.run(unescaped(&grid{dst: unsafe.Pointer(&dst[0]), src: unsafe.Pointer(&src[0]), blocks: 1, width: whole}))
			copy(dst[whole*size:], dst)
			return
		}
		if done = fitting(rows, width*size, len(dst)-reach*size); done > 0 {
			code.run(unescaped(&grid{
				dst: unsafe.Pointer(&dst[0]), src: unsafe.Pointer(&src[0]), blocks: done, width: width, dstStride: width * size, srcStride: stride * size,
			}))
		}
	}
	for row := done; row < rows; row++ {
		out := dst[row*width*size:][:width*size]
		repeatFirst(out, copy(out, src[row*stride*size:][:size]))
	}
}

// repeatFirst fills dst with copies of its first bytes. It stops doubling while they are still in the L1 cache.
func repeatFirst(dst []byte, bytes int) {
	for filled := bytes; filled < len(dst); {
		if filled += copy(dst[filled:], dst[:bytes]); filled <= 8<<10 {
			bytes = filled
		}
	}
}

// Transpose makes the rows of src the columns of dst. Each stride is from one row to the next.
func Transpose(size int, dst, src []byte, rows, columns, dstStride, srcStride int) {
	src = borrow(src, 0, ((rows-1)*srcStride+columns)*size)
	raceRead(src)
	dst = borrow(dst, 0, ((columns-1)*dstStride+rows)*size)
	code, side := transposeKernels[size].best(), 16/size
	if code.run == nil || rows < code.lanes || columns < side {
		transposeTwins[size](dst, src, rows, columns, dstStride, srcStride)
		return
	}
	for column := 0; raceEnabled && column < columns; column++ {
		raceWrite(dst[column*dstStride*size:][:rows*size])
	}
	strip := func(row, column, width int) {
		code.run(unescaped(&grid{
			dst: unsafe.Pointer(&dst[(column*dstStride+row)*size]), src: unsafe.Pointer(&src[(row*srcStride+column)*size]),
			width: width, dstStride: dstStride * size, srcStride: srcStride * size,
		}))
	}
	// The last tile of each direction overlaps the one before.
	for row := 0; row < rows; row += code.lanes {
		first := min(row, rows-code.lanes)
		if strip(first, 0, columns&^(side-1)); columns&(side-1) != 0 {
			strip(first, columns-side, side)
		}
	}
}

var transposeTwins = [...]func(dst, src []byte, rows, columns, dstStride, srcStride int){
	1: transposeGo[uint8], 2: transposeGo[uint16], 4: transposeGo[uint32], 8: transposeGo[uint64],
}

// transposeGo runs its inner loop along the longer side.
func transposeGo[T integer](dstBytes, srcBytes []byte, rows, columns, dstStride, srcStride int) {
	dst, src := elem.Slice[T](dstBytes), elem.Slice[T](srcBytes)
	if rows < columns {
		for row := range rows {
			for column, v := range src[row*srcStride:][:columns] {
				dst[column*dstStride+row] = v
			}
		}
		return
	}
	for column := range columns {
		out := dst[column*dstStride:][:rows]
		for row := range out {
			out[row] = src[row*srcStride+column]
		}
	}
}
