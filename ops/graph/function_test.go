package graph_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

func allReduce(op collectives.Op) body {
	return func(d ops.Dispatcher, in handles) handles { return handles{ops.AllReduce(d, in[0], op)} }
}

func TestAllReduceInAFunction(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		product := trace(f, specs(scalar), allReduce(collectives.Prod))
		y := product.Call(f.SP, nums(f.SP, 7, 9))[0]
		f.Holds(y, "{63, 63}")
		for i, h := range ops.Unpack(f.S, y, 2) {
			f.On(h, fmt.Sprint("CPU:", i))
		}
		f.Holds(product.Call(f.S, nums(f.SP, 7, 9))[0], "{63, 63}")
		f.Holds(product.Call(f.S, num(f.S, 7))[0], "7")
		f.Holds(product.Call(f.SP, num(f.S, 7))[0], "{49, 49}")
	})
}

func TestAFailedAssertionReleasesTheWaitingReplica(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		sum := trace(f, specs(ops.Spec{DType: tensor.Bool}, scalar), func(d ops.Dispatcher, in handles) handles {
			ops.Assert(d, in[0], "the flag is down")
			return handles{ops.AllReduce(d, in[1], collectives.Sum)}
		})
		call := func(a, b bool) ops.Handle {
			return sum.Call(f.SP, ops.Pack(f.SP, ops.Scalar(f.S, a), ops.Scalar(f.S, b)), nums(f.SP, 1, 2))[0]
		}
		for range 50 {
			f.Holds(call(true, true), "{3, 3}")
			for replica, h := range (handles{call(false, true), call(true, false)}) {
				err := f.Fails(h, troupe.ErrInvalidArgument, "the flag is down", `function "f"`, `node "Assert"`, fmt.Sprint("CPU:", replica))
				equal(f, "cancelled", errors.Is(err, context.Canceled), false)
			}
		}
	})

	// Replica 0 is known to be in the round before replica 1 fails.
	f := enginetest.New(t)
	sum := trace(f, specs(ops.Spec{DType: tensor.Bool}, scalar), func(d ops.Dispatcher, in handles) handles {
		ops.Assert(d, in[0], "the flag is down")
		return handles{ops.AllReduce(d, in[1], collectives.Sum)}
	})
	flags := ops.Pack(f.SP, ops.Scalar(f.S, true), ops.Scalar(f.S, false))
	f.OK(flags.Wait(t.Context()))
	release := f.Hold("CPU:1")
	y := sum.Call(f.SP, flags, num(f.S, 1))[0]
	for len(f.OpenRounds()) == 0 {
		runtime.Gosched()
	}
	release()
	f.Fails(y, troupe.ErrInvalidArgument, "the flag is down")
	if open := f.OpenRounds(); len(open) > 0 {
		t.Errorf("the call has failed, and still %v", open)
	}
}

func TestAFunctionReachesEachReplicaAsOneMessage(t *testing.T) {
	f := enginetest.New(t)
	for _, length := range []int{1, 100, 200_000} {
		for _, steps := range []int{2, 50} {
			fn := trace(t, specs(floats(length)), func(d ops.Dispatcher, in handles) handles {
				x := in[0]
				for i := range steps {
					x = ops.Add(d, ops.Neg(d, x), num(d, float32(i)))
				}
				return handles{x, ops.Sum(d, x)}
			})
			x := ops.Fill(f.SP, num(f.S, 1), length)
			for _, device := range []string{f.P, "CPU:0", "CPU:1"} {
				got, _ := messages(f, device, func() { fn.Call(f.SP, x) })
				equal(t, fmt.Sprintf("messages to %s for %d steps on %d elements", device, steps, length), got, 1)
			}
		}
	}
	sum, x := trace(t, specs(scalar), allReduce(collectives.Sum)), nums(f.SP, 1, 2)
	got, _ := messages(f, "CPU:1", func() { sum.Call(f.SP, x) })
	equal(t, "messages for a call and its one round", got, 2)
}

// heldOnReplica1 sums its argument. Replica 1 first waits for gate, and
// replica 0 says on passed that it is about to come to the round.
func heldOnReplica1(f *fixture, passed chan<- struct{}, gate <-chan struct{}) *graph.Function {
	return trace(f, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		return handles{ops.AllReduce(d, enginetest.Through(d, in[0], func(k *ops.KernelContext) error {
			if k.Replica() == 0 {
				passed <- struct{}{}
				return nil
			}
			return enginetest.Await(k, gate)
		}), collectives.Sum)}
	})
}

func TestAReplicaThatWaitsInARoundRunsOtherOps(t *testing.T) {
	f := enginetest.New(t)
	passed, gate := make(chan struct{}, 1), make(chan struct{})
	y := heldOnReplica1(f, passed, gate).Call(f.SP, nums(f.SP, 1, 2))[0]
	<-passed
	other := f.Stream(t.Context()).On("CPU:0")
	f.Holds(enginetest.Through(other, num(other, 5), func(*ops.KernelContext) error { return nil }), "5")
	close(gate)
	f.Holds(y, "{3, 3}")
}

