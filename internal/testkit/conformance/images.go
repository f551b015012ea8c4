package conformance

import (
	"iter"
	"math"

	"github.com/troupe-engine/troupe/ops"
)

var imageCases = []opCase{
	{"troupe.Conv2D", floatTypes, convolving("", 0)},
	{"troupe.Conv2DImagesGrad", floatTypes, convolving("troupe.Conv2DImagesGrad", 1)},
	{"troupe.Conv2DFiltersGrad", floatTypes, convolving("troupe.Conv2DFiltersGrad", 2)},
	{"troupe.MaxPool2D", floatTypes, pooling(ops.MaxPool2D, "", true)},
	{"troupe.MaxPool2DGrad", floatTypes, pooling(nil, "troupe.MaxPool2DGrad", true)},
	{"troupe.AvgPool2D", floatTypes, pooling(ops.AvgPool2D, "", false)},
	{"troupe.AvgPool2DGrad", floatTypes, pooling(nil, "troupe.AvgPool2DGrad", false)},
}

// A sliding is a window and the images that it moves over.
type sliding struct {
	size, stride, padding, dilation [2]int
	images, places                  []int
}

func (s source) sliding(isPool bool) (w sliding) {
	w.images = []int{s.between(1, 2), s.between(1, 2), 0, 0}
	if s.style == empty {
		w.images[s.IntN(2)] = 0
	}
	w.places = with(w.images, 0, w.images[0])
	for i := range 2 {
		w.size[i], w.stride[i], w.padding[i], w.dilation[i] = s.between(1, 3), s.between(1, 2), s.IntN(3), s.between(1, 2)
		if isPool {
			w.padding[i], w.dilation[i] = min(w.padding[i], w.size[i]/2), 1
		}
		span := (w.size[i]-1)*w.dilation[i] + 1
		n := max(1, span-2*w.padding[i]) + s.IntN(3)
		if s.style == long && i == 1 {
			n += 17
		}
		w.images[2+i], w.places[2+i] = n, (n+2*w.padding[i]-span)/w.stride[i]+1
	}
	return w
}

// pixels yields the row and column in the window at a place, and then in the image, or -1 in the padding.
func (w sliding) pixels(place []int) iter.Seq2[[]int, [2]int] {
	return func(yield func([]int, [2]int) bool) {
		for tap := range indices(w.size[:]) {
			var pixel [2]int
			for i := range pixel {
				pixel[i] = place[2+i]*w.stride[i] - w.padding[i] + tap[i]*w.dilation[i]
			}
			if min(pixel[0], pixel[1]) < 0 || pixel[0] >= w.images[2] || pixel[1] >= w.images[3] {
				pixel[0] = -1
			}
			if !yield(tap, pixel) {
				return
			}
		}
	}
}

func zeros(like array, shape []int) array {
	return array{like.dtype, shape, make([]float64, count(shape))}
}

// convolving tries the op that gives the result, the images or the filters, from the other two.
func convolving(op named, unknown int) func(source) trial {
	return func(s source) trial {
		w, groups, outputs := s.sliding(false), s.between(1, 2), s.between(1, 2)
		channels := w.images[1]
		shapes := [][]int{with(w.places, 1, groups*outputs), with(w.images, 1, groups*channels), {groups * outputs, channels, w.size[0], w.size[1]}}
		tr := trial{inputs: []input{s.input(shapes[1]), s.input(shapes[2])}, issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			return ops.Conv2D(d, in[0], in[1], ops.Convolution{Stride: w.stride, Padding: w.padding, Dilation: w.dilation, Groups: groups})
		}}
		if unknown > 0 {
			tr.inputs = []input{s.input(shapes[0]), s.input(shapes[unknown]), s.input(shapes[3-unknown])}
			tr.issue = op.with("stride", w.stride[:], "padding", w.padding[:], "dilation", w.dilation[:], "groups", groups)
		}
		tr.model = func(in []array) array {
			all := [3]array{in[0], in[len(in)-1], in[len(in)-1]}
			if unknown == 0 {
				all[1] = in[0]
			}
			all[unknown] = zeros(in[0], shapes[unknown])
			for place := range indices(shapes[0]) {
				for c := range channels {
					for tap, pixel := range w.pixels(place) {
						terms := [3]*float64{&all[0].values[all[0].offset(place)], new(float64), &all[2].values[all[2].offset([]int{place[1], c, tap[0], tap[1]})]}
						if pixel[0] >= 0 {
							terms[1] = &all[1].values[all[1].offset([]int{place[0], place[1]/outputs*channels + c, pixel[0], pixel[1]})]
						}
						*terms[unknown] += *terms[(unknown+1)%3] * *terms[(unknown+2)%3]
					}
				}
			}
			return all[unknown]
		}
		tr.tolerance = adding(tr.model)
		return tr
	}
}

// pooling tries op, or else the gradient of that name.
func pooling(op func(ops.Dispatcher, ops.Handle, ops.Pooling) ops.Handle, gradient named, picks bool) func(source) trial {
	return func(s source) trial {
		w := s.sliding(true)
		tr := trial{inputs: []input{s.input(w.images)}, issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			return op(d, in[0], ops.Pooling{Size: w.size, Stride: w.stride, Padding: w.padding})
		}}
		shape := w.places
		if op == nil {
			shape, tr.inputs = w.images, []input{s.input(w.places), s.input(w.images)}
			tr.issue = gradient.with("size", w.size[:], "stride", w.stride[:], "padding", w.padding[:])
		}
		pool := func(x, images array) array {
			out := zeros(x, shape)
			for place := range indices(w.places) {
				var chosen []int
				for _, pixel := range w.pixels(place) {
					if pixel[0] < 0 {
						continue
					}
					at := images.offset([]int{place[0], place[1], pixel[0], pixel[1]})
					if !picks || chosen == nil {
						chosen = append(chosen, at)
					} else if best := images.values[chosen[0]]; !math.IsNaN(best) && !(images.values[at] <= best) {
						chosen[0] = at
					}
				}
				size := float64(count(w.size[:]))
				if picks {
					size = 1
				}
				for _, at := range chosen {
					if op == nil {
						out.values[at] += x.at(place...) / size
					} else {
						out.values[out.offset(place)] += x.values[at] / size
					}
				}
			}
			return out
		}
		tr.model = func(in []array) array { return pool(in[0], in[len(in)-1]) }
		tr.tolerance = tolerance{8, func(in []array) array { return pool(in[0].each(s.dtype, math.Abs), in[len(in)-1]) }}
		return tr
	}
}
