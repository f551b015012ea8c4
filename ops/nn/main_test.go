package nn_test

import (
	"math"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

type fixture = enginetest.Fixture

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func floats(d ops.Dispatcher, data []float32, shape ...int) ops.Handle {
	return ops.Const(d, must(tensor.New(data, shape...)))
}

func valuesOf(f *fixture, h ops.Handle) []float64 {
	f.Helper()
	t, err := ops.Cast(f.S, h, tensor.Float64).Value(f.Context())
	f.OK(err)
	return must(tensor.Values[float64](t))
}

func near(f *fixture, what string, h ops.Handle, want ...float64) {
	f.Helper()
	got := valuesOf(f, h)
	ok := len(got) == len(want)
	for i := 0; ok && i < len(got); i++ {
		ok = math.Abs(got[i]-want[i]) <= 1e-5*max(1, math.Abs(want[i]))
	}
	if !ok {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}
