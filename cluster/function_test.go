package cluster_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

func traced(t *testing.T, body func(d ops.Dispatcher, args []ops.Handle) []ops.Handle, params ...ops.Spec) *graph.Function {
	t.Helper()
	f, err := graph.Trace("f", params, body)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// checkedSums has three rounds, of which the first two merge. It gives twice the
// sum of the replicas' indices.
func checkedSums(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
	ops.Assert(d, args[0], "the flag is down")
	me := ops.Cast(d, ops.ReplicaIndex(d), tensor.Float32)
	sum := ops.Sub(d, ops.AllReduce(d, me, collectives.Sum), ops.AllReduce(d, ops.Neg(d, me), collectives.Sum))
	return []ops.Handle{ops.AllReduce(d, sum, collectives.Max, ops.Level(0))}
}

func TestACallThatFailsInOneProcessFailsOnlyItsRounds(t *testing.T) {
	f := traced(t, checkedSums, ops.Spec{DType: tensor.Bool})
	pure := traced(t, func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle { return []ops.Handle{ops.ReplicaCount(d)} })
	faults := map[string]func(s *scheduler.Stream) []ops.Handle{
		"the flag is down": func(s *scheduler.Stream) []ops.Handle { return f.Call(s, ops.Scalar(s, false)) },
		"takes bool":       func(s *scheduler.Stream) []ops.Handle { return f.Call(s, index(s)) },
		"1 arguments":      func(s *scheduler.Stream) []ops.Handle { return f.Call(s) },
		"NOWHERE":          func(s *scheduler.Stream) []ops.Handle { return f.Call(s.On("NOWHERE"), ops.Scalar(s, true)) },
		"a failed input": func(s *scheduler.Stream) []ops.Handle {
			return f.Call(s, ops.Assert(s, ops.Scalar(s, false), "a failed input"))
		},
	}
	for _, locals := range [][]int{{1, 1, 1}, {2, 2}} {
		all, ctx := joinWithDevices(t, locals...), clustertest.Context(t)
		size := all[0].Rank().Size()
		for text, fault := range faults {
			clustertest.All(t, len(all), func(i int) error {
				s := all[i].stream(ctx)
				var bad []ops.Handle
				if i == 1 {
					pure.Call(s) // which takes no turn, having no round
					bad = fault(s)
				} else {
					bad = f.Call(s, ops.Scalar(s, true))
				}
				good := f.Call(s, ops.Scalar(s, true))
				return errors.Join(failsWith(bad[0].Wait(ctx), troupe.ErrInvalidArgument, text),
					holds(ctx, s, good[0], slices.Repeat([]float32{float32(size * (size - 1))}, locals[i])...))
			})
		}
	}
}

// A replica polls the network at a round, but only if its function is too long to run on the sender.
func TestAFunctionThatWaitsForAProcessHoldsUpNeitherOtherStreamsNorACancel(t *testing.T) {
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	arrived := make(chan struct{}, 1)
	announce, _ := ops.NewOp(ops.Def{Name: "Announce", Inputs: 1, Stateful: true,
		Shape:  func(c *ops.ShapeContext) error { c.SetOutput(0, c.Input(0)); return nil },
		Kernel: func(k *ops.KernelContext) error { arrived <- struct{}{}; k.SetOutput(0, k.Input(0)); return nil },
	})
	f := traced(t, func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle {
		return []ops.Handle{ops.AllReduce(d, ops.Apply(d, announce, ops.Attrs{}, ops.Scalar(d, float32(1)))[0], collectives.Sum)}
	})
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	sum := f.Call(all[0].stream(waiting))[0]
	<-arrived

	other := all[0].engine.Stream(ctx).On("CPU:0")
	if err := holds(ctx, other, ops.Neg(other, ops.Scalar(other, float32(2))), -2); err != nil {
		t.Error(err)
	}
	cancel()
	if err := sum.Wait(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

func TestATracedGradientIsSummedOverTheProcessesIfItsSourceIsShared(t *testing.T) {
	scalar := ops.Spec{DType: tensor.Float32}
	f := traced(t, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		tape := autodiff.NewTape(d)
		tape.Watch(args[0])
		sum := ops.AllReduce(tape, ops.Mul(tape, args[0], args[1]), collectives.Sum)
		return tape.Gradient(ops.Add(tape, sum, args[0]), args[0])
	}, scalar, scalar)
	for _, locals := range [][]int{{1, 1}, {2, 2}} {
		all, ctx := joinWithDevices(t, locals...), clustertest.Context(t)
		size := all[0].Rank().Size()
		clustertest.All(t, len(all), func(i int) error {
			s := all[i].stream(ctx)
			x, me := ops.Scalar(all[i].engine.Stream(ctx), float32(5)), ops.Cast(s, ops.ReplicaIndex(s), tensor.Float32)
			args := []ops.Handle{x, me}
			bad := f.Call(s, args[:2-i]...) // which has no plan in one process, and must release the other
			good := f.Call(s, args...)
			return errors.Join(failsWith(bad[0].Wait(ctx), troupe.ErrInvalidArgument, "2 arguments"),
				holds(ctx, s, good[0], slices.Repeat([]float32{float32(size*(size-1)/2 + 1)}, locals[i])...))
		})
	}

	all, ctx := joinWithDevices(t, 2, 2), clustertest.Context(t)
	clustertest.All(t, len(all), func(i int) error {
		s, cpu := all[i].stream(ctx), all[i].Stream(ctx).On("CPU:0")
		own := ops.Cast(cpu, ops.ReplicaIndex(cpu), tensor.Float32)
		return failsWith(f.Call(s, own, own)[0].Wait(ctx), troupe.ErrInvalidArgument, `"arg0" differs between processes`)
	})
}

func TestAFunctionOnCustomDevicesSpansTheProcesses(t *testing.T) {
	f := traced(t, checkedSums, ops.Spec{DType: tensor.Bool})
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	clustertest.All(t, len(all), func(i int) error {
		err := all[i].engine.AddDevice("LOG:0", logging.New(slog.New(slog.DiscardHandler)))
		s := all[i].Stream(ctx).On("LOG:0")
		return errors.Join(err, holds(ctx, s, f.Call(s, ops.Scalar(s, true))[0], 2))
	})
}

func TestMergedRoundsStillCompareShapes(t *testing.T) {
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	clustertest.All(t, len(all), func(i int) error {
		f := traced(t, func(d ops.Dispatcher, _ []ops.Handle) (sums []ops.Handle) {
			for _, length := range []int{2 + i, 3 - i} {
				sums = append(sums, ops.AllReduce(d, ops.Fill(d, ops.Scalar(d, float32(1)), length), collectives.Sum))
			}
			return sums
		})
		return failsWith(f.Call(all[i].stream(ctx))[0].Wait(ctx), collectives.ErrMismatch, "[3][2]")
	})
}

func TestAFunctionThatRanInOneProcessStillSpansThemAll(t *testing.T) {
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	clustertest.All(t, len(all), func(i int) error {
		f := traced(t, func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle {
			d = ops.On(d, "CPU:0")
			return []ops.Handle{ops.AllReduce(d, ops.Scalar(d, float32(1)), collectives.Sum)}
		})
		// The call's own device has replicas on either stream, and CPU:0 on only one.
		parallel, err := all[i].engine.Parallel("CPU:0")
		alone, bound := all[i].engine.Stream(ctx), all[i].Stream(ctx)
		return errors.Join(err, holds(ctx, alone, f.Call(alone.On(parallel))[0], 1), holds(ctx, bound, f.Call(bound.On(parallel))[0], 2))
	})
}
