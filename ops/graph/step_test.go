package graph_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// reloaded returns fn by way of its text form.
func reloaded(fn *graph.Function) *graph.Function {
	return must(graph.ParseFunction(must(fn.MarshalText())))
}

func TestACompiledStepDrawsNewNumbers(t *testing.T) {
	f := enginetest.New(t)
	shape := tensor.Shape{4}
	draw := func(d ops.Dispatcher, in handles) handles {
		counter, seed := ops.VariableOf(in[0]), ops.Scalar(d, int32(7))
		step := counter.Read(d)
		counter.AssignAdd(d, ops.Scalar(d, int64(1)))
		return handles{ops.RandomUniformAt(d, tensor.Float32, shape, seed, step), ops.RandomNormalAt(d, tensor.Float32, shape, seed, step, ops.PerReplica)}
	}
	fn := trace(t, specs(ops.Spec{DType: tensor.Int64}), draw)
	run := func(b body) (printed []string) {
		counter := ops.NewVariable(f.SP, tensor.Int64)
		counter.Assign(f.SP, ops.Scalar(f.S, int64(0)))
		for range 3 {
			for _, h := range b(f.SP, handles{counter.Handle()}) {
				f.OK(h.Wait(t.Context()))
				printed = append(printed, h.String())
			}
		}
		return printed
	}
	want := run(draw)
	equal(t, "different draws", len(slices.Compact(slices.Sorted(slices.Values(want)))), 6)
	equal(t, "step 0", want[0], ops.RandomUniform(f.SP, tensor.Float32, shape, 7).String())
	equal(t, "step 0 on each replica", want[1], ops.RandomNormal(f.SP, tensor.Float32, shape, 7, ops.PerReplica).String())
	for _, fn := range []*graph.Function{fn, reloaded(fn)} {
		equal(t, "compiled", fmt.Sprint(run(func(d ops.Dispatcher, in handles) handles { return fn.Call(d, in...) })), fmt.Sprint(want))
	}

	at := func(seed, step ops.Handle) ops.Handle {
		return ops.RandomUniformAt(f.S, tensor.Float32, shape, seed, step)
	}
	one, two := ops.Scalar(f.S, int32(1)), ops.Scalar(f.S, int32(2))
	equal(t, "swapping seed and step changes nothing", at(one, two).String() == at(two, one).String(), false)
	equal(t, "the largest seed", at(ops.Scalar(f.S, ^uint64(0)), ops.Scalar(f.S, int32(0))).String(), ops.RandomUniform(f.S, tensor.Float32, shape, ^uint64(0)).String())
	f.Fails(at(num(f.S, 1), two), troupe.ErrInvalidArgument, "the seed must be an integer scalar, not float32")
	f.Fails(at(one, ops.Reshape(f.S, two, 1)), troupe.ErrInvalidArgument, "the step must be an integer scalar")
}

// countdown is a context that ends when it has been asked often enough, so a test can
// put a deadline at every point inside a call.
type countdown struct {
	context.Context
	left   atomic.Int64
	cancel func()
}

func (c *countdown) Err() error {
	if c.left.Add(-1) == 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestACompiledStepIsAppliedWholeOrNotAtAll(t *testing.T) {
	f := enginetest.New(t)
	const n = 12
	variables, args := make([]ops.Variable, n), make(handles, n)
	for i := range variables {
		variables[i] = ops.NewVariable(f.SP, tensor.Float32)
		args[i] = variables[i].Handle()
		f.OK(variables[i].Assign(f.SP, num(f.S, 0)).Wait(t.Context()))
	}
	fn := reloaded(trace(t, slices.Repeat(specs(scalar), n), func(d ops.Dispatcher, in handles) handles {
		var own []ops.Variable
		var next handles
		for _, h := range in {
			own, next = append(own, ops.VariableOf(h)), append(next, ops.Add(d, ops.VariableOf(h).Read(d), num(d, 1)))
		}
		ops.AssignAll(d, own, next)
		return next[:1]
	}))

	applied := 0
	for looks, cut := int64(1), true; cut; looks++ {
		ctx := new(countdown)
		ctx.Context, ctx.cancel = context.WithCancel(t.Context())
		ctx.left.Store(looks)
		s := f.Stream(ctx).On(f.P)
		err := fn.Call(s, args...)[0].Wait(t.Context())
		_ = s.Sync(t.Context()) // a call can fail before its steps have ended
		if err == nil {
			applied++
		} else {
			f.Is(err, context.Canceled)
		}
		for _, v := range variables {
			f.Reads(v.Read(f.S), fmt.Sprint("float32 ", applied))
		}
		if cut = ctx.left.Load() <= 0; !cut && looks < 2*n {
			t.Errorf("the call looked at its context only %d times", looks)
		}
		ctx.cancel()
	}
}

func TestAFailedCheckKeepsAStepFromBeingApplied(t *testing.T) {
	f := enginetest.New(t)
	a, b := ops.NewVariable(f.SP, tensor.Float32), ops.NewVariable(f.SP, tensor.Float32)
	fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		return handles{ops.AssignAll(d, []ops.Variable{a, b}, handles{in[0], ops.CheckNumerics(d, ops.Sqrt(d, in[0]), "root")})}
	})
	f.Reads(fn.Call(f.SP, nums(f.SP, 4, 9))[0], "bool true")
	f.Fails(fn.Call(f.SP, nums(f.SP, 16, -1))[0], troupe.ErrInvalidArgument, "root", "CPU:1")
	f.Holds(a.Read(f.S), "{4, 9}")
	f.Holds(b.Read(f.S), "{2, 3}")
}
