package autodiff_test

import (
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

// A known is a function whose gradients have been worked out on paper.
type known struct {
	name   string
	f      autodiff.Func
	inputs []*tensor.Tensor
	want   [][]float64 // nil for none
	kink   bool        // central differences do not apply
}

func knownGradients() []known {
	in := func(list ...*tensor.Tensor) []*tensor.Tensor { return list }
	two, zero := scalar(2), scalar(0)
	a, b := matrix(3, 1, 2, 3, 4, 5, 6, 7, 8, 9), matrix(3, 9, 8, 7, 6, 5, 4, 3, 2, 1)
	rows := func(x, y, z float64) []float64 { return []float64{x, y, z, x, y, z, x, y, z} }
	columns := func(x, y, z float64) []float64 { return []float64{x, x, x, y, y, y, z, z, z} }
	product := func(opts ...ops.MatMulOption) autodiff.Func {
		return func(d dispatcher, in []handle) handle { return ops.MatMul(d, in[0], in[1], opts...) }
	}
	logits, labels := matrix(3, 1, 2, 3, -5, -4, -3, 2, 0, -1), tensor.Vector([]int32{1, 0, 1})
	return []known{
		{"sum", binary(ops.Add), in(two, two), [][]float64{{1}, {1}}, false},
		{"difference", binary(ops.Sub), in(two, two), [][]float64{{1}, {-1}}, false},
		{"product", binary(ops.Mul), in(two, two), [][]float64{{2}, {2}}, false},
		{"negation", unary(ops.Neg), in(two), [][]float64{{-1}}, false},
		{"exp", unary(ops.Exp), in(two), [][]float64{{7.389056}}, false},
		{"sqrt", unary(ops.Sqrt), in(two), [][]float64{{0.353553}}, false},
		{"log1p", unary(ops.Log1p), in(two), [][]float64{{0.333333}}, false},
		{"safe quotient", binary(ops.DivNoNaN), in(two, two), [][]float64{{0.5}, {-0.5}}, false},
		{"zero divisor", binary(ops.DivNoNaN), in(two, zero), [][]float64{{0}, {0}}, true},
		{"matrices", product(), in(a, b), [][]float64{rows(24, 15, 6), columns(12, 15, 18)}, false},
		{"B transposed", product(ops.TransposeB), in(a, b), [][]float64{rows(18, 15, 12), rows(12, 15, 18)}, false},
		{"A transposed", product(ops.TransposeA), in(a, b), [][]float64{columns(24, 15, 6), columns(6, 15, 24)}, false},
		{"both transposed", product(ops.TransposeA, ops.TransposeB), in(a, b), [][]float64{columns(18, 15, 12), rows(6, 15, 24)}, false},
		{"ReLU", unary(ops.ReLU), in(matrix(3, 1, 2, 3, -5, -4, -3, 2, 10, -1)), [][]float64{{1, 1, 1, 0, 0, 0, 1, 1, 0}}, false},
		{"ReLU at 0", unary(ops.ReLU), in(zero), [][]float64{{0}}, true},
		{"bias", binary(ops.BiasAdd), in(matrix(2, 1, 2, 3, 4), tensor.Vector([]float32{2, 3})), [][]float64{{1, 1, 1, 1}, {2, 2}}, false},
		{"cross-entropy", binary(ops.SoftmaxCrossEntropy), in(logits, labels), [][]float64{
			{0.090031, -0.755272, 0.665241, -0.909969, 0.244728, 0.665241, 0.843795, -0.885805, 0.042010}, nil}, false},
		{"uses add up", func(d dispatcher, in []handle) handle {
			return ops.Add(d, ops.Mul(d, in[0], in[0]), in[0])
		}, in(scalar(3)), [][]float64{{7}}, false},
		{"the target itself, and an unconnected source", func(_ dispatcher, in []handle) handle { return in[1] },
			in(two, two), [][]float64{nil, {1}}, false},
		{"stopped", func(d dispatcher, in []handle) handle {
			return ops.Mul(d, ops.StopGradient(d, ops.Add(d, in[0], in[1])), in[0])
		}, in(two, two), [][]float64{{4}, nil}, true},
		{"custom", unary(expPassingThrough), in(scalar(1)), [][]float64{{1}}, true},
		{"through integers", func(d dispatcher, in []handle) handle {
			return ops.Cast(d, ops.Cast(d, in[0], tensor.Int32), tensor.Float32)
		}, in(two), [][]float64{nil}, true},
		{"zero to the zero", binary(ops.Pow), in(zero, zero), [][]float64{{0}, {0}}, true},
		{"zero squared", binary(ops.Pow), in(zero, two), [][]float64{{0}, {0}}, false},
		{"a tie of two", binary(ops.Maximum), in(two, two), [][]float64{{0.5}, {0.5}}, false},
		{"a tie in a reduction", func(d dispatcher, in []handle) handle { return ops.Max(d, in[0], 1) },
			in(matrix(3, 4, 1, 4, 0, 5, 2)), [][]float64{{0.5, 0, 0.5, 0, 1, 0}}, true},
	}
}

func expPassingThrough(d dispatcher, x handle) handle {
	return ops.CustomGradient(d, "Exp", func(_ dispatcher, b ops.Backward) []handle { return b.Upstream }, ops.Exp(d, x), x)
}

func (k known) verify(f *fixture, got []handle) {
	f.Helper()
	for i, want := range k.want {
		if (want == nil) != (got[i] == none) {
			f.Errorf("%s: gradient %d is %v, want %v", k.name, i, got[i], want)
		} else if want != nil {
			near(f, got[i], 1e-6, want...)
		}
	}
}

func TestKnownGradients(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		for _, k := range knownGradients() {
			for _, d := range []dispatcher{f.S, f.SP} {
				k.verify(f, gradients(d, k.f, constants(d, k.inputs...)...))
			}
		}
		f.OK(f.S.Sync(f.Context()))
	})
}

func TestGradientsKeepTheTypeOfTheirSource(t *testing.T) {
	f := enginetest.New(t)
	for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64} {
		// More elements than a float16 can count.
		x := ops.Cast(f.S, ops.Fill(f.S, enginetest.Num(f.S, 0), 1<<17), dtype)
		g := gradients(f.S, func(d dispatcher, in []handle) handle {
			both := ops.Add(d, ops.Mean(d, ops.Sigmoid(d, in[0])), ops.Max(d, in[0]))
			return ops.Mul(d, ops.Cast(d, both, tensor.Float32), enginetest.Num(d, 1<<10))
		}, x)[0]
		if got := must(g.DType(t.Context())); got != dtype {
			t.Errorf("the gradient of a %v is a %v", dtype, got)
		}
		near(f, ops.Max(f.S, g), 0, 1.25/(1<<7))
	}
}
