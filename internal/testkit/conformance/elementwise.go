package conformance

import (
	"math"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

type (
	unaryOp  func(ops.Dispatcher, ops.Handle) ops.Handle
	binaryOp func(ops.Dispatcher, ops.Handle, ops.Handle) ops.Handle
)

func (op unaryOp) issue(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0]) }

func (op binaryOp) issue(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0], in[1]) }

// zip models an elementwise op with a result of type t.
func zip(t tensor.DType, f func(x []float64) float64) func([]array) array {
	return func(in []array) array {
		var shape []int
		for _, a := range in {
			shape = broadcast(shape, a.shape)
		}
		x := make([]float64, len(in))
		return tabulate(t, shape, func(index []int) float64 {
			for i, a := range in {
				x[i] = a.at(index...)
			}
			return f(x)
		})
	}
}

func unary(op unaryOp, ulps float64, f func(float64) float64) func(source) trial {
	return func(s source) trial {
		return trial{
			inputs:    s.broadcasting(1),
			issue:     op.issue,
			model:     func(in []array) array { return in[0].each(s.dtype, f) },
			tolerance: tolerance{ulps: ulps},
		}
	}
}

func pairwise(op binaryOp, f func(a, b float64) float64) func(source) trial {
	return func(s source) trial {
		return trial{
			inputs: s.broadcasting(2),
			issue:  op.issue,
			model:  zip(s.dtype, func(x []float64) float64 { return f(x[0], x[1]) }),
		}
	}
}

func predicate(op binaryOp, f func(a, b float64) bool) func(source) trial {
	return func(s source) trial {
		tr := pairwise(op, nil)(s)
		tr.model = zip(tensor.Bool, func(x []float64) float64 { return truth(f(x[0], x[1])) })
		return tr
	}
}

func add(a, b float64) float64      { return a + b }
func subtract(a, b float64) float64 { return a - b }
func multiply(a, b float64) float64 { return a * b }
func divide(a, b float64) float64   { return a / b }
func lesser(a, b float64) float64   { return min(a, b) }
func greater(a, b float64) float64  { return max(a, b) }

func sum(terms []float64) float64 {
	total := math.Copysign(0, -1)
	for _, v := range terms {
		total += v
	}
	return total
}

// ofMagnitudes is the tolerance of a model that adds up terms of either sign.
func ofMagnitudes(ulps float64, model func([]array) array) tolerance {
	return tolerance{ulps, func(in []array) array {
		magnitudes := make([]array, len(in))
		for i, a := range in {
			magnitudes[i] = a.each(a.dtype, math.Abs)
		}
		return model(magnitudes)
	}}
}

var elementwiseCases = []opCase{
	{"Add", numberTypes, pairwise(ops.Add, add)},
	{"Sub", numberTypes, pairwise(ops.Sub, subtract)},
	{"Mul", numberTypes, pairwise(ops.Mul, multiply)},
	{"Div", numberTypes, drawDiv},
	{"DivNoNaN", floatTypes, pairwise(ops.DivNoNaN, func(a, b float64) float64 {
		if b == 0 {
			return 0
		}
		return a / b
	})},
	{"Pow", numberTypes, drawPow},
	{"Minimum", numberTypes, pairwise(ops.Minimum, lesser)},
	{"Maximum", numberTypes, pairwise(ops.Maximum, greater)},
	{"AddN", numberTypes, drawAddN},
	{"MulAdd", floatTypes, drawMulAdd},
	{"BiasAdd", numberTypes, drawBiasAdd},

	{"Equal", allTypes, predicate(ops.Equal, func(a, b float64) bool { return a == b })},
	{"NotEqual", allTypes, predicate(ops.NotEqual, func(a, b float64) bool { return a != b })},
	{"Less", numberTypes, predicate(ops.Less, func(a, b float64) bool { return a < b })},
	{"LessEqual", numberTypes, predicate(ops.LessEqual, func(a, b float64) bool { return a <= b })},
	{"Greater", numberTypes, predicate(ops.Greater, func(a, b float64) bool { return a > b })},
	{"GreaterEqual", numberTypes, predicate(ops.GreaterEqual, func(a, b float64) bool { return a >= b })},
	{"And", boolTypes, predicate(ops.And, func(a, b float64) bool { return a == 1 && b == 1 })},
	{"Or", boolTypes, predicate(ops.Or, func(a, b float64) bool { return a == 1 || b == 1 })},
	{"Not", boolTypes, unary(ops.Not, 0, func(x float64) float64 { return truth(x == 0) })},
	{"Select", allTypes, drawSelect},

	{"Identity", allTypes, unary(ops.Identity, 0, same)},
	{"ZerosLike", allTypes, unary(ops.ZerosLike, 0, func(float64) float64 { return 0 })},
	{"OnesLike", allTypes, unary(ops.OnesLike, 0, func(float64) float64 { return 1 })},
	{"Neg", numberTypes, unary(ops.Neg, 0, func(x float64) float64 { return -x })},
	{"Abs", numberTypes, unary(ops.Abs, 0, math.Abs)},
	{"Sign", numberTypes, unary(ops.Sign, 0, func(x float64) float64 {
		if x == 0 || math.IsNaN(x) {
			return x
		}
		return math.Copysign(1, x)
	})},
	{"Square", numberTypes, unary(ops.Square, 0, func(x float64) float64 { return x * x })},
	{"Floor", floatTypes, unary(ops.Floor, 0, math.Floor)},
	{"Sqrt", floatTypes, unary(ops.Sqrt, 0, math.Sqrt)},
	{"Rsqrt", floatTypes, unary(ops.Rsqrt, 2, func(x float64) float64 { return 1 / math.Sqrt(x) })},
	{"Exp", floatTypes, unary(ops.Exp, 2, math.Exp)},
	{"Log", floatTypes, unary(ops.Log, 2, math.Log)},
	{"Log1p", floatTypes, unary(ops.Log1p, 2, math.Log1p)},
	{"Sin", floatTypes, unary(ops.Sin, 2, math.Sin)},
	{"Cos", floatTypes, unary(ops.Cos, 2, math.Cos)},
	{"Erf", floatTypes, unary(ops.Erf, 2, math.Erf)},
	{"ReLU", numberTypes, unary(ops.ReLU, 0, func(x float64) float64 { return max(x, 0) })},
	{"Tanh", floatTypes, unary(ops.Tanh, 3, math.Tanh)},
	{"Sigmoid", floatTypes, unary(ops.Sigmoid, 4, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) })},
	{"GELU", floatTypes, drawGELU},

	{"Cast", slices.Repeat(allTypes, 8), drawCast}, // repeated, to meet many target types
	{"Assert", boolTypes, passesIf(ops.Assert, func(source) float64 { return 1 })},
	{"CheckNumerics", floatTypes, passesIf(ops.CheckNumerics, source.NormFloat64)},
}

