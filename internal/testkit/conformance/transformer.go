package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var transformerCases = []opCase{
	{"troupe.SiLU", floatTypes, drawSiLU},
	{"troupe.RMSNorm", floatTypes, drawNorm(false)},
	{"troupe.LayerNorm", floatTypes, drawNorm(true)},
	{"troupe.NormGrad", []tensor.DType{tensor.Float32, tensor.Float64}, drawNormGrad},
	{"troupe.Rotary", floatTypes, drawRotary},
	{"troupe.Attention", floatTypes, drawAttention},
	{"troupe.AttentionGrad", []tensor.DType{tensor.Float32, tensor.Float64}, drawAttentionGrad},
	{"troupe.Sample", floatTypes, drawSample},
	{"troupe.Reserve", allTypes, drawReserve},
}

func drawSiLU(s source) trial {
	return unary(ops.SiLU, 6, func(x float64) float64 { return max(x, -math.MaxFloat64) / (1 + math.Exp(-x)) })(s)
}

// normal returns an operand of everyday numbers, for ops in which errors are measured beside 1.
func (s source) normal(shape ...int) input { return input{s.dtype, shape, s.NormFloat64} }

// beside measures the errors of a model's results against one size.
func beside(size, ulps float64, model func([]array) array) tolerance {
	return tolerance{ulps, func(in []array) array { return model(in).each(in[0].dtype, func(float64) float64 { return size }) }}
}

// rowAt returns the elements along a's last axis that an index is among.
func (a array) rowAt(index []int) []float64 {
	last := len(index) - 1
	return a.values[a.offset(index)-index[last]:][:a.shape[last]]
}

func meanOf(n int, f func(i int) float64) (mean float64) {
	for i := range n {
		mean += f(i) / float64(n)
	}
	return mean
}

const normEpsilon = 0.25

func normalized(row []float64, centred bool) (unit []float64, factor float64) {
	mean := truth(centred) * meanOf(len(row), func(i int) float64 { return row[i] })
	factor = 1 / math.Sqrt(meanOf(len(row), func(i int) float64 { return (row[i] - mean) * (row[i] - mean) })+normEpsilon)
	for _, v := range row {
		unit = append(unit, (v-mean)*factor)
	}
	return unit, factor
}

func drawNorm(centred bool) func(source) trial {
	return func(s source) trial {
		shape := s.shape(1)
		last := len(shape) - 1
		model := func(in []array) array {
			return tabulate(s.dtype, shape, func(index []int) float64 {
				unit, _ := normalized(in[0].rowAt(index), centred)
				return unit[index[last]]*in[1].at(index...) + truth(centred)*in[len(in)-1].at(index...)
			})
		}
		tr := trial{inputs: []input{s.normal(shape...), s.normal(shape[last])}, model: model, tolerance: beside(4, 8, model)}
		tr.issue = func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.RMSNorm(d, in[0], in[1], normEpsilon) }
		if centred {
			tr.inputs = append(tr.inputs, s.normal(shape[last]))
			tr.issue = func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
				return ops.LayerNorm(d, in[0], in[1], in[2], normEpsilon)
			}
		}
		return tr
	}
}

// output returns one output of an op that has several.
func (op named) output(i int, pairs ...any) func(ops.Dispatcher, []ops.Handle) ops.Handle {
	return func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
		found, err := ops.Lookup(string(op))
		if err != nil {
			return ops.Fail(d, err)
		}
		return ops.Apply(d, found, ops.NewAttrs(pairs...), in...)[i]
	}
}

func drawNormGrad(s source) trial {
	shape, centred, output := s.shape(1), s.coin(), s.IntN(2)
	last := len(shape) - 1
	model := func(in []array) array {
		return tabulate(s.dtype, shape, func(index []int) float64 {
			unit, factor := normalized(in[1].rowAt(index), centred)
			g, i := in[0].rowAt(index), index[last]
			if output == 1 {
				return g[i] * unit[i]
			}
			weighted := func(j int) float64 { return g[j] * in[2].values[j] }
			return factor * (weighted(i) - meanOf(len(g), func(j int) float64 { return weighted(j) * (truth(centred) + unit[i]*unit[j]) }))
		})
	}
	return trial{
		inputs:    []input{s.normal(shape...), s.normal(shape...), s.normal(shape[last])},
		issue:     named("troupe.NormGrad").output(output, "epsilon", normEpsilon, "centred", centred),
		model:     model,
		tolerance: beside(8, 16, model),
	}
}

func drawRotary(s source) trial {
	leading, pairs := s.shape(0), s.between(1, 9)
	shape, frequencies := append(slices.Clip(leading), s.between(1, 3), 2*pairs), make([]float64, pairs)
	for i := range frequencies {
		frequencies[i] = s.Float64()
	}
	model := func(in []array) array {
		return tabulate(s.dtype, shape, func(index []int) float64 {
			head, i := in[0].rowAt(index), index[len(index)-1]
			sin, cos := math.Sincos(in[1].at(index[:len(leading)]...) * frequencies[i%pairs])
			if i < pairs {
				return head[i]*cos - head[i+pairs]*sin
			}
			return head[i]*cos + head[i-pairs]*sin
		})
	}
	return trial{
		inputs:    []input{s.normal(shape...), s.positions(leading[s.IntN(len(leading)+1):], math.MaxInt8)},
		issue:     func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Rotary(d, in[0], in[1], frequencies) },
		model:     model,
		tolerance: beside(4, 4, model),
	}
}

