package loops

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// positions returns the integers of in, once it has checked that each is in
// [0, limit). The caller releases the scratch. The error calls one a noun.
func positions(in Array, limit int, noun string) ([]int64, *scratch, error) {
	list, s := borrow[int64](in.Len())
	Cast(Array{elem.Int64, in.Shape, elem.Bytes(list)}, in)
	for i, v := range list {
		if v < 0 || v >= int64(limit) {
			var shown any = v
			if in.Type == elem.Uint64 {
				shown = uint64(v)
			}
			s.release()
			return nil, nil, errs.Invalid("%s %d, at position %d, is out of range [0, %d)", noun, shown, i, limit)
		}
	}
	return list, s, nil
}

// Gather takes the entries of in at the given indices along an axis.
func Gather(out, in, indices Array, axis int) error {
	list, s, err := positions(indices, in.Shape[axis], "index")
	if err != nil {
		return err
	}
	defer s.release()
	entry := product(in.Shape[axis+1:]) * in.Type.Size()
	for dst, src := out.Data, in.Data; len(dst) > 0; src = src[in.Shape[axis]*entry:] {
		for _, i := range list {
			dst = dst[copy(dst, src[int(i)*entry:][:entry]):]
		}
	}
	return nil
}

// ScatterAdd undoes Gather: it sets out to zeros, and adds each entry of the
// floats in to the entry of out at its index along an axis.
func ScatterAdd(out, in, indices Array, axis int) error {
	list, s, err := positions(indices, out.Shape[axis], "index")
	if err != nil {
		return err
	}
	defer s.release()
	z, x := standIn(out), widen(in)
	defer x.release()
	defer z.finish(out)
	clear(z.Data)
	if x.Type == elem.Float32 {
		scatterAdd(values[float32](z.Array), values[float32](x.Array), list, out.Shape[axis:])
	} else {
		scatterAdd(values[float64](z.Array), values[float64](x.Array), list, out.Shape[axis:])
	}
	return nil
}

// scatterAdd takes dst in blocks of the given shape.
func scatterAdd[T float](dst, src []T, list []int64, block []int) {
	for entry := product(block[1:]); len(src) > 0; dst = dst[block[0]*entry:] {
		for _, i := range list {
			sum := dst[int(i)*entry:][:entry]
			zipRow(Add, sum, strided[T]{sum, 1}, strided[T]{src, 1})
			src = src[entry:]
		}
	}
}

var (
	one = Array{Type: elem.Uint8, Data: []byte{1}}
	// ones holds a scalar 1 of each type.
	ones = func() (all [elem.Float64 + 1]Array) {
		for t := elem.Bool; t.Valid(); t++ {
			all[t] = Array{Type: t, Data: elem.Alloc(t.Size())}
			Cast(all[t], one)
		}
		return all
	}()
)

// Ones fills out with ones.
func Ones(out Array) { Broadcast(out, ones[out.Type]) }

// OneHot sets each row of out to zeros, with a one at that row's index.
func OneHot(out, indices Array) error {
	depth := out.Shape[len(out.Shape)-1]
	list, s, err := positions(indices, depth, "index")
	if err != nil {
		return err
	}
	defer s.release()
	clear(out.Data)
	hot := ones[out.Type].Data
	for row, i := range list {
		copy(out.Data[(row*depth+int(i))*len(hot):], hot)
	}
	return nil
}
