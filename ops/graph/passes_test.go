package graph_test

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// counter returns an op that passes its input on, and counts its runs.
func counter(stateful bool) (op func(d ops.Dispatcher, x ops.Handle) ops.Handle, runs *atomic.Int32) {
	runs = new(atomic.Int32)
	count := must(ops.NewOp(ops.Def{
		Name: "Count", Inputs: 1, Stateful: stateful,
		Shape:  func(c *ops.ShapeContext) error { c.SetOutput(0, c.Input(0)); return nil },
		Kernel: func(k *ops.KernelContext) error { runs.Add(1); k.SetOutput(0, k.Input(0)); return nil },
	}))
	return func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Apply(d, count, ops.Attrs{}, x)[0] }, runs
}

func TestPruningAndDeduplicationSpareOnlyPureOps(t *testing.T) {
	f := enginetest.New(t)
	for _, c := range []struct {
		off      graph.Passes
		stateful bool
		want     int32
	}{{0, false, 2}, {graph.Prune, false, 3}, {graph.Deduplicate, false, 3}, {graph.AllPasses, false, 4}, {0, true, 4}} {
		count, runs := counter(c.stateful)
		fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
			count(d, in[0])
			plus := func(v float32) ops.Handle { return count(d, ops.Add(d, in[0], num(d, v))) }
			return handles{ops.AddN(d, plus(1), plus(1), plus(2))}
		}, graph.Without(c.off))
		f.Holds(fn.Call(f.S, num(f.S, 1))[0], "7")
		equal(t, fmt.Sprintf("runs in case %v", c), runs.Load(), c.want)
	}
}

// allocated returns the fewest bytes that a call of fn allocates. The race
// detector's pools drop a quarter of what they are given.
func allocated(f *fixture, fn *graph.Function, args ...ops.Handle) uint64 {
	least := ^uint64(0)
	for range 16 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f.OK(fn.Call(f.S, args...)[0].Wait(f.Context()))
		runtime.ReadMemStats(&after)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
	}
	return least
}

func TestFoldingComputesAConstantOnce(t *testing.T) {
	f := enginetest.New(t)
	table := func(d ops.Dispatcher, _ handles) handles { return handles{ops.Exp(d, ops.Fill(d, num(d, 0), 1000))} }
	for off, want := range map[graph.Passes]bool{0: true, graph.Fold: false} {
		fn := trace(t, nil, table, graph.Without(off))
		first, second := fn.Call(f.S)[0], fn.Call(f.S)[0]
		equal(t, "two calls give one tensor", must(first.Value(t.Context())) == must(second.Value(t.Context())), want)
		f.On(fn.Call(f.SP)[0], f.P)
	}
}

func TestFoldingKeepsFailures(t *testing.T) {
	f := enginetest.New(t)
	broken := errors.New("broken")
	f.Fails(trace(t, nil, func(d ops.Dispatcher, _ handles) handles {
		return handles{ops.Div(d, ops.Scalar(d, int32(1)), ops.Scalar(d, int32(0)))}
	}).Call(f.S)[0], troupe.ErrInvalidArgument, `node "Div"`, "division by zero")
	f.Fails(trace(t, nil, func(d ops.Dispatcher, _ handles) handles {
		check := enginetest.Through(d, num(d, 1), func(*ops.KernelContext) error { return broken })
		return handles{ops.Neg(d, ops.After(d, num(d, 2), check))}
	}).Call(f.S)[0], broken)
}

const large = 1 << 18

func chain(d ops.Dispatcher, in handles) handles {
	x := in[0]
	for i := range 4 {
		x = ops.ReLU(d, ops.Add(d, ops.Mul(d, x, num(d, 0.5)), num(d, float32(i))))
	}
	return handles{x}
}

func TestReusingBuffersLeavesOnlyTheResultToAllocate(t *testing.T) {
	testenv.Slow(t)
	f := enginetest.New(t)
	x := ops.Fill(f.S, num(f.S, 1), large)
	for off, want := range map[graph.Passes]uint64{0: 1, graph.Fuse: 1, graph.AllPasses: 12} {
		got := allocated(f, trace(t, specs(floats(large)), chain, graph.Without(off)), x) / (4 * large)
		equal(t, fmt.Sprintf("tensors allocated without passes %b", off), got, want)
	}
}

func TestFusingNeedsNoRoomForWholeIntermediates(t *testing.T) {
	f := enginetest.New(t)
	x := ops.Fill(f.S, num(f.S, 1), large)
	f.OK(x.Wait(t.Context()))
	for off, want := range map[graph.Passes]uint64{0: 1, graph.Fuse: 2} {
		fn := trace(t, specs(floats(unknown)), chain, graph.Without(off))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f.OK(fn.Call(f.S, x)[0].Wait(t.Context()))
		runtime.ReadMemStats(&after)
		equal(t, fmt.Sprintf("tensors in a first call without passes %b", off), (after.TotalAlloc-before.TotalAlloc)/(4*large), want)
	}
}

