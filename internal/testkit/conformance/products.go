package conformance

import (
	"math"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var productCases = []opCase{
	{"MatMul", numberTypes, product(ops.MatMul, false)},
	{"BatchMatMul", numberTypes, product(ops.BatchMatMul, true)},
	{"troupe.MixedMatMul", floatTypes, drawMixedProduct},
	{"troupe.MatMulLike", floatTypes, drawProductLike},
	{"troupe.QuantizedMatMul", []tensor.DType{tensor.Float32, tensor.Float64}, drawQuantizedProduct},
	{"troupe.Quantize", floatTypes, drawQuantize},
}

// factors describes the operands of a product.
type factors struct {
	m, n, k               int
	batch, batchA, batchB []int
	opts                  []ops.MatMulOption
}

func (s source) factors(batched bool) (f factors) {
	lengths := s.shape(3)
	f.m, f.n, f.k = lengths[0], lengths[1], lengths[2]
	if batched && s.style != smallest {
		f.batch = slices.Concat(lengths[3:], []int{s.between(1, 2), s.between(1, 3)})
		f.batchA, f.batchB = s.within(f.batch), s.within(f.batch)
	}
	for _, opt := range []ops.MatMulOption{ops.TransposeA, ops.TransposeB} {
		if s.coin() {
			f.opts = append(f.opts, opt)
		}
	}
	return f
}

// layout orders a matrix's row and column, or its lengths, as it is stored.
func (f factors) layout(opt ops.MatMulOption, batch []int, row, column int) []int {
	if slices.Contains(f.opts, opt) {
		row, column = column, row
	}
	return append(slices.Clip(batch), row, column)
}

func (f factors) inputs(s source, a, b tensor.DType) []input {
	return []input{s.inputOf(a, f.layout(ops.TransposeA, f.batchA, f.m, f.k)), s.inputOf(b, f.layout(ops.TransposeB, f.batchB, f.k, f.n))}
}

// product takes a dot product for each element.
func (f factors) product(t tensor.DType, batch []int, in []array) array {
	return tabulate(t, append(slices.Clip(batch), f.m, f.n), func(index []int) (dot float64) {
		batch, i, j := index[:len(index)-2], index[len(index)-2], index[len(index)-1]
		for l := range f.k {
			dot += in[0].at(f.layout(ops.TransposeA, batch, i, l)...) * in[1].at(f.layout(ops.TransposeB, batch, l, j)...)
		}
		return dot
	})
}

type productOp func(ops.Dispatcher, ops.Handle, ops.Handle, ...ops.MatMulOption) ops.Handle

func (f factors) trial(s source, op productOp, a, b tensor.DType) trial {
	model := func(in []array) array { return f.product(a, broadcast(f.batchA, f.batchB), in) }
	return trial{
		inputs:    f.inputs(s, a, b),
		issue:     func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0], in[1], f.opts...) },
		model:     model,
		tolerance: ofMagnitudes(16, model),
	}
}

func product(op productOp, batched bool) func(source) trial {
	return func(s source) trial { return s.factors(batched).trial(s, op, s.dtype, s.dtype) }
}

func sumsOf(t tensor.DType) tensor.DType {
	if t.Size() == 2 {
		return tensor.Float32
	}
	return t
}

func drawMixedProduct(s source) trial {
	return s.factors(true).trial(s, ops.MixedMatMul, sumsOf(s.dtype), s.dtype)
}

func drawProductLike(s source) trial {
	f, sums := s.factors(true), sumsOf(s.dtype)
	batch := s.within(f.batch)
	like := append(slices.Clip(batch), f.m, f.n)
	model := func(in []array) array {
		terms := f.product(sums, broadcast(broadcast(f.batchA, f.batchB), batch), in)
		return tabulate(sums, like, func(index []int) (sum float64) {
			tabulate(sums, terms.shape, func(term []int) float64 {
				for axis, at := range term[len(term)-len(like):] {
					if like[axis] > 1 && at != index[axis] {
						return 0
					}
				}
				sum += terms.at(term...)
				return 0
			})
			return sum
		})
	}
	return trial{
		inputs:    append(f.inputs(s, s.dtype, pick(s, []tensor.DType{s.dtype, sums, tensor.Int8})), s.input(like)),
		issue:     named("troupe.MatMulLike").with("transpose_a", slices.Contains(f.opts, ops.TransposeA), "transpose_b", slices.Contains(f.opts, ops.TransposeB)),
		model:     model,
		tolerance: ofMagnitudes(16, model),
	}
}

func drawQuantizedProduct(s source) trial {
	f := s.factors(true)
	f.batchB = nil
	scales := s.input([]int{f.n})
	model := func(in []array) array {
		sums := f.product(s.dtype, f.batchA, in)
		return tabulate(s.dtype, sums.shape, func(index []int) float64 { return sums.at(index...) * in[2].at(index[len(index)-1]) })
	}
	return trial{
		inputs: append(f.inputs(s, s.dtype, tensor.Int8), scales),
		issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			return ops.QuantizedMatMul(d, in[0], in[1], in[2], f.opts...)
		},
		model:     model,
		tolerance: ofMagnitudes(17, model),
	}
}

// drawQuantize checks the weights and the scales at once, as rows of one matrix.
func drawQuantize(s source) trial {
	f, sums := s.factors(false), sumsOf(s.dtype)
	f.opts = slices.DeleteFunc(f.opts, func(opt ops.MatMulOption) bool { return opt == ops.TransposeA })
	s.style = min(s.style, small) // it refuses what is not finite
	model := func(in []array) array {
		weight := func(l, j int) float64 { return in[0].at(f.layout(ops.TransposeB, nil, l, j)...) }
		return tabulate(sums, []int{f.k + 1, f.n}, func(index []int) (scale float64) {
			for l := range f.k {
				scale = max(scale, number(sums, bits(sums, math.Abs(weight(l, index[1]))/127)))
			}
			if index[0] == f.k || scale == 0 {
				return scale
			}
			return float64(int(math.RoundToEven(weight(index[0], index[1]) / scale)))
		})
	}
	issue := func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
		weights, scales := ops.Quantize(d, in[0], f.opts...)
		if len(f.opts) > 0 {
			weights = ops.Transpose(d, weights)
		}
		return ops.Concat(d, 0, ops.Cast(d, weights, sums), ops.Reshape(d, scales, 1, f.n))
	}
	return trial{inputs: f.inputs(s, s.dtype, s.dtype)[1:], issue: issue, model: model}
}