func TestCancellingACallNamesWhoWasMissing(t *testing.T) {
	f := enginetest.New(t)
	passed, gate := make(chan struct{}, 2), make(chan struct{})
	sum := heldOnReplica1(f, passed, gate)
	ctx, cancel := context.WithCancel(t.Context())
	s := f.Stream(ctx).On(f.P)
	y := sum.Call(s, nums(s, 1, 2))[0]
	<-passed
	f.Holds(ops.Neg(f.S.On("CPU:0"), num(f.S, 1)), "-1") // so replica 0 is in the round
	cancel()
	f.Fails(y, context.Canceled, `node "AllReduce"`, "still waiting for CPU:1")
	f.Fails(sum.Call(s, num(f.S, 1))[0], context.Canceled)
	close(gate)
	f.Holds(sum.Call(f.SP, nums(f.SP, 1, 2))[0], "{3, 3}")
}

func TestARoundInAFunctionRunsOutOfTime(t *testing.T) {
	f := enginetest.New(t, troupe.WithRoundTimeout(20*time.Millisecond))
	y := heldOnReplica1(f, make(chan struct{}, 1), nil).Call(f.SP, nums(f.SP, 1, 2))[0]
	f.Fails(y, context.DeadlineExceeded, "still waiting for CPU:1")
}

func TestClosingTheEngineEndsACall(t *testing.T) {
	f := enginetest.New(t)
	passed := make(chan struct{}, 1)
	sum := heldOnReplica1(f, passed, nil)
	x := nums(f.SP, 1, 2)
	y := sum.Call(f.SP, x)[0]
	<-passed
	f.OK(f.Engine.Close())
	f.Fails(y, context.Canceled)
	f.Fails(sum.Call(f.SP, x)[0], troupe.ErrFailedPrecondition)
}

func TestConcurrentCallsKeepTheirRoundsApart(t *testing.T) {
	f := enginetest.New(t)
	fn := trace(t, specs(floats(unknown)), func(d ops.Dispatcher, in handles) handles {
		sum := ops.AllReduce(d, ops.Neg(d, in[0]), collectives.Sum)
		return handles{ops.AllGather(d, ops.Neg(d, sum))}
	})
	var callers sync.WaitGroup
	for k := range 8 {
		callers.Go(func() {
			s := f.Stream(t.Context()).On(f.P)
			for range 50 {
				x := ops.Pack(s, vec(s, float32(k+1)), vec(s, float32(2*k+2)))
				f.Reads(fn.Call(s, x)[0], fmt.Sprintf("float32[2] [%d %[1]d]", 3*k+3))
			}
		})
	}
	callers.Wait()
}

func TestReplicasThatDisagreeInAFunctionFailOnlyThatCall(t *testing.T) {
	f := enginetest.New(t)
	sum := trace(t, specs(floats(unknown)), allReduce(collectives.Sum))
	f.Fails(sum.Call(f.SP, ops.Pack(f.SP, vec(f.S, 1, 2), vec(f.S, 1, 2, 3)))[0], collectives.ErrMismatch, "[2]", "[3]")
	f.Reads(sum.Call(f.SP, vec(f.S, 1))[0], "float32[1] [2]")
}

func TestLevelsInAFunctionOnANestedDevice(t *testing.T) {
	f := enginetest.New(t)
	other := f.Parallel("CPU:2", "CPU:3")
	s := f.S.On(f.Parallel(f.P, other))
	fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		return handles{
			ops.AllReduce(d, in[0], collectives.Sum, ops.Level(0)), ops.AllReduce(d, in[0], collectives.Sum, ops.Level(1)),
			ops.ReplicaIndex(d), ops.ReplicaIndex(d, ops.Level(0)), ops.ReplicaIndex(d, ops.Level(1)),
		}
	})
	got := fn.Call(s, ops.Pack(s, nums(f.SP, 1, 2), nums(f.S.On(other), 10, 20)))
	for i, want := range []string{"{{11, 22}, {11, 22}}", "{{3, 3}, {30, 30}}", "{{0, 1}, {2, 3}}", "{{0, 0}, {1, 1}}", "{{0, 1}, {0, 1}}"} {
		f.Holds(got[i], want)
	}
	f.Fails(fn.Call(f.SP, num(f.S, 1))[0], troupe.ErrInvalidArgument, "no level 1")
}