// attentionInputs returns queries, keys and values.
func (s source) attentionInputs() []input {
	lengths := s.shape(3)
	batch, shared, groups := lengths[3:], s.between(1, 3), s.between(1, 2)
	queries, keys, size := lengths[0], lengths[0]+lengths[1]*s.IntN(2), lengths[2]
	kv := s.normal(append(slices.Clip(batch), keys, groups, size)...)
	return []input{s.normal(append(slices.Clip(batch), queries, shared*groups, size)...), kv, kv}
}

// attend returns the attention of q, k and v. It also gives their gradients, if that was result and its gradient is g.
func attend(g, result, q, k, v array) (y array, gradients [3]array) {
	zeros := func(a array) array { return a.each(a.dtype, func(float64) float64 { return 0 }) }
	y, gradients = zeros(q), [3]array{zeros(q), zeros(k), zeros(v)}
	position := len(q.shape) - 3
	dot := func(a, b []float64) float64 {
		return float64(len(a)) * meanOf(len(a), func(i int) float64 { return a[i] * b[i] })
	}
	add := func(to []float64, factor float64, row []float64) {
		for i := range to {
			to[i] += factor * row[i]
		}
	}
	size := q.shape[position+2]
	for query := range indices(with(q.shape, position+2, min(size, 1))) {
		var seen [][]int
		weights, total, root := []float64{}, 0.0, math.Sqrt(float64(size))
		for j := range k.shape[position] - q.shape[position] + query[position] + 1 {
			seen = append(seen, with(with(query, position, j), position+1, query[position+1]*k.shape[position+1]/q.shape[position+1]))
			weights = append(weights, math.Exp(dot(q.rowAt(query), k.rowAt(seen[j]))/root))
			total += weights[j]
		}
		for j, key := range seen {
			add(y.rowAt(query), weights[j]/total, v.rowAt(key))
		}
		for j, key := range seen {
			slope := weights[j] / total * (dot(g.rowAt(query), v.rowAt(key)) - dot(g.rowAt(query), result.rowAt(query))) / root
			add(gradients[0].rowAt(query), slope, k.rowAt(key))
			add(gradients[1].rowAt(key), slope, q.rowAt(query))
			add(gradients[2].rowAt(key), weights[j]/total, g.rowAt(query))
		}
	}
	return y, gradients
}

func drawAttention(s source) trial {
	model := func(in []array) array {
		y, _ := attend(in[0], in[0], in[0], in[1], in[2])
		return y
	}
	return trial{inputs: s.attentionInputs(), issue: named("troupe.Attention").with(), model: model, tolerance: beside(4, 16, model)}
}

func drawAttentionGrad(s source) trial {
	inputs, output := s.attentionInputs(), s.IntN(3)
	if output > 0 { // the tests of shape rules look at the first output
		inputs[0] = inputs[1]
	}
	model := func(in []array) array {
		_, gradients := attend(in[0], in[1], in[2], in[3], in[4])
		return gradients[output]
	}
	inputs = append([]input{inputs[0], inputs[0]}, inputs...)
	return trial{inputs: inputs, issue: named("troupe.AttentionGrad").output(output), model: model, tolerance: beside(32, 64, model)}
}

func drawSample(s source) trial {
	rows := s.shape(0)
	shape := append(slices.Clip(rows), pick(s, []int{1, 4, 40}))
	setting := func(element func() float64) input { return input{tensor.Float64, pick(s, [][]int{rows, nil}), element} }
	model := func(in []array) array {
		return tabulate(tensor.Int64, rows, func(index []int) float64 {
			logits := in[0].rowAt(append(slices.Clip(index), 0))
			order := make([]int, len(logits))
			for i := range order {
				order[i] = i
			}
			slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(logits[j], logits[i]) })
			temperature := in[1].at(index...)
			if temperature == 0 {
				return float64(order[0])
			}
			weight := func(i int) float64 { return math.Exp((logits[i] - logits[order[0]]) / temperature) }
			wanted, kept, sum := in[2].at(index...)*meanOf(len(logits), weight)*float64(len(logits)), 0, 0.0
			for ; kept < len(order) && sum < wanted; kept++ {
				sum += weight(order[kept])
			}
			sum *= in[3].at(index...)
			for _, i := range slices.Sorted(slices.Values(order[:kept])) {
				if sum -= weight(i); sum < 0 {
					return float64(i)
				}
			}
			return -1
		})
	}
	s.style = min(s.style, small) // it refuses NaNs
	return trial{
		inputs: []input{
			s.input(shape),
			setting(func() float64 { return pick(s, []float64{0, 0.5, 1, 4}) }),
			setting(func() float64 { return pick(s, []float64{1, s.Float64()}) }),
			setting(s.Float64),
		},
		issue: named("troupe.Sample").with(),
		model: model,
	}
}

// drawReserve adds rows to one value twice, and reads back the first.
func drawReserve(s source) trial {
	shape := s.shape(1)
	room := shape[0] * s.IntN(3)
	return trial{
		inputs: []input{s.input(shape)},
		issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			cache := ops.Reserve(d, in[0], room)
			longer := ops.Concat(d, 0, cache, in[0])
			other := ops.Concat(d, 0, cache, ops.ZerosLike(d, longer))
			return ops.Slice(d, ops.After(d, longer, other), 0, shape[0], ops.ToEnd)
		},
		model: func(in []array) array { return in[0] },
	}
}
