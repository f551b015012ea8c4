package accuracy

import (
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// stack returns the matrix with a row for each input and a column for each sample.
func stack(d dispatcher, x ...handle) handle {
	rows := make([]handle, len(x))
	for i, h := range x {
		rows[i] = ops.Reshape(d, h, 1, -1)
	}
	return ops.Concat(d, 0, rows...)
}

// byColumn issues f on the stacked inputs.
func byColumn(f func(d dispatcher, x handle) handle) func(dispatcher, []handle) handle {
	return func(d dispatcher, x []handle) handle { return f(d, stack(d, x...)) }
}

// byRow is byColumn for an op that works along the last axis.
func byRow(f func(d dispatcher, x handle) handle) func(dispatcher, []handle) handle {
	return byColumn(func(d dispatcher, x handle) handle { return ops.Transpose(d, f(d, ops.Transpose(d, x))) })
}

func along(op func(dispatcher, handle, ...int) handle, axis int) func(dispatcher, handle) handle {
	return func(d dispatcher, x handle) handle { return op(d, x, axis) }
}

// inputs returns the outputs that are the inputs themselves.
func inputs(x []exact) []output {
	outputs := make([]output, len(x))
	for i, v := range x {
		outputs[i] = is(v).by(i, one)
	}
	return outputs
}

func total(x []exact) []output { return []output{sumOf(inputs(x)...)} }

func boundedTotal(x []exact) []output {
	outputs := total(x)
	outputs[0].bounded = true
	return outputs
}

// mean overflows where the sum does, unless it is bounded.
func mean(bounded bool) func(x []exact) []output {
	return func(x []exact) []output {
		sum := total(x)[0]
		out := sum.times(one.div(num(float64(len(x)))))
		if out.bounded = bounded; !bounded {
			out.size = sum.size
		}
		return []output{out}
	}
}

// extreme shares the gradient among the inputs that tie, or that are NaNs.
func extreme(f func(a, b float64) float64) func(x []exact) []output {
	return func(x []exact) []output {
		best := x[0].float64()
		for _, v := range x {
			best = f(best, v.float64())
		}
		out := is(num(best))
		chosen := func(v exact) bool { return v.isNaN() || v.equal(out.value) }
		ties := len(x) - len(slices.DeleteFunc(slices.Clone(x), chosen))
		for i, v := range x {
			if chosen(v) {
				out = out.by(i, one.div(num(float64(ties))))
			}
		}
		return []output{out}
	}
}

func argMax(x []exact) []output {
	best := extreme(greater)(x)[0].value
	return []output{is(num(float64(slices.IndexFunc(x, func(v exact) bool { return v.isNaN() || v.equal(best) }))))}
}

// dot multiplies the first half of x by the second.
func dot(x []exact) []output {
	terms, n := []output{is(zero)}, len(x)/2
	for i := range n {
		terms = append(terms, is(x[i].mul(x[n+i])).by(i, x[n+i]).by(n+i, x[i]))
	}
	return []output{sumOf(terms...)}
}

// softmax returns the logarithms of the probabilities, the probabilities, and what
// the errors of those are measured against in float32. There, a logit's distance
// from the greatest is rounded, and the exponential magnifies that.
func softmax(x []exact) (logs, p, sizes []exact) {
	top := int(argMax(x)[0].value.float64())
	others := x[top].sub(x[top])
	for i, v := range x {
		if i != top {
			others = others.add(exp(v.sub(x[top])))
		}
	}
	logSum := log1p(others)
	for i, v := range x {
		logs = append(logs, v.sub(x[top]).sub(logSum))
		p = append(p, exp(logs[i]))
		sizes = append(sizes, p[i].add(fading(logs[i], p[i]).abs().shift(-2)))
	}
	return logs, p, sizes
}

func probabilities(x []exact) (outputs []output) {
	_, p, sizes := softmax(x)
	for i := range x {
		out := output{value: p[i], size32: sizes[i], slopes: []slope{{i, p[i], sizes[i]}}}
		for j := range x {
			out.slopes = append(out.slopes, slope{j, p[i].mul(p[j]).neg(), sizes[i].mul(sizes[j])})
		}
		outputs = append(outputs, out)
	}
	return outputs
}

// logProbabilities measures errors against 1 in float32, where the sum of the
// exponentials is rounded before its logarithm is taken.
func logProbabilities(x []exact) (outputs []output) {
	logs, p, sizes := softmax(x)
	for i := range x {
		out := output{value: logs[i], size32: one.sub(logs[i])}.by(i, one)
		for j := range x {
			out.slopes = append(out.slopes, slope{j, p[j].neg(), sizes[j]})
		}
		outputs = append(outputs, out)
	}
	return outputs
}

// lessAQuarter takes a quarter of the total from each input.
func lessAQuarter(x []exact) []output {
	outputs := inputs(x)
	for i, own := range outputs {
		terms := []output{own}
		for _, term := range inputs(x) {
			terms = append(terms, term.times(num(-0.25)))
		}
		outputs[i] = sumOf(terms...)
		outputs[i].bounded = true
	}
	return outputs
}

// secondLabel returns the label 1 for each element of like.
func secondLabel(d dispatcher, like handle) handle {
	return ops.OnesLike(d, ops.Cast(d, like, tensor.Int32))
}

func crossEntropy(x []exact) []output {
	loss := logProbabilities(x)[1]
	loss.value = zero.sub(loss.value)
	for i := range loss.slopes {
		loss.slopes[i].value = loss.slopes[i].value.neg()
	}
	return []output{loss}
}

// allReduce gives each of three replicas one input.
func allReduce(op collectives.Op) func(dispatcher, []handle) handle {
	return byColumn(func(d dispatcher, x handle) handle { return ops.AllReduce(d, ops.Split(d, x, 0), op) })
}

func reduceScatter(op collectives.Op) func(dispatcher, []handle) handle {
	return byColumn(func(d dispatcher, x handle) handle {
		return ops.AllGather(d, ops.ReduceScatter(d, ops.Reshape(d, ops.Split(d, x, 0), -1), op))
	})
}

// collectiveCases tries each reduction. One factor of the product is 1, because the
// order of a longer product decides whether it overflows.
func collectiveCases(name string, issue func(collectives.Op) func(dispatcher, []handle) handle) []opCase {
	product := func(d dispatcher, x []handle) handle {
		return issue(collectives.Prod)(d, []handle{x[0], ops.OnesLike(d, x[0]), x[1]})
	}
	return []opCase{
		{name, 3, issue(collectives.Sum), total, limits{ulps: 1, replicas: true}},
		{name, 3, issue(collectives.Mean), mean(false), limits{ulps: 1, replicas: true}},
		{name, 3, issue(collectives.Min), extreme(lesser), limits{replicas: true}},
		{name, 3, issue(collectives.Max), extreme(greater), limits{replicas: true}},
		binary(name, limits{replicas: true}, func(a, b exact) output { return is(a.mul(b), b, a) }).issuing(product),
	}
}

// ofPairs multiplies a batch of rows of two by one of columns.
func ofPairs(product func(d dispatcher, a, b handle) handle) func(dispatcher, []handle) handle {
	return func(d dispatcher, x []handle) handle {
		a, b := ops.Transpose(d, stack(d, x[:2]...)), ops.Transpose(d, stack(d, x[2:]...))
		return product(d, ops.Reshape(d, a, -1, 1, 2), ops.Reshape(d, b, -1, 2, 1))
	}
}

var (
	summing    = limits{ulps: 2}
	normalized = limits{ulps: 6, tails: true}
)

var reductionCases = slices.Concat(collectiveCases("AllReduce", allReduce), collectiveCases("ReduceScatter", reduceScatter), []opCase{
	{"Sum", 4, byColumn(along(ops.Sum, 0)), total, summing},
	{"Sum", 4, byRow(along(ops.Sum, 1)), total, summing},
	{"Sum", 4, byColumn(along(ops.Sum, 0)), boundedTotal, limits{ulps: 2, from: f64, to: f64}},
	{"SumLike", 3, func(d dispatcher, x []handle) handle { return ops.SumLike(d, stack(d, x...), x[0]) }, total, summing},
	{"Mean", 3, byColumn(along(ops.Mean, 0)), mean(true), summing},
	{"Mean", 3, byRow(along(ops.Mean, 1)), mean(true), summing},
	{"Min", 3, byColumn(along(ops.Min, 0)), extreme(lesser), rounded},
	{"Min", 3, byRow(along(ops.Min, 1)), extreme(lesser), rounded},
	{"Max", 3, byColumn(along(ops.Max, 0)), extreme(greater), rounded},
	{"Max", 3, byRow(along(ops.Max, 1)), extreme(greater), rounded},
	{"ArgMax", 3, byColumn(func(d dispatcher, x handle) handle { return ops.ArgMax(d, x, 0) }), argMax, rounded},

	{"MatMul", 4, func(d dispatcher, x []handle) handle {
		return ops.MatMul(d, stack(d, x[:2]...), stack(d, x[2:]...), ops.TransposeA)
	}, dot, limits{ulps: 2, single: true}},
	{"BatchMatMul", 4, ofPairs(func(d dispatcher, a, b handle) handle { return ops.BatchMatMul(d, a, b) }), dot, summing},
	{"troupe.MixedMatMul", 4, ofPairs(func(d dispatcher, a, b handle) handle {
		return ops.CastLike(d, ops.MixedMatMul(d, apply(d, "troupe.Widen", ops.Attrs{}, a), b), b)
	}), dot, summing},
	{"troupe.MatMulLike", 4, ofPairs(func(d dispatcher, a, b handle) handle {
		return ops.CastLike(d, apply(d, "troupe.MatMulLike", ops.Attrs{}, a, b, ops.Slice(d, a, -1, 0, 1)), b)
	}), dot, summing},
	{"troupe.QuantizedMatMul", 3, func(d dispatcher, x []handle) handle {
		rows := apply(d, "troupe.Widen", ops.Attrs{}, stack(d, x...))
		weights, scales := ops.Fill(d, ops.Scalar(d, int8(1)), 3, 1), ops.Fill(d, constant(d, 1, rows), 1)
		return ops.CastLike(d, ops.QuantizedMatMul(d, rows, weights, scales, ops.TransposeA), x[0])
	}, total, summing},

	{"Softmax", 3, byRow(ops.Softmax), probabilities, normalized},
	{"LogSoftmax", 3, byRow(ops.LogSoftmax), logProbabilities, normalized},
	{"troupe.LogSoftmaxGrad", 3, byRow(func(d dispatcher, g handle) handle {
		return apply(d, "troupe.LogSoftmaxGrad", ops.Attrs{}, g, ops.Mul(d, ops.OnesLike(d, g), constant(d, 0.25, g)))
	}), lessAQuarter, summing},
	{"SoftmaxCrossEntropy", 3, func(d dispatcher, x []handle) handle {
		return ops.SoftmaxCrossEntropy(d, ops.Transpose(d, stack(d, x...)), secondLabel(d, x[0]))
	}, crossEntropy, normalized},
})