func TestAFailureInAFusedChainGivesItsPosition(t *testing.T) {
	f := enginetest.New(t)
	divisors := slices.Repeat([]int32{1}, large)
	divisors[200_000] = 0
	fn := trace(t, specs(ops.Spec{DType: tensor.Int32, UnknownRank: true}), func(d ops.Dispatcher, in handles) handles {
		return handles{ops.Neg(d, ops.Div(d, in[0], ops.Neg(d, in[0])))}
	})
	f.Fails(fn.Call(f.S, ops.Const(f.S, tensor.Vector(divisors)))[0], troupe.ErrInvalidArgument, `node "Div"`, "position 200000")
}

func TestNoBufferThatAUserCanSeeIsReused(t *testing.T) {
	f := enginetest.New(t)
	var seen []*tensor.Tensor
	fn := trace(t, specs(floats(100)), func(d ops.Dispatcher, in handles) handles {
		result, spied := ops.Neg(d, in[0]), ops.Add(d, in[0], in[0])
		spy := enginetest.Through(d, ops.Reshape(d, spied, 10, 10), func(k *ops.KernelContext) error {
			seen = append(seen, k.Input(0))
			return nil
		})
		later := ops.Square(d, ops.Abs(d, ops.Square(d, ops.Neg(d, spy))))
		return handles{ops.Reshape(d, result, 4, 25), ops.Sum(d, later), in[0]}
	})
	var results []handles
	for i := range 20 {
		results = append(results, fn.Call(f.S, ops.Fill(f.S, num(f.S, float32(i)), 100)))
		f.OK(f.S.Sync(t.Context()))
	}
	for i, r := range results {
		for held, want := range map[*tensor.Tensor]int{must(r[0].Value(t.Context())): -i, seen[i]: 2 * i, must(r[2].Value(t.Context())): i} {
			equal(t, "elements intact", slices.Equal(must(tensor.Values[float32](held)), slices.Repeat([]float32{float32(want)}, 100)), true)
		}
	}
}

func TestSmallAllReducesShareARound(t *testing.T) {
	f := enginetest.New(t)
	sums := func(d ops.Dispatcher, in handles) (out handles) {
		for _, x := range in {
			out = append(out, ops.AllReduce(d, ops.Neg(d, x), collectives.Sum))
		}
		return append(out, ops.AllReduce(d, in[0], collectives.Max), ops.AllReduce(d, out[0], collectives.Sum))
	}
	params := specs(scalar, floats(2), floats(0), floats(2, 2), floats(unknown), floats(large))
	args := handles{nums(f.SP, 1, 2), vec(f.S, 3, 4), vec(f.S, []float32{}...), enginetest.M(f.S), vec(f.S, 5), ops.Fill(f.S, num(f.S, 1), large)}
	// The first four merge. The rest have an unknown length, are large, use
	// another reduction, and need an earlier result.
	for off, want := range map[graph.Passes]int{0: 5, graph.MergeAllReduces: 8} {
		var got handles
		own, _ := messages(f, "CPU:1", func() { got = trace(t, params, sums, graph.Without(off)).Call(f.SP, args...) })
		equal(t, "rounds", own-1, want)
		for i, want := range map[int]string{0: "float32 -3", 1: "float32[2] [-6 -8]", 3: "float32[2 2] [[-2 -4] [-6 -8]]", 6: "float32 2", 7: "float32 -6"} {
			f.Reads(got[i], want)
		}
	}
}

// negToAbs is an optimizer whose work shows.
func negToAbs(fn *graph.Function) (*graph.Function, error) {
	return fn.Rewrite(func(d ops.Dispatcher, n *graph.Node, in handles) handles {
		if n.Op().Name() != "Neg" {
			return nil
		}
		return handles{ops.Abs(d, in[0])}
	})
}

