package loops

import "github.com/troupe-engine/troupe/internal/numeric/elem"

// Dropout sets out to zero where a float32 that Uniform would draw is below rate, and
// elsewhere to in times 1/(1-rate). So which are dropped does not depend on their type.
func Dropout(out, in Array, rate float64, seed, stream uint64) {
	y, x := standIn(out), widen(in)
	defer x.release()
	bySize(x.Array, nil, nil, drop[float32], drop[float64])(y.Data, x.Data, rate, seed, stream)
	y.finish(out)
}

func drop[T float](dstBytes, srcBytes []byte, rate float64, seed, stream uint64) {
	g, dst, scale := generator(seed, stream), elem.Slice[T](dstBytes), T(1/(1-rate))
	for i, v := range elem.Slice[T](srcBytes) {
		dst[i] = 0
		if fraction(&g, precision[elem.Float32]) >= rate {
			dst[i] = v * scale
		}
	}
}
