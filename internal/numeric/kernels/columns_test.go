package kernels

import (
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// modelColumn combines a column from first to last.
func modelColumn(t elem.Type, op elem.Op, column []uint64) uint64 {
	if !t.IsFloat() {
		return modelReduce(t, op, column) & (1<<(8*t.Size()) - 1)
	}
	var values []float64
	for _, bits := range column {
		values = append(values, decodeFloat(t, bits))
	}
	for i := 0; op == elem.Sum && t != elem.Float64 && i+4 <= len(values); i++ {
		four := values[i : i+4]
		values = slices.Replace(values, i, i+4, float64(float32(four[0])+float32(four[1])+float32(four[2])+float32(four[3])))
	}
	total := values[0]
	for _, v := range values[1:] {
		total = [...]float64{elem.Sum: total + v, elem.Min: min(total, v), elem.Max: max(total, v)}[op]
	}
	return encodeFloat(ColumnType(t, op), total)
}

// checkColumns has place put the slices, which have so many elements to spare.
func checkColumns(t *testing.T, g Grid, spare int, place func([]byte) []byte) {
	rng := newRand()
	for typ := elem.Int8; typ.Valid(); typ++ {
		src := place(drawElements(rng, typ, (g.Blocks-1)*g.SrcStride+(g.Rows-1)*g.RowStride+g.Width+spare))
		for _, op := range []elem.Op{elem.Sum, elem.Min, elem.Max} {
			out := ColumnType(typ, op)
			dst, column := place(make([]byte, ((g.Blocks-1)*g.DstStride+g.Width+spare)*out.Size())), make([]uint64, g.Rows)
			Columns(typ, op, dst, src, g)
			for i := range g.Blocks * g.Width {
				for row := range column {
					column[row] = bitsAt(typ, src, i/g.Width*g.SrcStride+row*g.RowStride+i%g.Width)
				}
				got, want := bitsAt(out, dst, i/g.Width*g.DstStride+i%g.Width), modelColumn(typ, op, column)
				if ulpsApart(out, got, want) > 0 {
					t.Fatalf("%v of %v in %+v: column %d, %#x, gives %#x, want %#x", op, typ, g, i, column, got, want)
				}
			}
		}
	}
}

func TestColumnsMatchModel(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		for i, width := range []int{1, 3, 8, 16, 21, 64, 70, 149} {
			rows := []int{5, 1, 2, 9}[i%4]
			g := Grid{Blocks: 1 + 40/width, Rows: rows, Width: width, DstStride: width + i%2, RowStride: width + i%3, SrcStride: rows * (width + 2)}
			for _, spare := range []int{0, 16} {
				checkColumns(t, g, spare, func(b []byte) []byte { return guardedBytes(t, b, 64, 64, 0xa5) })
			}
		}
	})
}
