package loops

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Pool gives each window of in its mean. If by has a type, it gives the element at the
// first place where by is greatest, or else at its first NaN.
//
// With spread it is the transpose of that: in has an element for each window, and out,
// the images, adds those up where they would have come from.
func Pool(s Sliding, out, in, by Array, spread bool) error {
	if len(out.Data) == 0 {
		return nil
	}
	z, x, keys := standIn(out), widen(in), widen(by)
	defer x.release()
	defer keys.release()
	defer z.finish(out)
	pooled, images := z.Array, x.Array
	if spread {
		pooled, images = images, pooled
		clear(images.Data)
	}
	if x.Type == elem.Float32 {
		return pool(s, values[float32](pooled), values[float32](images), values[float32](keys.Array), pooled.Shape, images.Shape, spread)
	}
	return pool(s, values[float64](pooled), values[float64](images), values[float64](keys.Array), pooled.Shape, images.Shape, spread)
}

func pool[T float](s Sliding, pooled, images, keys []T, to, from []int, spread bool) error {
	height, width, places, size := from[2], from[3], to[2]*to[3], float64(s.Size[0])*float64(s.Size[1])
	return s.Cores.Split(from[0]*from[1], max(1, pieceElements/(height*width)), func(lo, hi int) error {
		for plane := lo; plane < hi; plane++ {
			for i := range to[2] {
				if err := errs.FromContext(s.Context); err != nil {
					return err
				}
				top, bottom := s.extent(0, i, height)
				for j := range to[3] {
					left, right := s.extent(1, j, width)
					w := window{(plane*height+top)*width + left, (plane*height + bottom) * width, right - left, width}
					switch one := &pooled[plane*places+i*to[3]+j]; {
					case len(keys) > 0 && spread:
						images[greatestIn(keys, w)] += *one
					case len(keys) > 0:
						*one = images[greatestIn(keys, w)]
					case spread:
						addTo(images, w, T(float64(*one)/size))
					default:
						*one = T(sumIn(images, w) / size)
					}
				}
			}
		}
		return nil
	})
}

// extent returns what the i-th window covers of an axis of n pixels.
func (s *Sliding) extent(axis, i, n int) (start, end int) {
	start = i*s.Stride[axis] - s.Padding[axis]
	return max(start, 0), min(start+s.Size[axis], n)
}

// A window is runs of so many pixels, which start stride apart from first up to end.
type window struct{ first, end, pixels, stride int }

func greatestIn[T float](x []T, w window) int {
	best, greatest := w.first, x[w.first]
	for at := w.first; at < w.end; at += w.stride {
		for i, v := range x[at:][:w.pixels] {
			if v != v {
				return at + i
			} else if v > greatest {
				best, greatest = at+i, v
			}
		}
	}
	return best
}

func sumIn[T float](x []T, w window) (sum float64) {
	for at := w.first; at < w.end; at += w.stride {
		for _, v := range x[at:][:w.pixels] {
			sum += float64(v)
		}
	}
	return sum
}

func addTo[T float](x []T, w window, v T) {
	for at := w.first; at < w.end; at += w.stride {
		for i := range w.pixels {
			x[at+i] += v
		}
	}
}
