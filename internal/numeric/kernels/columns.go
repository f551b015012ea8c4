package kernels

import (
	"math"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A Grid says where the elements lie that Columns combines. All counts elements.
type Grid struct {
	Blocks, Rows, Width  int // none is 0
	DstStride, SrcStride int // from one block to the next
	RowStride            int
}

// A grid is the argument of the assembly for columns, spreads and transposes. Its strides are in bytes.
type grid struct {
	dst, src                        unsafe.Pointer
	blocks, rows, width             int
	dstStride, srcStride, rowStride int
	dstLast, srcLast                int // where the last vector of a row starts
}

var (
	columnKernels [elem.Float64 + 1][elem.Max + 1]choice[grid]
	columnTwins   = [...]func(op elem.Op, dst, src []byte, g Grid){
		elem.Int8: columnsGo[int8, int8], elem.Int16: columnsGo[int16, int16], elem.Int32: columnsGo[int32, int32], elem.Int64: columnsGo[int64, int64],
		elem.Uint8: columnsGo[uint8, uint8], elem.Uint16: columnsGo[uint16, uint16], elem.Uint32: columnsGo[uint32, uint32], elem.Uint64: columnsGo[uint64, uint64],
		elem.Float16: halfColumnsGo(widenFloat16Go), elem.BFloat16: halfColumnsGo(widenBFloat16Go),
		elem.Float32: float32ColumnsGo, elem.Float64: columnsGo[float64, float64],
	}
)

// ColumnType returns the type that Columns gives for t. Sums of floats are float64s.
func ColumnType(t elem.Type, op elem.Op) elem.Type {
	switch {
	case t.IsFloat() && op == elem.Sum:
		return elem.Float64
	case t == elem.Float16 || t == elem.BFloat16:
		return elem.Float32
	}
	return t
}

// Columns combines the rows of each block, from first to last, into one row of dst. It takes
// numbers, and Sum, Min or Max. A sum of floats narrower than float64 takes the rows in fours
// while there are four, and adds up each four in float32.
// It cannot be preempted, so the caller keeps the grid small.
//
// Rows that are shorter than a vector are quick only as far as dst and src have room for a
// whole one, and then it spoils what follows each row in dst. dst and src do not overlap.
func Columns(t elem.Type, op elem.Op, dst, src []byte, g Grid) {
	size, dstSize := t.Size(), ColumnType(t, op).Size()
	lastRow := (g.Rows - 1) * g.RowStride
	checkRead(src, ((g.Blocks-1)*g.SrcStride+lastRow+g.Width)*size)
	checkWrite(dst, ((g.Blocks-1)*g.DstStride+g.Width)*dstSize)
	if code := columnKernels[t][op].best(); code.run != nil {
		reach := max(g.Width, code.lanes)
		args := grid{
			dst: unsafe.Pointer(&dst[0]), src: unsafe.Pointer(&src[0]), rows: g.Rows, width: g.Width,
			dstStride: g.DstStride * dstSize, srcStride: g.SrcStride * size, rowStride: g.RowStride * size,
			dstLast: (reach - code.lanes) * dstSize, srcLast: (reach - code.lanes) * size,
		}
		args.blocks = fitting(g.Blocks, args.dstStride, len(dst)-reach*dstSize)
		args.blocks = fitting(args.blocks, args.srcStride, len(src)-(lastRow+reach)*size)
		if args.blocks > 0 {
			code.run(unescaped(&args))
		}
		if g.Blocks -= args.blocks; g.Blocks == 0 {
			return
		}
		dst, src = dst[args.blocks*args.dstStride:], src[args.blocks*args.srcStride:]
	}
	columnTwins[t](op, *unescaped(&dst), *unescaped(&src), g)
}

// fitting returns how many of so many blocks start at or before last.
func fitting(blocks, stride, last int) int {
	switch {
	case last < 0:
		return 0
	case (blocks-1)*stride <= last:
		return blocks
	}
	return last/stride + 1
}

func columnsGo[D, S number](op elem.Op, dstBytes, srcBytes []byte, g Grid) {
	dst, src := elem.Slice[D](dstBytes), elem.Slice[S](srcBytes)
	for block := range g.Blocks {
		for column := range g.Width {
			at := block*g.SrcStride + column
			total := D(src[at])
			switch op {
			case elem.Sum:
				for row := 1; row < g.Rows; row++ {
					total += D(src[at+row*g.RowStride])
				}
			case elem.Min:
				for row := 1; row < g.Rows; row++ {
					total = min(total, D(src[at+row*g.RowStride]))
				}
			default:
				for row := 1; row < g.Rows; row++ {
					total = max(total, D(src[at+row*g.RowStride]))
				}
			}
			dst[block*g.DstStride+column] = total
		}
	}
}

func float32ColumnsGo(op elem.Op, dstBytes, srcBytes []byte, g Grid) {
	if op != elem.Sum {
		columnsGo[float32, float32](op, dstBytes, srcBytes, g)
		return
	}
	dst, src, step := elem.Slice[float64](dstBytes), elem.Slice[float32](srcBytes), g.RowStride
	for block := range g.Blocks {
		for column := range g.Width {
			at, rows, total := block*g.SrcStride+column, g.Rows, math.Copysign(0, -1)
			for ; rows >= 4; rows, at = rows-4, at+4*step {
				total += float64(src[at] + src[at+step] + src[at+2*step] + src[at+3*step])
			}
			for ; rows > 0; rows, at = rows-1, at+step {
				total += float64(src[at])
			}
			dst[block*g.DstStride+column] = total
		}
	}
}

// halfColumnsGo widens one column at a time.
func halfColumnsGo(widen func(dst []float32, src []uint16)) func(elem.Op, []byte, []byte, Grid) {
	return func(op elem.Op, dst, srcBytes []byte, g Grid) {
		var space [4 * goBlock]float32
		src, dstSize := elem.Slice[uint16](srcBytes), ColumnType(elem.Float32, op).Size()
		wide := append(unescaped(&space)[:0], make([]float32, g.Rows)...)
		for block := range g.Blocks {
			for column := range g.Width {
				for row := range wide {
					widen(wide[row:], src[block*g.SrcStride+row*g.RowStride+column:][:1])
				}
				float32ColumnsGo(op, dst[(block*g.DstStride+column)*dstSize:], elem.Bytes(wide), Grid{Blocks: 1, Rows: g.Rows, Width: 1, RowStride: 1})
			}
		}
	}
}