func TestNodesRunWhereTheyAskTo(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		fn := trace(f, specs(scalar), func(d ops.Dispatcher, in handles) handles {
			a := ops.Neg(ops.On(d, "CPU:3"), in[0])
			both := ops.Pack(ops.On(d, f.P), a, ops.Neg(ops.On(d, "CPU:2"), a))
			second := ops.Unpack(d, ops.Add(ops.On(d, f.P), both, both), 2)[1]
			return handles{a, both, second, ops.Add(d, second, a), in[0], num(d, 4)}
		})
		got := fn.Call(f.S.On("CPU:2"), num(f.S, 1))
		for i, want := range [][2]string{{"-1", "CPU:3"}, {"{-1, 1}", f.P}, {"2", "CPU:1"}, {"1", "CPU:2"}, {"1", "CPU:0"}, {"4", "CPU:2"}} {
			f.Holds(got[i], want[0])
			f.On(got[i], want[1])
		}
	})
}

func TestAFunctionOnACustomDeviceGoesOpByOp(t *testing.T) {
	f := enginetest.New(t)
	fn := trace(t, specs(floats(2, 2)), func(d ops.Dispatcher, in handles) handles {
		return allReduce(collectives.Max)(d, square(ops.On(d, "LOG:0"), in))
	})
	f.Fails(fn.Call(f.S, enginetest.M(f.S))[0], troupe.ErrInvalidArgument, `node "MatMul"`, `"LOG:0"`)
	var log strings.Builder
	f.OK(f.Engine.AddDevice("LOG:0", logging.New(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))))
	f.Reads(fn.Call(f.S, enginetest.M(f.S))[0], enginetest.PrintedMM)
	f.Reads(fn.Call(f.S.On(f.Parallel("CPU:0", "LOG:0")), enginetest.M(f.S))[0], enginetest.PrintedMM)
	equal(t, "products in the log", strings.Count(log.String(), "MatMul"), 2)
}

func TestAFailedPartCancelsTheOthers(t *testing.T) {
	f := enginetest.New(t)
	running, stopped, broken := make(chan struct{}), make(chan struct{}), errors.New("broken")
	fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		slow := enginetest.Through(ops.On(d, "CPU:1"), in[0], func(k *ops.KernelContext) error {
			close(running)
			defer close(stopped)
			return enginetest.Await(k, nil)
		})
		bad := enginetest.Through(ops.On(d, "CPU:2"), in[0], func(*ops.KernelContext) error { <-running; return broken })
		return handles{ops.Neg(d, slow), bad}
	})
	for _, h := range fn.Call(f.S, num(f.S, 1)) {
		f.Fails(h, broken, "CPU:2")
	}
	<-stopped
	err := f.S.Sync(t.Context())
	f.Is(err, broken)
	equal(t, "times that Sync reports it", strings.Count(err.Error(), "broken"), 1)
}

func TestACrashInAFunctionFailsOnlyThatCall(t *testing.T) {
	f := enginetest.New(t)
	for _, crash := range []func(){func() { panic("ouch") }, runtime.Goexit} {
		armed := true
		fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
			return allReduce(collectives.Sum)(d, handles{enginetest.Through(d, in[0], func(k *ops.KernelContext) error {
				if k.Replica() == 1 && armed {
					crash()
				}
				return nil
			})})
		})
		f.Fails(fn.Call(f.SP, num(f.S, 1))[0], troupe.ErrInternal, `function "f"`, "CPU:1")
		armed = false
		f.Holds(fn.Call(f.SP, num(f.S, 1))[0], "{2, 2}")
		f.Is(errOf(graph.Trace("g", nil, func(ops.Dispatcher, handles) handles { crash(); return nil })), troupe.ErrInternal, `"g"`)
	}
}

func TestVariablesInAFunctionTakeEffectInOrder(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		v := ops.NewVariable(f.SP, tensor.Float32)
		step := trace(f, specs(scalar), func(d ops.Dispatcher, in handles) handles {
			before := v.Read(d)
			v.AssignAdd(d, ops.AllReduce(d, ops.Mul(d, in[0], before), collectives.Sum))
			return handles{before, v.Read(d)}
		})
		f.Fails(step.Call(f.SP, nums(f.SP, 1, 2))[0], troupe.ErrFailedPrecondition, "never been assigned")
		v.Assign(f.S, num(f.S, 1))
		first, second := step.Call(f.SP, nums(f.SP, 1, 2)), step.Call(f.SP, nums(f.SP, 1, 2))
		f.Holds(v.Read(f.S), "{16, 16}")
		for i, h := range slices.Concat(first, second) {
			f.Holds(h, []string{"{1, 1}", "{4, 4}", "{4, 4}", "{16, 16}"}[i])
		}
	})
}

