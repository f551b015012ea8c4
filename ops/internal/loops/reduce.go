package loops

import (
	"math"
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Axes is a set of axes, one bit each.
type Axes uint32

// Has reports whether axis is in the set.
func (s Axes) Has(axis int) bool { return s>>axis&1 == 1 }

var reducers = [...]func(op Binary, out, in Array, axes Axes){
	elem.Bool: reduce[uint8],
	elem.Int8: reduce[int8], elem.Int16: reduce[int16], elem.Int32: reduce[int32], elem.Int64: reduce[int64],
	elem.Uint8: reduce[uint8], elem.Uint16: reduce[uint16], elem.Uint32: reduce[uint32], elem.Uint64: reduce[uint64],
	elem.Float32: reduce[float32], elem.Float64: reduce[float64],
}

// Reduce combines in's elements along axes. Mean takes floats, and Min and Max
// need at least one element for each result.
func Reduce(op elem.Op, out, in Array, axes Axes) {
	z, x := standIn(out), widen(in)
	defer x.release()
	defer z.finish(out)
	if len(in.Data) == 0 {
		reduceNothing(op, z.Array)
		return
	}
	combine := Add
	switch op {
	case elem.Min, elem.All:
		combine = Minimum
	case elem.Max, elem.Any:
		combine = Maximum
	}
	reducers[x.Type](combine, z.Array, x.Array, axes)
	if op == elem.Mean {
		kernels.Divide(z.Type, z.Data, in.Len()/out.Len())
	}
	switch {
	case combine == Add && z.Type == elem.Float64:
		redoOverflows[float64](op, z.Array, x.Array, axes)
	case op == elem.Mean:
		redoOverflows[float32](op, z.Array, x.Array, axes)
	}
}

// redoOverflows replaces the sums or means in out that are not finite, in case
// only a partial sum overflowed. It adds them up again at a smaller scale.
func redoOverflows[T float](op elem.Op, out, in Array, axes Axes) {
	results, count := values[T](out), in.Len()/out.Len()
	if firstNonFinite(results) < 0 {
		return
	}
	room, s := borrow[T](in.Len() + len(results))
	defer s.release()
	terms, sums, scale := room[:in.Len()], room[in.Len():], T(math.Ldexp(2, bits.Len(uint(count))))
	zipScalar(Div, terms, values[T](in), scale)
	reduce[T](Add, Array{out.Type, out.Shape, elem.Bytes(sums)}, Array{in.Type, in.Shape, elem.Bytes(terms)}, axes)
	if op == elem.Mean {
		kernels.Divide(out.Type, elem.Bytes(sums), count)
	}
	for i, v := range results {
		if v*0 != 0 {
			results[i] = sums[i] * scale
		}
	}
}

// Repeat undoes Reduce: it broadcasts the floats in to out, and with mean set
// divides each by the number of its copies.
func Repeat(out, in Array, mean bool) {
	if !mean || len(out.Data) == 0 {
		Broadcast(out, in)
		return
	}
	z, x := standIn(out), widen(in)
	Broadcast(z.Array, x.Array)
	kernels.Divide(z.Type, z.Data, out.Len()/in.Len())
	x.release()
	z.finish(out)
}

func reduceNothing(op elem.Op, out Array) {
	switch {
	case op == elem.All:
		Ones(out)
	case op != elem.Mean:
		clear(out.Data)
	case out.Type == elem.Float32:
		fill(values[float32](out), float32(math.NaN()))
	default:
		fill(values[float64](out), math.NaN())
	}
}

// reduce makes a pass for each run of neighbouring axes, innermost first.
func reduce[T number](op Binary, out, in Array, axes Axes) {
	src, result := values[T](in), values[T](out)
	if len(src) == len(result) {
		copy(result, src)
		return
	}
	var held *scratch
	for axis, width, rows := len(in.Shape)-1, 1, 1; len(src) > len(result); axis-- {
		if axis >= 0 && (axes.Has(axis) || in.Shape[axis] == 1) {
			rows *= in.Shape[axis]
			continue
		}
		if rows > 1 {
			dst, s := result, (*scratch)(nil)
			if n := len(src) / rows; n > len(result) {
				dst, s = borrow[T](n)
			}
			foldBlocks(op, dst, src, rows, width)
			held.release()
			src, held, rows = dst, s, 1
		}
		if axis >= 0 {
			width *= in.Shape[axis]
		}
	}
}

// foldBlocks reduces each rows-by-width block of src to one row of dst.
func foldBlocks[T number](op Binary, dst, src []T, rows, width int) {
	for at := 0; at < len(dst); at += width {
		block := src[at*rows:][:rows*width]
		if width == 1 {
			dst[at] = foldRow(op, block)
		} else {
			foldColumns(op, dst[at:at+width], block)
		}
	}
}

// pairwiseLeaf is the longest run that is added up in order. Longer ones are
// halved, so that rounding error grows with the logarithm of the length.
const pairwiseLeaf = 128

func foldColumns[T number](op Binary, dst, block []T) {
	width := len(dst)
	if rows := len(block) / width; rows > pairwiseLeaf {
		rest, s := borrow[T](width)
		foldColumns(op, dst, block[:rows/2*width])
		foldColumns(op, rest, block[rows/2*width:])
		zipRow(op, dst, strided[T]{dst, 1}, strided[T]{rest, 1})
		s.release()
		return
	}
	copy(dst, block)
	for block = block[width:]; len(block) > 0; block = block[width:] {
		zipRow(op, dst, strided[T]{dst, 1}, strided[T]{block, 1})
	}
}

// foldRow reduces a row that is not empty.
func foldRow[T number](op Binary, row []T) T {
	result := row[0]
	switch {
	case op == Minimum:
		for _, v := range row {
			result = min(result, v)
		}
	case op == Maximum && isFloat32[T]():
		result = T(kernels.Max32(asFloat32(row)))
	case op == Maximum:
		for _, v := range row {
			result = max(result, v)
		}
	case isFloat32[T]():
		result = T(kernels.Sum32(asFloat32(row)))
	case len(row) > pairwiseLeaf:
		result = foldRow(op, row[:len(row)/2]) + foldRow(op, row[len(row)/2:])
	default:
		for _, v := range row[1:] {
			result += v
		}
	}
	return result
}

var argMaxers = [...]func(dst []int64, in Array, axis int){
	elem.Int8: argMax[int8], elem.Int16: argMax[int16], elem.Int32: argMax[int32], elem.Int64: argMax[int64],
	elem.Uint8: argMax[uint8], elem.Uint16: argMax[uint16], elem.Uint32: argMax[uint32], elem.Uint64: argMax[uint64],
	elem.Float32: argMax[float32], elem.Float64: argMax[float64],
}

// ArgMax sets the int64s of out to the index of the first NaN along an axis
// that is not empty, or else of the first largest element.
func ArgMax(out, in Array, axis int) {
	x := widen(in)
	argMaxers[x.Type](values[int64](out), x.Array, axis)
	x.release()
}

func argMax[T number](dst []int64, in Array, axis int) {
	rows, width := in.Shape[axis], product(in.Shape[axis+1:])
	for src := values[T](in); len(dst) > 0; dst, src = dst[width:], src[rows*width:] {
		for column := range width {
			best, at := src[column], 0
			for i := 1; i < rows && !math.IsNaN(float64(best)); i++ {
				if v := src[i*width+column]; !(v <= best) {
					best, at = v, i
				}
			}
			dst[column] = int64(at)
		}
	}
}
