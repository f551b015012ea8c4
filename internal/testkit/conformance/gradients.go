package conformance

import (
	"math"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// gradientCases holds the ops that gradient rules are made of.
var gradientCases = []opCase{
	{"StopGradient", allTypes, unary(ops.StopGradient, 0, same)},
	{"CheckGradient", floatTypes, alike(named("CheckGradient").binary, first)},
	{"ReLUGrad", floatTypes, pairwise(named("ReLUGrad").binary, func(g, x float64) float64 {
		if x > 0 || math.IsNaN(x) {
			return g
		}
		return 0
	})},
	{"troupe.Widen", allTypes, drawWiden},
	{"troupe.Narrow", floatTypes, drawNarrow},
	{"troupe.TanhSlope", floatTypes, slope("troupe.TanhSlope", func(x float64) float64 { return math.Pow(math.Cosh(x), -2) })},
	{"troupe.ErfSlope", floatTypes, slope("troupe.ErfSlope", func(x float64) float64 { return 2 / math.SqrtPi * math.Exp(-x*x) })},
	{"troupe.GELUSlope", floatTypes, slope("troupe.GELUSlope", func(x float64) float64 {
		return math.Erfc(-x/math.Sqrt2)/2 + min(max(x, -50), 50)*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
	})},
	{"troupe.PowSlope", floatTypes, drawPowSlope},
	{"troupe.DivisorGrad", floatTypes, drawDivisorGrad},
	{"troupe.LogSoftmaxGrad", floatTypes, drawLogSoftmaxGrad},
	{"CastLike", floatTypes, drawCastLike},
	{"SumLike", floatTypes, drawSumLike},
	{"SumGrad", floatTypes, unreducing("SumGrad", false)},
	{"MeanGrad", floatTypes, unreducing("MeanGrad", true)},
	{"SliceLike", allTypes, windowed("SliceLike", false)},
	{"PadLike", allTypes, windowed("PadLike", true)},
	{"GatherGrad", floatTypes, drawGatherGrad},
	{"OneHotLike", floatTypes, drawOneHotLike},
}

// named is an op that has no function of its own.
type named string

func (op named) with(pairs ...any) func(ops.Dispatcher, []ops.Handle) ops.Handle {
	return func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
		found, err := ops.Lookup(string(op))
		if err != nil {
			return ops.Fail(d, err)
		}
		return ops.Apply(d, found, ops.NewAttrs(pairs...), in...)[0]
	}
}

func (op named) binary(d ops.Dispatcher, a, b ops.Handle) ops.Handle {
	return op.with()(d, []ops.Handle{a, b})
}

func (op named) unary(d ops.Dispatcher, x ops.Handle) ops.Handle {
	return op.with()(d, []ops.Handle{x})
}

func drawWiden(s source) trial {
	tr, wide := unary(named("troupe.Widen").unary, 0, nil)(s), s.dtype
	if isFloat(wide) && wide.Size() == 2 {
		wide = tensor.Float32
	}
	tr.model = func(in []array) array { return in[0].each(wide, same) }
	return tr
}

func drawNarrow(s source) trial {
	shape := s.shape(0)
	return trial{
		inputs: []input{s.inputOf(tensor.Float32, shape), s.input(shape)},
		issue:  named("troupe.Narrow").with(),
		model:  func(in []array) array { return in[0].each(s.dtype, same) },
	}
}

// slope measures errors beside 1, since the model is too rough for the tails.
func slope(op named, f func(float64) float64) func(source) trial {
	return func(s source) trial {
		tr := unary(op.unary, 4, f)(s)
		tr.tolerance.scale = zip(s.dtype, func([]float64) float64 { return 1 })
		return tr
	}
}

func drawPowSlope(s source) trial {
	tr := pairwise(named("troupe.PowSlope").binary, func(a, b float64) float64 {
		if b == 0 {
			return 0
		}
		return b * math.Pow(a, b-1)
	})(s)
	tr.inputs[1].element = func() float64 { return float64(s.between(-8, 8)) / 2 } // for which the model is good
	tr.tolerance.ulps = 16
	return tr
}

func drawDivisorGrad(s source) trial {
	return trial{
		inputs:    s.broadcasting(3),
		issue:     named("troupe.DivisorGrad").with(),
		model:     zip(s.dtype, func(x []float64) float64 { return -x[0] * (x[1] / x[2] / x[2]) }),
		tolerance: tolerance{ulps: 4},
	}
}

