package loops

import "github.com/troupe-engine/troupe/internal/numeric/elem"

// CumSum sets out to the running sums of in along an axis, from its end if reverse.
func CumSum(out, in Array, axis int, reverse bool) {
	if len(out.Data) == 0 {
		return
	}
	n, inner := in.Shape[axis], product(in.Shape[axis+1:])
	if in.Type.IsInteger() {
		bySize(in, scan[uint8, uint64], scan[uint16, uint64], scan[uint32, uint64], scan[uint64, uint64])(out.Data, in.Data, n, inner, reverse)
		return
	}
	sums, terms := standIn(out), widen(in)
	defer terms.release()
	bySize(terms.Array, nil, nil, scan[float32, float64], scan[float64, float64])(sums.Data, terms.Data, n, inner, reverse)
	sums.finish(out)
}

// scan adds in the wider type S, so that the error of a float32 does not grow with n.
func scan[T, S number](dstBytes, srcBytes []byte, n, inner int, reverse bool) {
	sums, s := borrow[S](inner)
	defer s.release()
	first, step := 0, inner
	if reverse {
		first, step = (n-1)*inner, -inner
	}
	for dst, src := elem.Slice[T](dstBytes), elem.Slice[T](srcBytes); len(dst) > 0; dst, src = dst[n*inner:], src[n*inner:] {
		for j, v := range src[first:][:inner] {
			sums[j], dst[first+j] = S(v), v
		}
		for i, at := 1, first+step; i < n; i, at = i+1, at+step {
			for j, v := range src[at:][:inner] {
				sums[j] += S(v)
				dst[at+j] = T(sums[j])
			}
		}
	}
}
