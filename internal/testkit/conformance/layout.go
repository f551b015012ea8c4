package conformance

import (
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var layoutCases = []opCase{
	{"Reshape", allTypes, reshaping(fixed(ops.Reshape))},
	{"ReshapeDynamic", allTypes, reshaping(computed(ops.ReshapeDynamic))},
	{"BroadcastTo", allTypes, repeating(fixed(ops.BroadcastTo), source.within)},
	{"BroadcastToDynamic", allTypes, repeating(computed(ops.BroadcastToDynamic), source.within)},
	{"Fill", allTypes, repeating(fixed(ops.Fill), scalarShape)},
	{"FillDynamic", allTypes, repeating(computed(ops.FillDynamic), scalarShape)},
	{"Transpose", allTypes, drawTranspose},
	{"Slice", allTypes, drawSlice},
	{"Concat", allTypes, drawConcat},
	{"Gather", allTypes, drawGather},
	{"OneHot", allTypes, drawOneHot},
	{"ShapeOf", allTypes, measuring(ops.ShapeOf, func(shape []int) array { return vectorOf(tensor.Int64, shape) })},
	{"Size", allTypes, measuring(ops.Size, func(shape []int) array { return scalarOf(tensor.Int64, count(shape)) })},
}

func scalarShape(source, []int) []int { return nil }

func scalarOf(t tensor.DType, n int) array { return array{t, nil, []float64{float64(n)}} }

func vectorOf(t tensor.DType, list []int) array {
	return tabulate(t, []int{len(list)}, func(index []int) float64 { return float64(list[index[0]]) })
}

// A targeted op gives its operand a shape. It returns the trial, less the model.
type targeted func(s source, x input, shape []int) trial

func fixed(op func(ops.Dispatcher, ops.Handle, ...int) ops.Handle) targeted {
	return func(_ source, x input, shape []int) trial {
		return trial{
			inputs: []input{x},
			issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0], shape...) },
		}
	}
}

func computed(op binaryOp) targeted {
	return func(s source, x input, shape []int) trial {
		next := -1 // every replica draws the same lengths
		lengths := input{pick(s, []tensor.DType{tensor.Int32, tensor.Int64}), []int{len(shape)}, func() float64 {
			next++
			return float64(shape[next%len(shape)])
		}}
		return trial{inputs: []input{x, lengths}, issue: op.issue}
	}
}

func reshaping(op targeted) func(source) trial {
	return func(s source) trial {
		from := s.shape(0)
		to := slices.Clone(from)
		s.Shuffle(len(to), func(i, j int) { to[i], to[j] = to[j], to[i] })
		if merged := s.IntN(len(to) + 1); s.coin() {
			to = append([]int{count(to[:merged])}, to[merged:]...)
		}
		arg := to
		if len(to) > 0 && count(to) > 0 && s.coin() {
			arg = with(to, s.IntN(len(to)), -1)
		}
		tr := op(s, s.input(from), arg)
		tr.model = func(in []array) array { return array{s.dtype, to, in[0].values} }
		return tr
	}
}

func repeating(op targeted, part func(source, []int) []int) func(source) trial {
	return func(s source) trial {
		shape := s.shape(0)
		tr := op(s, s.input(part(s, shape)), shape)
		tr.model = func(in []array) array {
			return tabulate(s.dtype, shape, func(index []int) float64 { return in[0].at(index...) })
		}
		return tr
	}
}

// rearranged models an op that takes the element at each index of shape from
// another index of its operand.
func rearranged(shape []int, from func(index []int) []int) func([]array) array {
	return func(in []array) array {
		return tabulate(in[0].dtype, shape, func(index []int) float64 { return in[0].at(from(index)...) })
	}
}

func drawTranspose(s source) trial {
	from := s.shape(0)
	perm, to, reverse := s.Perm(len(from)), make([]int, len(from)), s.IntN(4) == 0
	var args []int
	for i := range perm {
		if reverse {
			perm[i] = len(perm) - 1 - i
		} else {
			args = append(args, s.eitherEnd(perm[i], len(perm)))
		}
		to[i] = from[perm[i]]
	}
	tr := fixed(ops.Transpose)(s, s.input(from), args)
	tr.model = rearranged(to, func(index []int) []int {
		original := make([]int, len(index))
		for i, axis := range perm {
			original[axis] = index[i]
		}
		return original
	})
	return tr
}

// axis returns an axis of shape, and a way for a caller to write it.
func (s source) axis(shape []int) (axis, written int) {
	axis = s.IntN(len(shape))
	return axis, s.eitherEnd(axis, len(shape))
}

func drawSlice(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	n := shape[axis]
	start := s.between(0, n/2)
	end := s.between(start, n)
	low, high := s.eitherEnd(start, n), s.eitherEnd(end, n)
	if end == n && s.coin() {
		high = ops.ToEnd
	}
	return trial{
		inputs: []input{s.input(shape)},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Slice(d, in[0], written, low, high) },
		model:  modelSlice(shape, axis, start, end),
	}
}

func modelSlice(shape []int, axis, start, end int) func([]array) array {
	return rearranged(with(shape, axis, end-start), func(index []int) []int { return with(index, axis, start+index[axis]) })
}

func drawConcat(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	inputs := make([]input, s.between(1, 3))
	for i := range inputs {
		inputs[i] = s.input(with(shape, axis, s.IntN(shape[axis]+2)))
	}
	return trial{
		inputs: inputs,
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Concat(d, written, in...) },
		model:  func(in []array) array { return joined(in, axis) },
	}
}

func joined(parts []array, axis int) array {
	shape := with(parts[0].shape, axis, 0)
	for _, part := range parts {
		shape[axis] += part.shape[axis]
	}
	return tabulate(parts[0].dtype, shape, func(index []int) float64 {
		rest, i := parts, index[axis]
		for i >= rest[0].shape[axis] {
			rest, i = rest[1:], i-rest[0].shape[axis]
		}
		return rest[0].at(with(index, axis, i)...)
	})
}

func drawGather(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	picks := []int{s.IntN(4), s.between(1, 2)}[:s.IntN(3)]
	if shape[axis] == 0 {
		picks = []int{0}
	}
	return trial{
		inputs: []input{s.input(shape), s.positions(picks, shape[axis])},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Gather(d, in[0], in[1], written) },
		model: func(in []array) array {
			return rearranged(slices.Concat(shape[:axis], picks, shape[axis+1:]), func(index []int) []int {
				picked := int(in[1].at(index[axis : axis+len(picks)]...))
				return slices.Concat(index[:axis], []int{picked}, index[axis+len(picks):])
			})(in)
		},
	}
}

func drawOneHot(s source) trial {
	shape, depth := s.shape(0), s.between(1, 4)
	return trial{
		inputs: []input{s.positions(shape, depth)},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.OneHot(d, in[0], depth, s.dtype) },
		model: func(in []array) array {
			return tabulate(s.dtype, append(slices.Clip(shape), depth), func(index []int) float64 {
				return truth(int(in[0].at(index[:len(shape)]...)) == index[len(shape)])
			})
		},
	}
}

func measuring(op unaryOp, f func(shape []int) array) func(source) trial {
	return func(s source) trial {
		return trial{inputs: s.broadcasting(1), issue: op.issue, model: func(in []array) array { return f(in[0].shape) }}
	}
}
