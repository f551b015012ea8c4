package accuracy

import (
	"math"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

// The values in this file were worked out on paper, and owe nothing to the model.

func (w way) expect(what string, h handle, want ...float64) {
	w.fixture.Helper()
	if got := w.get(h); !slices.EqualFunc(got, want, func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }) {
		w.fixture.Errorf("%s, %v: got %v, want %v", what, w, got[:min(len(got), 8)], want[:min(len(want), 8)])
	}
}

func constant(d dispatcher, v float64, like handle) handle {
	return ops.CastLike(d, ops.Scalar(d, v), like)
}

func TestGradientsThatWereOnceWrong(t *testing.T) {
	testenv.Slow(t)
	type list = []float64
	type function = func(d dispatcher, x handle) handle
	squared := func(f function) function {
		return func(d dispatcher, x handle) handle { return ops.Square(d, f(d, x)) }
	}
	withZero := func(op func(dispatcher, handle, handle) handle) function {
		return func(d dispatcher, x handle) handle { return op(d, x, constant(d, 0, x)) }
	}
	quotient := func(d dispatcher, b handle) handle { return ops.Div(d, constant(d, 10000, b), b) }
	notANumber, onlyF16, fused := math.NaN(), []format{f16}, 1<<17+3
	ways := allWays(enginetest.New(t))
	for _, c := range []struct {
		name              string
		formats           []format
		f                 function
		x, upstream, want list
	}{
		{"10000/b", onlyF16, quotient, list{100}, list{1024}, list{-1024}},
		{"10000/b, long enough to be fused", onlyF16, quotient,
			slices.Repeat(list{100}, fused), slices.Repeat(list{1024}, fused), slices.Repeat(list{-1024}, fused)},
		{"LogSoftmax", onlyF16, ops.LogSoftmax, list{0, 0, 0, 0}, list{2e4, 2e4, 2e4, 1e4}, list{2500, 2500, 2500, -7500}},
		{"the power 0", formats, withZero(ops.Pow), list{1e-5, 0, 6e-8}, list{1, 1, 1}, list{0, 0, 0}},
		{"ReLU", formats, squared(ops.ReLU), list{-1, notANumber, -2}, list{1, 1, 1}, list{0, notANumber, 0}},
		{"Maximum", formats, squared(withZero(ops.Maximum)), list{-1, notANumber, -2}, list{1, 1, 1}, list{0, notANumber, 0}},
		{"Minimum", formats, squared(withZero(ops.Minimum)), list{1, notANumber, 2}, list{1, 1, 1}, list{0, notANumber, 0}},
		{"Max", formats, squared(along(ops.Max, 0)), list{-1, notANumber, -2}, list{1}, list{0, notANumber, 0}},
		{"Min", formats, squared(along(ops.Min, 0)), list{-1, notANumber, -2}, list{1}, list{0, notANumber, 0}},
		{"AllReduce with Max", formats, squared(func(d dispatcher, x handle) handle {
			return ops.AllReduce(d, ops.Max(d, ops.Split(d, x, 0)), collectives.Max)
		}), list{-1, notANumber, -2}, list{1}, list{0, notANumber, 0}},
		{"uses that add up", onlyF16, func(d dispatcher, x handle) handle { return ops.Concat(d, 0, x, x, x, x) },
			list{1}, list{-59968, 60000, 1, 60000}, list{60032}},
	} {
		for _, f := range c.formats {
			for _, w := range ways {
				call := w.prepare(differentiated(func(d dispatcher, x []handle) handle { return c.f(d, x[0]) }), f.dtype, f.dtype)
				w.expect(c.name+" in "+f.dtype.String(), call(w.d, []handle{w.put(c.x, f.dtype), w.put(c.upstream, f.dtype)})[1], c.want...)
			}
		}
	}
}

func TestTheGradientOfLogSoftmaxOverflowsOnlyIfItsValueDoes(t *testing.T) {
	for _, w := range allWays(enginetest.New(t))[:2] { // replicas would take a third of the upstream each
		for _, f := range []format{bf16, f32, f64} {
			unit, tiny := 0x1p126, 0x1p-130
			if f == f64 {
				unit, tiny = 0x1p1022, 0x1p-1070
			}
			call := w.prepare(differentiated(func(d dispatcher, x []handle) handle { return ops.LogSoftmax(d, x[0]) }), f.dtype, f.dtype)
			gradient := func(x, upstream []float64) handle {
				return call(w.d, []handle{w.put(x, f.dtype), w.put(upstream, f.dtype)})[1]
			}
			w.expect(f.dtype.String(), gradient([]float64{0, 0, math.Inf(-1)}, []float64{3 * unit, 2 * unit, tiny}), unit/2, -unit/2, tiny)
			w.expect(f.dtype.String(), gradient([]float64{0, math.Inf(-1)}, []float64{3 * unit, 2 * unit}), -2*unit, 2*unit)
		}
	}
}

// Each replica's part is beyond float16, and their sum is not.
func TestTheReplicasPartsOfAGradientAreNotRounded(t *testing.T) {
	for _, w := range allWays(enginetest.New(t)) {
		weights := ops.NewVariable(w.d, tensor.Float16, 1)
		weights.Assign(w.d, w.put([]float64{0.125}, tensor.Float16))
		step := w.prepare(func(d dispatcher, args []handle) []handle {
			tape := autodiff.NewTape(d)
			tape.WatchShared(weights.Handle())
			y := ops.Mul(tape, weights.Read(tape), ops.Split(tape, args[0], 0))
			return tape.Gradient(ops.Mul(tape, y, constant(tape, 1024, y)), weights.Handle())
		}, tensor.Float16)
		w.expect("the gradient", step(w.d, []handle{w.put([]float64{100, 201, -300}, tensor.Float16)})[0], 1024)
	}
}

func TestFloat64FunctionsAtTheEndsOfTheirRange(t *testing.T) {
	for _, w := range allWays(enginetest.New(t)) {
		for _, c := range []struct {
			op      string
			x, want float64
		}{
			{"Log", 1e-310, -713.8013788281542},
			{"Exp", 709.5, 1.3549863193146328e308},
		} {
			call := w.prepare(func(d dispatcher, x []handle) []handle { return []handle{named(c.op)(d, x)} }, tensor.Float64)
			if got := w.get(call(w.d, []handle{w.put([]float64{c.x}, tensor.Float64)})[0])[0]; !(math.Abs(got/c.want-1) < 5e-16) {
				t.Errorf("%s(%v), %v: got %v, want %v", c.op, c.x, w, got, c.want)
			}
		}
	}
}
