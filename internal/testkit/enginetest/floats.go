package enginetest

import (
	"math"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// Floats returns a constant of that shape.
func Floats(d ops.Dispatcher, data []float32, shape ...int) ops.Handle {
	t, err := tensor.New(data, shape...)
	if err != nil {
		return ops.Fail(d, err)
	}
	return ops.Const(d, t)
}

// Float64s returns h's elements, whatever their type.
func (f *Fixture) Float64s(h ops.Handle) []float64 {
	f.Helper()
	t, err := ops.Cast(f.S, h, tensor.Float64).Value(f.Context())
	f.OK(err)
	values, err := tensor.Values[float64](t)
	f.OK(err)
	return values
}

// Near checks h's elements to within 1e-5, which is relative for those above 1.
func (f *Fixture) Near(what string, h ops.Handle, want ...float64) {
	f.Helper()
	got := f.Float64s(h)
	if !slices.EqualFunc(got, want, func(got, want float64) bool { return math.Abs(got-want) <= 1e-5*max(1, math.Abs(want)) }) {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}
