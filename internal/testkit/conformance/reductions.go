package conformance

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var reductionCases = []opCase{
	{"Sum", numberTypes, summation(ops.Sum, sum)},
	{"Mean", floatTypes, summation(ops.Mean, mean)},
	{"Min", numberTypes, reduction(ops.Min, true, slices.Min)},
	{"Max", numberTypes, reduction(ops.Max, true, slices.Max)},
	{"Any", boolTypes, reduction(ops.Any, false, func(x []float64) float64 { return truth(slices.Contains(x, 1)) })},
	{"All", boolTypes, reduction(ops.All, false, func(x []float64) float64 { return truth(!slices.Contains(x, 0)) })},
	{"ArgMax", numberTypes, drawArgMax},
	{"Softmax", floatTypes, alongClasses(ops.Softmax, math.Exp, tolerance{ulps: 128})},
	{"LogSoftmax", floatTypes, alongClasses(ops.LogSoftmax, same, ofLogarithms(modelLogSoftmax))},
	{"SoftmaxCrossEntropy", floatTypes, drawCrossEntropy},
}

func mean(x []float64) float64 { return sum(x) / float64(len(x)) }

// fold hands f the elements of a that differ only on axes, in row-major order.
func fold(a array, axes []int, keep bool, f func([]float64) float64) array {
	kept, dropped := slices.Clone(a.shape), []int{}
	for axis, n := range a.shape {
		if slices.Contains(axes, axis) {
			kept[axis] = 1
		} else {
			dropped = append(dropped, n)
		}
	}
	out, groups := array{dtype: a.dtype, shape: kept}, make([][]float64, count(kept))
	for index := range indices(a.shape) {
		i := out.offset(index)
		groups[i] = append(groups[i], a.at(index...))
	}
	for _, group := range groups {
		out.values = append(out.values, f(group))
	}
	if !keep {
		out.shape = dropped
	}
	return out
}

type reductionOp func(ops.Dispatcher, ops.Handle, ...int) ops.Handle

// reduction draws an op along any axes. One that picks gets no empty axis.
func reduction(op reductionOp, picks bool, f func([]float64) float64) func(source) trial {
	return func(s source) trial {
		shape, keep := s.shape(0), s.coin()
		axes := s.Perm(len(shape))
		var args []int
		if n := s.IntN(len(shape) + 1); n > 0 {
			axes = axes[:n]
			for _, axis := range axes {
				args = append(args, s.eitherEnd(axis, len(shape)))
			}
		}
		if keep {
			args = slices.Insert(args, s.IntN(len(args)+1), ops.KeepDims)
		}
		for _, axis := range axes {
			if picks {
				shape[axis] = max(shape[axis], 1)
			}
		}
		return trial{
			inputs: []input{s.input(shape)},
			issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0], args...) },
			model:  func(in []array) array { return fold(in[0], axes, keep, f) },
		}
	}
}

func summation(op reductionOp, f func([]float64) float64) func(source) trial {
	return func(s source) trial {
		tr := reduction(op, false, f)(s)
		tr.tolerance = ofMagnitudes(16, tr.model)
		return tr
	}
}

func drawArgMax(s source) trial {
	shape := s.shape(1)
	axis := s.IntN(len(shape))
	shape[axis] = max(shape[axis], 1)
	arg := s.eitherEnd(axis, len(shape))
	return trial{
		inputs: []input{s.input(shape)},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.ArgMax(d, in[0], arg) },
		model: func(in []array) array {
			return fold(in[0], []int{axis}, false, func(x []float64) float64 {
				if i := slices.IndexFunc(x, math.IsNaN); i >= 0 {
					return float64(i)
				}
				return float64(floats.MaxIdx(x))
			}).each(tensor.Int64, same)
		},
	}
}

func modelLogSoftmax(in []array) array {
	logits := in[0]
	if len(logits.values) == 0 {
		return logits
	}
	out := array{dtype: logits.dtype, shape: logits.shape}
	for row := range slices.Chunk(logits.values, logits.shape[len(logits.shape)-1]) {
		shifted := slices.Clone(row)
		floats.AddConst(-slices.Max(row), shifted)
		total := floats.LogSumExp(shifted)
		if floats.HasNaN(shifted) {
			total = math.NaN()
		}
		floats.AddConst(-total, shifted)
		out.values = append(out.values, shifted...)
	}
	return out
}

// ofLogarithms is the tolerance of the logarithm of a sum that is at least 1.
func ofLogarithms(model func([]array) array) tolerance {
	return tolerance{16, func(in []array) array {
		return model(in).each(tensor.Float64, func(x float64) float64 { return 1 + math.Abs(x) })
	}}
}

// alongClasses draws an op that is f of the log-softmax.
func alongClasses(op unaryOp, f func(float64) float64, tol tolerance) func(source) trial {
	return func(s source) trial {
		return trial{
			inputs:    []input{s.logits(s.shape(1))},
			issue:     op.issue,
			model:     func(in []array) array { return modelLogSoftmax(in).each(s.dtype, f) },
			tolerance: tol,
		}
	}
}

// logits returns an operand that often holds ±1e4, where a plain Exp overflows.
func (s source) logits(shape []int) input {
	in := s.input(shape)
	if usual := in.element; s.coin() {
		in.element = func() float64 { return pick(s, []float64{1e4, -1e4, usual()}) }
	}
	return in
}

func drawCrossEntropy(s source) trial {
	shape := s.shape(1)
	last := len(shape) - 1
	shape[last] = max(shape[last], 1)
	model := func(in []array) array {
		logs, labels := modelLogSoftmax(in), in[1]
		return tabulate(s.dtype, labels.shape, func(index []int) float64 {
			return -logs.at(append(slices.Clone(index), int(labels.at(index...)))...)
		})
	}
	return trial{
		inputs:    []input{s.logits(shape), s.positions(shape[:last], shape[last])},
		issue:     binaryOp(ops.SoftmaxCrossEntropy).issue,
		model:     model,
		tolerance: ofLogarithms(model),
	}
}
