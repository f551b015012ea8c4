package autodiff_test

import (
	"context"
	"math"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

func numeric(f *fixture, of autodiff.Func, input int, inputs ...*tensor.Tensor) handle {
	f.Helper()
	slopes, err := autodiff.Numeric(f.Context(), f.S, of, input, inputs...)
	f.OK(err)
	if !slopes.Shape().Equal(inputs[input].Shape()) {
		f.Errorf("the gradient of %v is %v", inputs[input], slopes)
	}
	return ops.Const(f.S, slopes)
}

func TestCentralDifferences(t *testing.T) {
	f := enginetest.New(t)
	near(f, numeric(f, binary(ops.Mul), 0, scalar(2), scalar(7)), 1e-9, 7)
	product := func(d dispatcher, in []handle) handle { return ops.MatMul(d, in[0], in[1]) }
	m := matrix(2, 1, 2, 3, 4)
	near(f, numeric(f, product, 0, m, matrix(2, 0.5, -1, 1, 1)), 1e-9, -0.5, 2, -0.5, 2)
	f.Reads(ops.Const(f.S, m), enginetest.PrintedM)
	near(f, numeric(f, unary(ops.Exp), 0, tensor.Vector([]float64{0, -1, 1e-12})), 1e-9, 1, 1/math.E, 1)
}

func TestTheCheckerAgreesWithKnownGradients(t *testing.T) {
	testenv.Slow(t)
	f := enginetest.New(t)
	for _, k := range knownGradients() {
		if k.kink {
			continue
		}
		f.OK(autodiff.Check(t.Context(), f.SP, k.f, k.inputs...))
		for i, want := range k.want {
			if want != nil {
				near(f, numeric(f, k.f, i, k.inputs...), 1e-6, want...)
			}
		}
	}
}

func TestTheCheckerRejectsWrongRules(t *testing.T) {
	f := enginetest.New(t)
	second := func(d dispatcher, in []handle) handle { return ops.Add(d, in[0], expPassingThrough(d, in[1])) }
	f.Is(autodiff.Check(t.Context(), f.S, second, scalar(1), scalar(1)), troupe.ErrInvalidArgument, "input 1, element 0", "is 1,", "2.718282")

	// A plain sum of the target's elements would not notice this one.
	mixedUp := func(d dispatcher, x handle) handle {
		return ops.CustomGradient(d, "T", passThrough, ops.Transpose(d, x), x)
	}
	f.Is(autodiff.Check(t.Context(), f.S, unary(mixedUp), wave(0, 2, 2)), troupe.ErrInvalidArgument, "element 1")
	f.Is(autodiff.Check(t.Context(), f.S, unary(ops.StopGradient), scalar(1)), troupe.ErrInvalidArgument, "is 0,")
	f.Is(autodiff.Check(t.Context(), f.S, unary(ops.Sqrt), scalar(-1)), troupe.ErrInvalidArgument, "NaN")
}

func TestTheCheckerNamesBadArguments(t *testing.T) {
	f := enginetest.New(t)
	ctx, neg := t.Context(), unary(ops.Neg)
	narrow := func(d dispatcher, in []handle) handle { return ops.Cast(d, in[0], tensor.Float32) }
	widen := func(d dispatcher, in []handle) handle { return ops.Cast(d, in[0], tensor.Float64) }
	_, outOfRange := autodiff.Numeric(ctx, f.S, neg, 1, scalar(1))
	for text, err := range map[string]error{
		"function is nil":         autodiff.Check(ctx, f.S, nil, scalar(1)),
		"dispatcher is nil":       autodiff.Check(ctx, nil, neg, scalar(1)),
		"nil tensor":              autodiff.Check(ctx, f.S, neg, nil),
		"must compute in float64": autodiff.Check(ctx, f.S, narrow, scalar(1)),
		"no floating-point input": autodiff.Check(ctx, f.S, widen, indices(1)),
		"input 1 is not":          outOfRange,
	} {
		f.Is(err, troupe.ErrInvalidArgument, text)
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	f.Is(autodiff.Check(ctx, f.Stream(ctx), neg, scalar(1)), context.Canceled)
}
