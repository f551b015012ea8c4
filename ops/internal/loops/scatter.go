package loops

import "github.com/troupe-engine/troupe/internal/numeric/elem"

// offsetsAlong broadcasts indices to part's shape, and returns for each element of part
// the position in whole that its index picks along an axis. The caller releases the scratch.
func offsetsAlong(whole, part, indices Array, axis int) ([]int64, *scratch, error) {
	list, s, err := positions(indices, whole.Shape[axis], "index")
	if err != nil {
		return nil, nil, err
	}
	defer s.release()
	offsets, kept := borrow[int64](part.count())
	if len(offsets) == 0 {
		return nil, kept, nil
	}
	Broadcast(nil, Array{Type: elem.Int64, Shape: part.Shape, Data: elem.Bytes(offsets)}, Array{Type: elem.Int64, Shape: indices.Shape, Data: elem.Bytes(list)})
	inner := product(part.Shape[axis+1:])
	for rest, base := offsets, 0; len(rest) > 0; base += whole.Shape[axis] * inner {
		for range part.Shape[axis] {
			for j, index := range rest[:inner] {
				rest[j] = int64(base+j) + index*int64(inner)
			}
			rest = rest[inner:]
		}
	}
	return offsets, kept, nil
}

// GatherAlong gives each element of out the one of in at its own index along an axis.
func GatherAlong(out, in, indices Array, axis int) error {
	offsets, s, err := offsetsAlong(in, out, indices, axis)
	if err != nil {
		return err
	}
	defer s.release()
	bySize(out, gatherWords[uint8], gatherWords[uint16], gatherWords[uint32], gatherWords[uint64])(out.Data, in.Data, offsets, 0, 0)
	return nil
}

// bySize picks the one of four functions that is for a's elements.
func bySize[F any](a Array, of1, of2, of4, of8 F) F {
	return [...]F{1: of1, 2: of2, 4: of4, 8: of8}[a.Type.Size()]
}

// Scatter sets out to in, and then writes each of updates, or adds it, at its own
// index along an axis. It takes them in order.
func Scatter(out, in, indices, updates Array, axis int, add bool) error {
	offsets, s, err := offsetsAlong(in, updates, indices, axis)
	if err != nil {
		return err
	}
	defer s.release()
	switch {
	case !add:
		copy(out.Data, in.Data)
		bySize(out, putAt[uint8], putAt[uint16], putAt[uint32], putAt[uint64])(out.Data, updates.Data, offsets)
	case out.Type.IsInteger():
		copy(out.Data, in.Data)
		bySize(out, addAt[uint8], addAt[uint16], addAt[uint32], addAt[uint64])(out.Data, updates.Data, offsets)
	default:
		sums, terms := standIn(out), widen(updates)
		defer terms.release()
		Cast(nil, sums.Array, in)
		bySize(sums.Array, nil, nil, addAt[float32], addAt[float64])(sums.Data, terms.Data, offsets)
		sums.finish(out)
	}
	return nil
}

func putAt[T word](dstBytes, srcBytes []byte, offsets []int64) {
	dst := elem.Slice[T](dstBytes)
	for i, v := range elem.Slice[T](srcBytes) {
		dst[offsets[i]] = v
	}
}

func addAt[T number](dstBytes, srcBytes []byte, offsets []int64) {
	dst := elem.Slice[T](dstBytes)
	for i, v := range elem.Slice[T](srcBytes) {
		dst[offsets[i]] += v
	}
}
