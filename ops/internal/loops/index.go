package loops

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// positions returns the integers of in, once it has checked that each is in
// [0, limit). The caller releases the scratch. The error calls one a noun.
func positions(in Array, limit int, noun string) ([]int64, *scratch, error) {
	list, s := borrow[int64](in.Len())
	Cast(nil, Array{Type: elem.Int64, Shape: in.Shape, Data: elem.Bytes(list)}, in)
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
func Gather(p *cores.Pool, out, in, indices Array, axis int) error {
	list, s, err := positions(indices, in.Shape[axis], "index")
	if err != nil {
		return err
	}
	defer s.release()
	entry := product(in.Shape[axis+1:])
	g := gathering{out: out, src: in.Data, list: list, length: in.Shape[axis], entryBytes: entry * in.Type.Size(), size: in.Type.Size()}
	share(p, g, product(in.Shape[:axis])*len(list), entry)
	return nil
}

// A gathering is the job of Gather. A unit is an entry of the output.
type gathering struct {
	out              Array
	src              []byte
	list             []int64
	length           int // of the input's axis
	entryBytes, size int
}

func (g gathering) run(lo, hi int) {
	if g.entryBytes < longCopy {
		g.out.assemble(lo, hi, g.entryBytes, g.fill)
		return
	}
	for ; lo < hi; lo++ {
		entry := lo/len(g.list)*g.length + int(g.list[lo%len(g.list)])
		g.out.put(lo*g.entryBytes, g.src[entry*g.entryBytes:][:g.entryBytes])
	}
	g.out.fence()
}

// fill gives dst the entries from a position of the output.
func (g gathering) fill(dst []byte, at int) {
	src, first := g.src[at/len(g.list)*g.length*g.entryBytes:], at%len(g.list)
	switch {
	case g.entryBytes > g.size:
		for list := g.list[first:]; len(dst) > 0; list = g.list {
			for _, i := range list[:min(len(list), len(dst)/g.entryBytes)] {
				dst = dst[copy(dst, src[int(i)*g.entryBytes:][:g.entryBytes]):]
			}
			src = src[g.length*g.entryBytes:]
		}
	case g.size == 1:
		gatherWords[uint8](dst, src, g.list, first, g.length)
	case g.size == 2:
		gatherWords[uint16](dst, src, g.list, first, g.length)
	case g.size == 4:
		gatherWords[uint32](dst, src, g.list, first, g.length)
	default:
		gatherWords[uint64](dst, src, g.list, first, g.length)
	}
}

// gatherWords takes the listed elements of each row of src, but in the first row only from a position of the list.
func gatherWords[T word](dstBytes, srcBytes []byte, list []int64, first, width int) {
	dst, src := elem.Slice[T](dstBytes), elem.Slice[T](srcBytes)
	for part := list[first:]; len(dst) > 0; part = list {
		part = part[:min(len(part), len(dst))]
		for at, i := range part {
			dst[at] = src[i]
		}
		dst, src = dst[len(part):], src[width:]
	}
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
		scatterAdd(elem.Float32, values[float32](z.Array), values[float32](x.Array), list, out.Shape[axis:])
	} else {
		scatterAdd(elem.Float64, values[float64](z.Array), values[float64](x.Array), list, out.Shape[axis:])
	}
	return nil
}

// scatterAdd takes dst in blocks of the given shape.
func scatterAdd[T float](t elem.Type, dst, src []T, list []int64, block []int) {
	const shortEntry = 32 // is added in less time than a kernel takes to start
	for entry := product(block[1:]); len(src) > 0; dst = dst[block[0]*entry:] {
		for _, i := range list {
			sum := dst[int(i)*entry:][:entry]
			if entry >= shortEntry {
				kernels.Add.On(t).Run(elem.Bytes(sum), elem.Bytes(sum), elem.Bytes(src))
			} else {
				for j := range sum {
					sum[j] += src[j]
				}
			}
			src = src[entry:]
		}
	}
}

// Ones fills out with ones.
func Ones(p *cores.Pool, out Array) { Broadcast(p, out, scalarOf(out.Type, 1)) }

// OneHot sets each row of out to zeros, with a one at that row's index.
func OneHot(out, indices Array) error {
	depth := out.Shape[len(out.Shape)-1]
	list, s, err := positions(indices, depth, "index")
	if err != nil {
		return err
	}
	defer s.release()
	clear(out.Data)
	hot := scalarOf(out.Type, 1).Data
	for row, i := range list {
		copy(out.Data[(row*depth+int(i))*len(hot):], hot)
	}
	return nil
}