func same(x float64) float64 { return x }

func drawDiv(s source) trial {
	if isFloat(s.dtype) {
		return pairwise(ops.Div, divide)(s)
	}
	tr := pairwise(ops.Div, func(a, b float64) float64 { return math.Trunc(a / b) })(s)
	tr.inputs[1].element = func() float64 {
		n := float64(s.between(1, 20))
		if isSigned(s.dtype) && s.coin() {
			return -n
		}
		return n
	}
	return tr
}

func drawGELU(s source) trial {
	gelu := func(x float64) float64 { return max(x, -math.MaxFloat64) * (math.Erfc(-x/math.Sqrt2) / 2) }
	tr := unary(ops.GELU, 4, gelu)(s)
	if s.dtype == tensor.Float64 { // the model magnifies the rounding of x/√2
		tr.tolerance.scale = zip(s.dtype, func(x []float64) float64 { return gelu(x[0]) * (1 + x[0]*x[0]) })
	}
	return tr
}

func drawPow(s source) trial {
	tr := pairwise(ops.Pow, math.Pow)(s)
	tr.tolerance.ulps = 2
	if s.dtype == tensor.Float64 { // the model's error grows with the exponent, and with the base's logarithm
		tr.tolerance.scale = zip(s.dtype, func(x []float64) float64 {
			return math.Pow(x[0], x[1]) * (1 + math.Abs(x[1]) + math.Abs(math.Log(math.Abs(x[0]))))
		})
	}
	if !isFloat(s.dtype) {
		tr.inputs[1].element = func() float64 { return float64(s.IntN(6)) }
	}
	return tr
}

func drawAddN(s source) trial {
	model := zip(s.dtype, sum)
	return trial{
		inputs:    s.broadcasting(s.between(1, 4)),
		issue:     func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.AddN(d, in...) },
		model:     model,
		tolerance: ofMagnitudes(2, model),
	}
}

func drawBiasAdd(s source) trial {
	tr, shape := pairwise(ops.BiasAdd, add)(s), s.shape(1)
	tr.inputs = []input{s.input(shape), s.input(shape[len(shape)-1:])}
	return tr
}

func drawSelect(s source) trial {
	inputs := s.broadcasting(3)
	inputs[0] = s.inputOf(tensor.Bool, inputs[0].shape)
	return trial{
		inputs: inputs,
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Select(d, in[0], in[1], in[2]) },
		model:  zip(s.dtype, func(x []float64) float64 { return x[2-int(x[0])] }),
	}
}

func drawCast(s source) trial {
	to := pick(s, allTypes)
	tr := unary(func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Cast(d, x, to) }, 0, nil)(s)
	tr.model = func(in []array) array {
		return in[0].each(to, func(x float64) float64 {
			switch {
			case to == tensor.Bool:
				return truth(x != 0)
			case isFloat(to) || !isFloat(s.dtype):
				return x
			case math.IsNaN(x):
				return 0
			}
			lowest, highest := number(to, bits(to, math.Inf(-1))), number(to, bits(to, math.Inf(1)))
			if x <= lowest || x >= highest {
				return math.Copysign(math.Inf(1), x-1)
			}
			return math.Trunc(x)
		})
	}
	return tr
}

// passesIf draws a check that hands on its input, whose elements are all good.
func passesIf(op func(ops.Dispatcher, ops.Handle, string) ops.Handle, good func(source) float64) func(source) trial {
	return func(s source) trial {
		tr := unary(func(d ops.Dispatcher, x ops.Handle) ops.Handle { return op(d, x, "conformance") }, 0, same)(s)
		tr.inputs[0].element = func() float64 { return good(s) }
		return tr
	}
}

func drawMulAdd(s source) trial {
	model := zip(s.dtype, func(x []float64) float64 { return float64(x[0]*x[1]) + x[2] })
	return trial{
		inputs:    s.broadcasting(3),
		issue:     func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.MulAdd(d, in[0], in[1], in[2]) },
		model:     model,
		tolerance: ofMagnitudes(2, model),
	}
}