func TestEachDeviceTypeHasItsOwnOptimizer(t *testing.T) {
	f := enginetest.New(t)
	f.OK(f.Engine.AddDevice("LOG:0", logging.New(slog.New(slog.DiscardHandler))))
	var set graph.Optimizers
	calls := 0
	f.OK(set.Add(graph.Optimizer{DeviceType: "CPU", Optimize: func(fn *graph.Function) (*graph.Function, error) {
		calls++
		return negToAbs(fn)
	}}))
	unchanged := func(fn *graph.Function) (*graph.Function, error) { return fn, nil }
	f.OK(set.Add(graph.Optimizer{DeviceType: "LOG", Without: graph.Prune, Optimize: unchanged}))
	f.Is(set.Add(graph.Optimizer{DeviceType: "LOG", Optimize: unchanged}), troupe.ErrAlreadyExists, `"LOG"`)
	f.Is(set.Add(graph.Optimizer{Optimize: unchanged}), troupe.ErrFailedPrecondition, "DeviceType")
	f.Is(set.Add(graph.Optimizer{DeviceType: "GPU"}), troupe.ErrFailedPrecondition, "Optimize")
	f.Is(errOf(set.Lookup("GPU")), troupe.ErrNotFound, `"GPU"`)
	equal(t, "what the second switches off", must(set.Lookup("LOG")).Without, graph.Prune)

	count, runs := counter(false)
	one := num(f.S, 1)
	fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		count(d, in[0])
		return handles{ops.Mul(ops.On(d, "CPU:3"), ops.Neg(d, in[0]), one)}
	}, graph.WithOptimizers(&set))
	for _, s := range []*scheduler.Stream{f.S, f.SP, f.S.On("CPU:2")} {
		f.Holds(fn.Call(s, num(f.S, 2))[0], "2")
	}
	equal(t, "runs of the optimizer", calls, 1)
	equal(t, "runs of the unused op", runs.Load(), 0)
	f.Holds(fn.Call(f.S.On("LOG:0"), num(f.S, 2))[0], "-2")
	equal(t, "runs of the unused op without pruning", runs.Load(), 1)
}

func withOptimizer(f *fixture, optimize func(*graph.Function) (*graph.Function, error)) graph.Option {
	set := new(graph.Optimizers)
	f.OK(set.Add(graph.Optimizer{DeviceType: "CPU", Optimize: optimize}))
	return graph.WithOptimizers(set)
}

func TestAnOptimizerSeesTheFetchesAndWhatItMustKeep(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	x := g.Param("x", scalar)
	a, b := ops.Neg(g.Named("a"), ops.Exp(g, x)), ops.Sin(g.Named("b"), x)
	target := ops.Cos(g.Named("target"), ops.CheckNumerics(g.Named("check"), x, ""))
	var fetches, kept []string
	session := scheduler.NewSession(g, withOptimizer(f, func(fn *graph.Function) (*graph.Function, error) {
		for _, h := range fn.Results() {
			fetches = append(fetches, graph.NodeOf(h).Name())
		}
		for _, n := range fn.Kept() {
			kept = append(kept, n.Name())
		}
		return negToAbs(fn)
	}))
	got := must(session.Run(f.S, scheduler.Request{Feeds: map[ops.Handle]ops.Handle{x: num(f.S, 0)}, Fetches: handles{b, a}, Targets: handles{target}}))
	f.Holds(got[1], "1")
	equal(t, "fetches and kept nodes", fmt.Sprint(fetches, kept), "[b a] [a b check target]")
}

func TestABadOptimizerFailsTheCall(t *testing.T) {
	f := enginetest.New(t)
	broken := errors.New("broken")
	replace := func(op string, with body) func(*graph.Function) (*graph.Function, error) {
		return func(fn *graph.Function) (*graph.Function, error) {
			return fn.Rewrite(func(d ops.Dispatcher, n *graph.Node, in handles) handles {
				if n.Op().Name() == op {
					return with(d, in)
				}
				return nil
			})
		}
	}
	for _, c := range []struct {
		optimize func(*graph.Function) (*graph.Function, error)
		kind     error
		text     string
	}{
		{func(*graph.Function) (*graph.Function, error) { return nil, broken }, broken, "broken"},
		{func(*graph.Function) (*graph.Function, error) { return nil, nil }, troupe.ErrInvalidArgument, "nil"},
		{func(*graph.Function) (*graph.Function, error) { panic("ouch") }, troupe.ErrInternal, "ouch"},
		{func(*graph.Function) (*graph.Function, error) { return graph.Trace("g", specs(floats(2, 2)), square) }, troupe.ErrInvalidArgument, "takes"},
		{replace("CheckNumerics", func(_ ops.Dispatcher, in handles) handles { return in }), troupe.ErrInvalidArgument, `lost node "CheckNumerics"`},
		{replace("Neg", func(d ops.Dispatcher, _ handles) handles { return handles{vec(d, 1, 2)} }), troupe.ErrInvalidArgument, "gives [float32[2]]"},
		{replace("Neg", func(ops.Dispatcher, handles) handles { return handles{} }), troupe.ErrInvalidArgument, "has 1 outputs"},
	} {
		fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
			return handles{ops.Neg(d, ops.CheckNumerics(d, in[0], ""))}
		}, withOptimizer(f, c.optimize))
		f.Fails(fn.Call(f.S, num(f.S, 1))[0], c.kind, `the optimizer for "CPU"`, c.text)
	}
}
