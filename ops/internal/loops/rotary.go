package loops

import (
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Rotary turns the pairs in each head of x, which is [... heads size], by their position times
// their frequency. The positions are integers, which repeat over x's leading axes.
func Rotary(p *cores.Pool, out, x, positions Array, frequencies []float64) {
	if len(out.Data) == 0 {
		return
	}
	list, s := borrow[float64](positions.count())
	defer s.release()
	Cast(nil, float64sOf(list), positions)
	z, in := standIn(out), widen(x)
	defer in.release()
	defer z.finish(out)
	width := product(x.Shape[len(x.Shape)-2:])
	share(p, rotating{z.Array, in.Array, list, frequencies, width}, len(list), 4*x.count()/len(list))
}

func float64sOf(list []float64) Array { return Array{Type: elem.Float64, Data: elem.Bytes(list)} }

// A rotating is the job of Rotary. A unit is a position, wherever it occurs.
type rotating struct {
	out, x                 Array
	positions, frequencies []float64
	width                  int // of all the heads at a position
}

func (t rotating) run(lo, hi int) {
	pairs := len(t.frequencies)
	angles, s := borrow[float64](3 * pairs) // in float32, late positions would lose digits
	defer s.release()
	turns, held := scratchOf(t.x.Type, 2*pairs)
	defer held.release()
	for i := lo; i < hi; i++ {
		for j, frequency := range t.frequencies {
			angles[j] = t.positions[i] * frequency
		}
		Map(nil, kernels.Cos, float64sOf(angles[pairs:2*pairs]), float64sOf(angles[:pairs]))
		Map(nil, kernels.Sin, float64sOf(angles[2*pairs:]), float64sOf(angles[:pairs]))
		Cast(nil, turns, float64sOf(angles[pairs:]))
		for at := i * t.width; at < t.x.count(); at += len(t.positions) * t.width {
			if out, x := t.out.part(at, t.width), t.x.part(at, t.width); x.Type == elem.Float32 {
				turn(values[float32](out), values[float32](x), values[float32](turns))
			} else {
				turn(values[float64](out), values[float64](x), values[float64](turns))
			}
		}
	}
}

// turn takes the cosines and then the sines. Its conversions keep the compiler from fusing.
func turn[T float](out, x, turns []T) {
	n := len(turns) / 2
	cos, sin := turns[:n], turns[n:][:n]
	for ; len(x) > 0; out, x = out[2*n:], x[2*n:] {
		first, second, outFirst, outSecond := x[:n], x[n:][:n], out[:n], out[n:][:n]
		for i, c := range cos {
			a, b, s := first[i], second[i], sin[i]
			outFirst[i], outSecond[i] = T(a*c)-T(b*s), T(b*c)+T(a*s)
		}
	}
}
