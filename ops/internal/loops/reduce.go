package loops

import (
	"math"
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Axes is a set of axes, one bit each.
type Axes uint32

// Has reports whether axis is in the set.
func (s Axes) Has(axis int) bool { return s>>axis&1 == 1 }

// Reduce combines in's elements along axes. Mean takes floats, and Min and Max
// need at least one element for each result.
func Reduce(p *cores.Pool, op elem.Op, out, in Array, axes Axes) {
	if len(in.Data) == 0 {
		reduceNothing(p, op, out)
		return
	}
	switch op {
	case elem.All, elem.Any:
		out.Type, in.Type = elem.Uint8, elem.Uint8
		if op == elem.All {
			reduce(p, elem.Min, out, in, axes)
		} else {
			reduce(p, elem.Max, out, in, axes)
		}
	case elem.Mean:
		sumFloats(p, out, in, axes, in.count()/out.count())
	case elem.Sum:
		if in.Type == elem.Float64 {
			sumFloats(p, out, in, axes, 1)
			return
		}
		fallthrough
	default:
		reduce(p, op, out, in, axes)
	}
}

// sumFloats divides each sum by divisor. It adds up again, at a smaller scale, the
// results that are not finite, in case only the sum or a part of it overflowed.
func sumFloats(p *cores.Pool, out, in Array, axes Axes, divisor int) {
	z := standIn(out)
	defer z.finish(out)
	sum := func(sums, terms Array) {
		if reduce(p, elem.Sum, sums, terms, axes); divisor > 1 {
			kernels.Divide(sums.Type, sums.Data, divisor)
		}
	}
	sum(z.Array, in)
	if firstNonFinite(z.Array) < 0 {
		return
	}
	n, results := in.count(), out.count()
	room, s := scratchOf(z.Type, n+results+1)
	defer s.release()
	terms, sums, scale := room.part(0, n), room.part(n, results), room.part(n+results, 1)
	terms.Shape = in.Shape
	Cast(nil, scale, float64Scalar(math.Ldexp(2, bits.Len(uint(n/results)))))
	Cast(p, terms, in)
	Map(p, kernels.Div, terms, terms, scale)
	sum(sums, terms)
	Map(p, kernels.Mul, sums, sums, scale)
	if z.Type == elem.Float32 {
		replaceNonFinite(values[float32](z.Array), values[float32](sums))
	} else {
		replaceNonFinite(values[float64](z.Array), values[float64](sums))
	}
}

func float64Scalar(v float64) Array { return Array{Type: elem.Float64, Data: elem.Bytes([]float64{v})} }

func replaceNonFinite[T float](dst, others []T) {
	for i, v := range dst {
		if v*0 != 0 {
			dst[i] = others[i]
		}
	}
}

// Repeat undoes Reduce: it broadcasts the floats in to out, and with mean set
// divides each by the number of its copies.
func Repeat(p *cores.Pool, out, in Array, mean bool) {
	if mean && len(out.Data) > 0 {
		shares, s := scratchOf(in.Type, in.count())
		defer s.release()
		shares.Shape = in.Shape
		z := standIn(shares)
		Cast(p, z.Array, in)
		kernels.Divide(z.Type, z.Data, out.count()/in.count())
		z.finish(shares)
		in = shares
	}
	Broadcast(p, out, in)
}

func reduceNothing(p *cores.Pool, op elem.Op, out Array) {
	switch op {
	case elem.All:
		Ones(p, out)
	case elem.Mean:
		Map(p, kernels.Div, out, scalarOf(out.Type, 0), scalarOf(out.Type, 0))
	default:
		clear(out.Data)
	}
}

// reduce makes a pass for each run of neighbouring axes, innermost first.
func reduce(p *cores.Pool, op elem.Op, out, in Array, axes Axes) {
	if in.count() == out.count() {
		Cast(p, out, in)
		return
	}
	var held *scratch
	shape := in.Shape
	for axis, width, rows := len(shape)-1, 1, 1; in.count() > out.count(); axis-- {
		if axis >= 0 && (axes.Has(axis) || shape[axis] == 1) {
			rows *= shape[axis]
			continue
		}
		if rows > 1 {
			dst, s := out, (*scratch)(nil)
			if n := in.count() / rows; n > out.count() {
				dst, s = scratchOf(kernels.ColumnType(in.Type, op), n)
			}
			foldBlocks(p, op, dst, in, rows, width)
			held.release()
			in, held, rows = dst, s, 1
		}
		if axis >= 0 {
			width *= shape[axis]
		}
	}
}
