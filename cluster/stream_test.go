package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// A process is a node, and a device with a replica for each of its ranks.
type process struct {
	*cluster.Node
	engine *troupe.Engine
	device string
}

func (p process) stream(ctx context.Context) *scheduler.Stream { return p.Stream(ctx).On(p.device) }

func joinWithDevices(t *testing.T, locals ...int) []process {
	t.Helper()
	configs := clustertest.Configs(t, len(locals), func(c *cluster.Config) { c.Local = locals[c.Rank] })
	all, ctx := make([]process, len(locals)), clustertest.Context(t)
	clustertest.All(t, len(all), func(i int) (err error) {
		p := &all[i]
		p.engine, p.device = clustertest.Engine(t, troupe.WithCPUs(3)), "CPU:0"
		if locals[i] > 1 {
			if p.device, err = p.engine.Parallel([]string{"CPU:0", "CPU:1", "CPU:2"}[:locals[i]]...); err != nil {
				return err
			}
		}
		p.Node, err = cluster.Join(ctx, p.engine, configs[i])
		return err
	})
	return all
}

// holds checks the elements of all of h's components in this process.
func holds(ctx context.Context, s *scheduler.Stream, h ops.Handle, want ...float32) error {
	got, err := ops.Join(s, ops.Reshape(s.On(h.Device()), ops.Cast(s.On(h.Device()), h, tensor.Float32), -1), 0).Value(ctx)
	if err != nil {
		return err
	}
	if elements, _ := tensor.Values[float32](got); !slices.Equal(elements, want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func failsWith(err, kind error, text string) error {
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("got %v, want %v that says %q", err, kind, text)
	}
	return nil
}

func index(s *scheduler.Stream) ops.Handle { return ops.Cast(s, ops.ReplicaIndex(s), tensor.Float32) }

func TestBoundStreamsGiveTheBitsOfOneDevice(t *testing.T) {
	weights, _ := tensor.New([]float32{1, -.3, 7, .01, 5, 6}, 6)
	body := func(s *scheduler.Stream) []ops.Handle {
		x := ops.Mul(s, ops.Exp(s, ops.Mul(s, index(s), ops.Scalar(s, float32(3.7)))), ops.Const(s, weights))
		return []ops.Handle{
			ops.ReplicaIndex(s), ops.ReplicaCount(s), ops.Split(s, x, 0), ops.AllReduce(s, x, collectives.Mean),
			ops.ReduceScatter(s, x, collectives.Sum), ops.Broadcast(s, x, 3), ops.AllGather(s, x), ops.AllToAll(s, x),
		}
	}
	flat := func(s *scheduler.Stream, h ops.Handle) []float32 {
		got, err := ops.Join(s, ops.Reshape(s, ops.Cast(s, h, tensor.Float32), -1), 0).Value(t.Context())
		if err != nil {
			t.Error(err)
		}
		elements, _ := tensor.Values[float32](got)
		return elements
	}
	for _, locals := range [][]int{{1, 1, 1, 1}, {2, 2}, {3, 2}} {
		all, ctx := joinWithDevices(t, locals...), clustertest.Context(t)
		one := clustertest.Engine(t, troupe.WithCPUs(all[0].Rank().Size()))
		device, _ := one.Parallel(one.Devices()...)
		alone := one.Stream(ctx).On(device)
		var streams []*scheduler.Stream
		var results [][]ops.Handle
		for _, p := range all {
			s := p.stream(ctx)
			streams, results = append(streams, s), append(results, body(s))
		}
		for i, h := range body(alone) {
			var got []float32
			for p, s := range streams {
				got = append(got, flat(s, results[p][i])...)
			}
			if want := flat(alone, h); !slices.Equal(got, want) {
				t.Errorf("ranks %v, result %d: got %v, want %v", locals, i, got, want)
			}
		}
	}
}

func TestProcessesAreTheOutermostLevel(t *testing.T) {
	all, ctx := joinWithDevices(t, 2, 2), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error {
		s := all[i].stream(ctx)
		host, inside := s.On("CPU:0"), float32(1+4*i)
		three, _ := all[i].engine.Parallel("CPU:0", "CPU:1", "CPU:2")
		return errors.Join(
			holds(ctx, s, ops.AllReduce(s, index(s), collectives.Sum, ops.Level(0)), 2, 4),
			holds(ctx, s, ops.AllReduce(s, index(s), collectives.Sum, ops.Level(1)), inside, inside),
			holds(ctx, s, ops.AllGather(host, ops.Reshape(host, index(host), 1)), 0, 1),
			failsWith(ops.ReplicaIndex(s, ops.Level(2)).Wait(ctx), troupe.ErrInvalidArgument, "its last is 1"),
			failsWith(ops.AllReduce(s.On(three), index(host), collectives.Sum).Wait(ctx), troupe.ErrInvalidArgument, "set cluster.Config.Local to 3"),
			holds(ctx, s, ops.AllReduce(s, index(s), collectives.Sum), 6, 6),
		)
	})
}