func drawLogSoftmaxGrad(s source) trial {
	shape := append(s.shape(0), s.between(1, 5))
	model := func(sign float64) func([]array) array {
		return func(in []array) array {
			classes, next := shape[len(shape)-1], 0
			return tabulate(s.dtype, shape, func([]int) float64 {
				i, sum := next, 0.0
				next++
				for _, g := range in[0].values[i-i%classes:][:classes] {
					sum += g
				}
				return in[0].values[i] + sign*in[1].values[i]*sum
			})
		}
	}
	tr := trial{
		inputs:    []input{s.input(shape), s.input(shape)},
		issue:     named("troupe.LogSoftmaxGrad").with(),
		model:     model(-1),
		tolerance: ofMagnitudes(16, model(1)),
	}
	tr.inputs[1].element = func() float64 { return float64(s.between(0, 8)) / 8 } // a probability
	return tr
}

func drawCastLike(s source) trial {
	return trial{
		inputs: []input{s.inputOf(pick(s, []tensor.DType{tensor.Int32, tensor.Float64, s.dtype}), s.shape(0)), s.input(s.shape(0))},
		issue:  binaryOp(ops.CastLike).issue,
		model:  func(in []array) array { return in[0].each(s.dtype, same) },
	}
}

// scattered adds each element of a to the place in zeros of like's shape that to picks.
func scattered(a, like array, to func(index []int) []int) array {
	out := like.each(like.dtype, func(float64) float64 { return 0 })
	for index := range indices(a.shape) {
		out.values[out.offset(to(index))] += a.at(index...)
	}
	return out
}

func drawSumLike(s source) trial {
	shape := s.shape(0)
	model := func(in []array) array { return scattered(in[0], in[1], slices.Clone) }
	return trial{
		inputs:    []input{s.input(shape), s.input(s.within(shape))},
		issue:     binaryOp(ops.SumLike).issue,
		model:     model,
		tolerance: ofMagnitudes(16, model),
	}
}

func unreducing(op named, mean bool) func(source) trial {
	return func(s source) trial {
		shape, keep := s.shape(0), s.coin()
		axes := s.Perm(len(shape))[:s.between(min(1, len(shape)), len(shape))]
		zeros := tabulate(s.dtype, shape, func([]int) float64 { return 0 })
		return trial{
			inputs: []input{s.input(fold(zeros, axes, keep, sum).shape), s.input(shape)},
			issue:  op.with("axes", axes, "keep_dims", keep),
			model: func(in []array) array {
				g := array{s.dtype, fold(zeros, axes, true, sum).shape, in[0].values}
				return tabulate(s.dtype, shape, func(index []int) float64 {
					if mean {
						return g.at(index...) / float64(count(shape)/count(g.shape))
					}
					return g.at(index...)
				})
			},
			tolerance: tolerance{ulps: truth(mean)},
		}
	}
}

func windowed(op named, pads bool) func(source) trial {
	return func(s source) trial {
		shape := s.shape(1)
		axis, written := s.axis(shape)
		start := s.between(0, shape[axis]/2)
		end, given := s.between(start, shape[axis]), s.eitherEnd(start, shape[axis])
		whole, window := s.input(shape), s.input(with(shape, axis, end-start))
		tr := trial{
			inputs: []input{whole, window, {tensor.Int64, nil, func() float64 { return float64(given) }}},
			issue:  op.with("axis", written),
			model:  modelSlice(shape, axis, start, end),
		}
		if pads {
			tr.inputs[0], tr.inputs[1] = window, whole
			tr.model = func(in []array) array {
				return tabulate(s.dtype, shape, func(index []int) float64 {
					if index[axis] < start || index[axis] >= end {
						return 0
					}
					return in[0].at(with(index, axis, index[axis]-start)...)
				})
			}
		}
		return tr
	}
}

func drawGatherGrad(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	picks := min(shape[axis], 1) * s.IntN(5)
	model := func(in []array) array {
		return scattered(in[0], in[1], func(index []int) []int { return with(index, axis, int(in[2].at(index[axis]))) })
	}
	return trial{
		inputs:    []input{s.input(with(shape, axis, picks)), s.input(shape), s.positions([]int{picks}, shape[axis])},
		issue:     named("GatherGrad").with("axis", written),
		model:     model,
		tolerance: ofMagnitudes(16, model),
	}
}

func drawOneHotLike(s source) trial {
	tr := drawOneHot(s)
	tr.inputs = append(tr.inputs, s.input(tr.model([]array{tr.inputs[0].draw()}).shape))
	tr.issue = named("OneHotLike").with()
	return tr
}

// drawReplicaRows leaves the rows of an all-to-all to the check of its gradient.
func drawReplicaRows(s source) trial {
	return trial{
		inputs: []input{{tensor.Int64, []int{s.device.size()}, func() float64 { return float64(s.IntN(4)) }}},
		issue:  named("ReplicaRows").with(),
		across: func(all [][]array, replica int) array {
			lengths := all[replica][0].values
			return tabulate(tensor.Int64, []int{int(lengths[replica])}, func(index []int) float64 {
				return sum(lengths[:replica]) + float64(index[0])
			})
		},
	}
}
