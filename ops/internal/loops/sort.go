package loops

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A ranked is an element, as a key that compares as it does, and its place on the axis.
type ranked struct {
	key   uint64
	index int64
}

func compareRanked(a, b ranked) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return cmp.Compare(a.index, b.index)
}

// Order gives the int64s out the first places of the stable order of in along an axis, as
// many as out has room for. A NaN is above all numbers, and the two zeros are equal.
func Order(ctx context.Context, p *cores.Pool, out, in Array, axis int, descending bool) error {
	if len(out.Data) == 0 {
		return nil
	}
	keys, s := borrow[uint64](in.count())
	defer s.release()
	sortKeys(keys, in)
	var flip uint64
	if descending {
		flip = math.MaxUint64
	}
	dst, n, k, inner := values[int64](out), in.Shape[axis], out.Shape[axis], product(in.Shape[axis+1:])
	return p.Split(len(keys)/n, max(1, pieceElements/8/n), func(lo, hi int) error {
		if err := errs.FromContext(ctx); err != nil {
			return err
		}
		room := make([]ranked, 0, min(n, max(2*k, 64)))
		for lane := lo; lane < hi; lane++ {
			outer, j := lane/inner, lane%inner
			for i, r := range least(room, keys[outer*n*inner+j:], n, inner, k, flip) {
				dst[(outer*k+i)*inner+j] = r.index
			}
		}
		return nil
	})
}

// least returns, in order, the k least of n keys that lie stride apart. Whenever the room is
// full it keeps only the k least so far, and from then on passes over what cannot beat those.
func least(room []ranked, keys []uint64, n, stride, k int, flip uint64) []ranked {
	bound := uint64(math.MaxUint64)
	for i := range n {
		key := keys[i*stride] ^ flip
		if key > bound {
			continue
		}
		if len(room) == cap(room) {
			slices.SortFunc(room, compareRanked)
			room, bound = room[:k], room[k-1].key
		}
		room = append(room, ranked{key, int64(i)})
	}
	slices.SortFunc(room, compareRanked)
	return room[:k]
}

func sortKeys(keys []uint64, in Array) {
	const sign = 1 << 63
	wide := Array{Type: elem.Int64, Shape: in.Shape, Data: elem.Bytes(keys)}
	switch {
	case in.Type == elem.Uint64:
		copy(wide.Data, in.Data)
	case in.Type.IsInteger():
		Cast(nil, wide, in)
		for i := range keys {
			keys[i] ^= sign
		}
	default:
		wide.Type = elem.Float64
		Cast(nil, wide, in)
		for i, v := range values[float64](wide) {
			switch {
			case v != v:
				keys[i] = math.MaxUint64
			case v < 0:
				keys[i] = ^keys[i]
			default:
				keys[i] |= sign
			}
		}
	}
}
