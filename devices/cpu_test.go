package devices_test

import (
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestAnOpWithNoPlacementRunsOnTheFirstCPU(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		x := m(f.S.On("CPU:1"))
		product := ops.MatMul(f.S, x, x)
		f.Reads(product, enginetest.PrintedMM)
		f.On(product, "CPU:0")
		f.Holds(ops.Min(f.S, x, 1), "[1 3]")
	})
}

func TestCopiesKeepTheValue(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		f.Fails(ops.Copy(f.S, m(f.S), "NoSuchDevice:0"), invalid, `"NoSuchDevice:0"`)
		for _, device := range f.Engine.Devices() {
			there := ops.Copy(f.S, ops.Copy(f.S, m(f.S), device), device)
			back := ops.Copy(f.S, there, "CPU:0")
			f.On(there, device)
			f.On(back, "CPU:0")
			f.Reads(back, enginetest.PrintedM)
		}
		f.OK(f.S.Sync(f.Context()))
	})
}

func TestAPlacedOpTakesInputsFromAnyCPU(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		second := f.S.On("CPU:1")
		a, b := m(f.S), m(second)
		product := ops.MatMul(second, a, b)
		f.Reads(product, enginetest.PrintedMM)
		f.On(product, "CPU:1")
		f.On(a, "CPU:0")
		f.On(b, "CPU:1")
	})
}

func TestMistakesAreErrorsAndTheDeviceWorksOn(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s, x := f.S, m(f.S)
		fails := func(h ops.Handle, kind error, parts ...string) {
			f.Helper()
			f.Fails(h, kind, parts...)
			f.Reads(ops.MatMul(s, x, x), enginetest.PrintedMM)
		}
		fails(ops.MatMul(s, x, ops.Fill(s, num(s, 1), 3, 2)), invalid, "[2 2]", "[3 2]")
		fails(ops.Mul(s, x, ops.Scalar(s, 2.0)), invalid, "float32", "float64")
		fails(ops.Const(s, nil), invalid, "nil")
		fails(ops.Mul(s, x, ops.Handle{}), invalid)
		_, unknown := ops.Lookup("Frobnicate")
		fails(ops.Fail(s, unknown), troupe.ErrNotFound, "Frobnicate")
		fails(ops.Neg(s.On("CPU:9"), x), invalid, "CPU:9")
		fails(ops.Fill(s, num(s, 1), 1<<30, 1<<30, 1<<30), invalid, "overflows")
		fails(ops.Fill(s, num(s, 1), 1<<20, 1<<10, 1<<20), troupe.ErrResourceExhausted)
		fails(ops.NewVariable(s, tensor.Float32, 1<<30, 1<<30, 1<<30).Read(s), invalid, "overflows")
		fails(ops.NewVariable(s, tensor.Float32, -2).Read(s), invalid, "negative")
	})
}

func TestAnOpKeepsItsOwnAttributes(t *testing.T) {
	f := enginetest.New(t)
	hasShape(f, num(f.S, 1), "float32[]")
	release, shape := f.Hold("CPU:0"), []int{3, 2}
	filled := ops.Fill(f.S, ops.Scalar(f.S, int32(1)), shape...)
	shape[0] = 7
	release()
	hasShape(f, filled, "int32[3 2]")
}

func TestAfterPassesItsFirstInputOrTheFailureOfAnother(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		after := ops.After(f.S, m(f.S), nums(f.SP, 1, 2), ops.NewVariable(f.S, tensor.Bool).Handle())
		f.Reads(after, enginetest.PrintedM)
		f.On(after, "CPU:0")
		f.Fails(ops.After(f.S, after, ops.Assert(f.S, ops.Scalar(f.S, false), "no")), invalid, `"no"`)
	})
}