func TestAnOpThatNeverRunsFailsOnlyItsRound(t *testing.T) {
	faults := map[string]func(s *scheduler.Stream) ops.Handle{
		"a refused input": func(s *scheduler.Stream) ops.Handle {
			return ops.AllReduce(s, ops.Fail(s, fmt.Errorf("%w: a refused input", troupe.ErrInvalidArgument)), collectives.Sum)
		},
		"a failed input": func(s *scheduler.Stream) ops.Handle {
			return ops.AllReduce(s, ops.After(s, index(s), ops.Assert(s, ops.Scalar(s, false), "a failed input")), collectives.Sum)
		},
		"zero Handle": func(s *scheduler.Stream) ops.Handle { return ops.AllReduce(s, ops.Handle{}, collectives.Sum) },
		"NOWHERE":     func(s *scheduler.Stream) ops.Handle { return ops.AllReduce(s.On("NOWHERE"), index(s), collectives.Sum) },
		"not negative": func(s *scheduler.Stream) ops.Handle {
			return ops.AllReduce(s, index(s), collectives.Sum, ops.Level(-4))
		},
		"no replica 9": func(s *scheduler.Stream) ops.Handle { return ops.Broadcast(s, index(s), 9) },
	}
	for _, locals := range [][]int{{1, 1, 1}, {2, 2}} {
		all, ctx := joinWithDevices(t, locals...), clustertest.Context(t)
		size := all[0].Rank().Size()
		for text, fault := range faults {
			clustertest.All(t, len(all), func(i int) error {
				s := all[i].stream(ctx)
				var bad ops.Handle
				if i == 1 {
					bad = fault(s)
				} else {
					bad = ops.AllReduce(s, index(s), collectives.Sum)
				}
				good := ops.AllReduce(s, index(s), collectives.Max)
				return errors.Join(failsWith(bad.Wait(ctx), troupe.ErrInvalidArgument, text),
					holds(ctx, s, good, slices.Repeat([]float32{float32(size - 1)}, locals[i])...))
			})
		}
	}
}

func TestCancellingABoundStreamReachesTheOthers(t *testing.T) {
	all, ctx := joinWithDevices(t, 2, 2), clustertest.Context(t)
	brief, cancel := context.WithTimeoutCause(ctx, 50*time.Millisecond, errors.New("out of patience"))
	defer cancel()
	first, late := all[0].stream(brief), all[1].stream(ctx)
	x := index(first)
	wantError(t, ops.AllReduce(first, x, collectives.Sum).Wait(ctx), context.DeadlineExceeded)
	wantError(t, ops.AllReduce(first, x, collectives.Sum).Wait(ctx), context.DeadlineExceeded)
	for range 2 {
		wantError(t, ops.AllReduce(late, index(late), collectives.Sum).Wait(ctx), context.DeadlineExceeded, "out of patience")
	}
}

func TestRoundsOfABoundStreamRunInAnyOrder(t *testing.T) {
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	gate := make(chan struct{})
	held, _ := ops.NewOp(ops.Def{Name: "Held", Inputs: 1,
		Shape:  func(c *ops.ShapeContext) error { c.SetOutput(0, c.Input(0)); return nil },
		Kernel: func(k *ops.KernelContext) error { <-gate; k.SetOutput(0, k.Input(0)); return nil },
	})
	clustertest.All(t, 2, func(i int) error {
		s := all[i].stream(ctx)
		x := index(s)
		if i == 0 {
			x = ops.Apply(s.On("CPU:1"), held, ops.Attrs{}, x)[0]
		}
		slow, last := ops.AllReduce(s, x, collectives.Sum), ops.Handle{}
		for n := range 2000 {
			last = ops.AllReduce(s, ops.Scalar(s, float32(n)), collectives.Sum)
		}
		err := holds(ctx, s, last, 3998)
		if i == 0 {
			close(gate)
		}
		return errors.Join(err, holds(ctx, s, slow, 1))
	})
}

func TestVariablesOutliveARegroup(t *testing.T) {
	all, ctx := joinWithDevices(t, 2, 2, 2), clustertest.Context(t)
	variables, streams := make([]ops.Variable, 3), make([]*scheduler.Stream, 3)
	clustertest.All(t, 3, func(i int) error {
		s := all[i].stream(ctx)
		streams[i], variables[i] = s, ops.NewVariable(s, tensor.Float32)
		return holds(ctx, s, variables[i].Assign(s, ops.AllReduce(s, index(s), collectives.Sum)), 15, 15)
	})
	all[1].Close()
	clustertest.All(t, 2, func(i int) error {
		p, v, old := all[2*i], variables[2*i], streams[2*i]
		if err := failsWith(ops.AllReduce(old, v.Read(old), collectives.Sum).Wait(ctx), collectives.ErrPeerLost, ""); err != nil {
			return err
		}
		if _, err := p.Regroup(ctx); err != nil {
			return err
		}
		s := p.stream(ctx)
		return errors.Join(holds(ctx, s, ops.AllReduce(s, v.Read(s), collectives.Sum), 60, 60),
			failsWith(ops.AllReduce(old, v.Read(old), collectives.Sum).Wait(ctx), troupe.ErrFailedPrecondition, ""))
	})
}

func TestGradientsSpanTheProcesses(t *testing.T) {
	for _, locals := range [][]int{{1, 1, 1, 1}, {2, 2}} {
		all, ctx := joinWithDevices(t, locals...), clustertest.Context(t)
		clustertest.All(t, len(all), func(i int) error {
			s := all[i].stream(ctx)
			w := ops.Scalar(s, float32(3))
			tape := autodiff.NewTape(s)
			tape.Watch(w)
			loss := ops.AllReduce(tape, ops.Mul(tape, ops.Mul(tape, w, w), index(s)), collectives.Sum)
			return holds(ctx, s, tape.Gradient(loss, w)[0], 36)
		})
	}
}
