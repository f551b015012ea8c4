package autodiff_test

import (
	"math"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

type (
	fixture    = enginetest.Fixture
	handle     = ops.Handle
	dispatcher = ops.Dispatcher
)

var none handle

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func matrix(columns int, values ...float32) *tensor.Tensor {
	return must(tensor.New(values, len(values)/columns, columns))
}

func scalar(v float32) *tensor.Tensor { return tensor.Scalar(v) }

// wave returns distinct float64s, of both signs and away from 0.
func wave(phase float64, shape ...int) *tensor.Tensor {
	values := make([]float64, must(tensor.Shape(shape).Elements()))
	for i := range values {
		v := math.Sin(phase + 2.4*float64(i))
		values[i] = v + math.Copysign(0.2, v)
	}
	return must(tensor.New(values, shape...))
}

func constants(d dispatcher, values ...*tensor.Tensor) (handles []handle) {
	for _, v := range values {
		handles = append(handles, ops.Const(d, v))
	}
	return handles
}

// gradients differentiates f with respect to all its inputs.
func gradients(d dispatcher, f autodiff.Func, inputs ...handle) []handle {
	tape := autodiff.NewTape(d)
	tape.Watch(inputs...)
	return tape.Gradient(f(tape, inputs), inputs...)
}

func floats(f *fixture, h handle) []float64 {
	f.Helper()
	t, err := ops.Cast(f.S, h, tensor.Float64).Value(f.Context())
	f.OK(err)
	return must(tensor.Values[float64](t))
}

func near(f *fixture, h handle, tolerance float64, want ...float64) {
	f.Helper()
	if got := floats(f, h); !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		f.Errorf("got %v, want %v", got, want)
	}
}

func unary(op func(dispatcher, handle) handle) autodiff.Func {
	return func(d dispatcher, in []handle) handle { return op(d, in[0]) }
}

func binary(op func(dispatcher, handle, handle) handle) autodiff.Func {
	return func(d dispatcher, in []handle) handle { return op(d, in[0], in[1]) }
}