func TestAVariableAsAnArgument(t *testing.T) {
	f := enginetest.New(t)
	bump := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		return handles{ops.After(d, ops.Neg(d, ops.VariableOf(in[0]).AssignAdd(d, num(d, 1))), in[0])}
	})
	v := ops.NewVariable(f.S.On("CPU:2"), tensor.Float32)
	v.Assign(f.S, num(f.S, 2))
	f.Holds(bump.Call(f.S, v.Handle())[0], "-3")
	f.Fails(bump.Call(f.S, num(f.S, 2))[0], troupe.ErrInvalidArgument, "not a variable")
}

func TestArgumentsAreCheckedBeforeAnythingRuns(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		v := ops.NewVariable(f.S, tensor.Float32)
		v.Assign(f.S, num(f.S, 0))
		fn := trace(f, specs(floats(2)), func(d ops.Dispatcher, in handles) handles {
			v.AssignAdd(d, num(d, 1))
			return handles{ops.Size(d, in[0])}
		})
		for want, args := range map[string]handles{
			"takes 1 arguments, not 0":                          nil,
			"takes 1 arguments, not 2":                          {vec(f.S, 1, 2), vec(f.S, 1, 2)},
			`parameter "arg0" takes float32[2], not float32[3]`: {vec(f.S, 1, 2, 3)},
			"not int32":                  {ops.Scalar(f.S, int32(1))},
			"not float32[?]":             {ops.Pack(f.SP, vec(f.S, 1, 2), vec(f.S, 1))},
			"no single shape":            {ops.Pack(f.SP, vec(f.S, 1, 2), num(f.S, 1))},
			"zero Handle":                {{}},
			"did not come from a stream": {new(graph.Graph).Param("x", floats(2))},
			"do not broadcast":           {ops.Add(f.S, vec(f.S, 1, 2), vec(f.S, 1, 2, 3))},
		} {
			f.Fails(fn.Call(f.S, args...)[0], troupe.ErrInvalidArgument, want)
		}
		f.Fails(fn.Call(f.S.On("NoSuchDevice:0"), vec(f.S, 1, 2))[0], troupe.ErrInvalidArgument, "NoSuchDevice:0")
		f.Holds(v.Read(f.S), "0")
		f.Reads(fn.Call(f.S, vec(f.S, 1, 2))[0], "int64 2")
	})
}

func TestAFunctionNeedsRoomForOnlyOneOp(t *testing.T) {
	f := enginetest.New(t)
	s := f.Engine.Stream(t.Context(), scheduler.WithInFlightLimit(1))
	fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		pass := func(*ops.KernelContext) error { return nil }
		return handles{ops.Neg(d, enginetest.Through(ops.On(d, "CPU:1"), in[0], pass))}
	})
	f.Holds(fn.Call(s, fn.Call(s, num(s, 2))...)[0], "2")
}

func TestFunctionsCallFunctions(t *testing.T) {
	f := enginetest.New(t)
	inner := trace(t, specs(floats(unknown, unknown)), square)
	outer := trace(t, specs(floats(2, 2)), func(d ops.Dispatcher, in handles) handles {
		plusOuter := trace(t, specs(floats(2, 2)), func(d ops.Dispatcher, own handles) handles { return handles{ops.Add(d, own[0], in[0])} })
		return plusOuter.Call(d, inner.Call(d, in...)...)
	})
	f.Reads(outer.Call(f.S, enginetest.M(f.S))[0], "float32[2 2] [[8 12] [18 26]]")
	f.Is(errOf(graph.Trace("g", specs(scalar), func(d ops.Dispatcher, in handles) handles { return inner.Call(d, in...) })),
		troupe.ErrInvalidArgument, "takes float32[? ?], not float32[]")
}

func TestOneFunctionServesTwoEngines(t *testing.T) {
	a, b := enginetest.New(t), enginetest.New(t)
	sum := trace(t, specs(scalar), allReduce(collectives.Sum))
	a.Holds(sum.Call(a.SP, nums(a.SP, 1, 2))[0], "{3, 3}")
	a.OK(a.Engine.Close())
	b.Holds(sum.Call(b.SP, nums(b.SP, 2, 3))[0], "{5, 5}")
}

func TestALibraryListsAndRemovesFunctions(t *testing.T) {
	f := enginetest.New(t)
	var library graph.Library
	f.OK(library.Add(must(graph.Trace("square", specs(floats(2, 2)), square))))
	f.Is(library.Add(must(library.Lookup("square"))), troupe.ErrAlreadyExists, `"square"`)
	for range 3 {
		f.Reads(must(library.Lookup("square")).Call(f.S, enginetest.M(f.S))[0], enginetest.PrintedMM)
	}
	f.Is(library.Remove("cube"), troupe.ErrInvalidArgument, `"cube"`)
	equal(t, "names", fmt.Sprint(library.Names()), "[square]")
	f.OK(library.Remove("square"))
	equal(t, "functions left", len(library.Names()), 0)
	f.Is(errOf(library.Lookup("square")), troupe.ErrNotFound, `"square"`)
}
