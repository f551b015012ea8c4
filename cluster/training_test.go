package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/tensor"
)

// lossesOfTraining divides among the replicas either the batch or the hidden units. Its third
// step has a label out of range, which only the last replica sees if the batch is divided.
func lossesOfTraining(ctx context.Context, s ops.Dispatcher, byUnits, compile bool) (losses []string, err error) {
	p, share := nn.NewParams(s, 1), ops.Identity
	var logits func(d ops.Dispatcher, x ops.Handle) ops.Handle
	if byUnits {
		up, down := nn.NewColumnParallel(p.In("up"), 2, 5), nn.NewRowParallel(p.In("down"), 5, 3)
		logits = func(d ops.Dispatcher, x ops.Handle) ops.Handle { return down.Apply(d, up.Apply(d, x).Map(d, ops.Tanh)) }
	} else {
		up, down := nn.NewLinear(p.In("up"), 2, 5), nn.NewLinear(p.In("down"), 5, 3)
		logits = func(d ops.Dispatcher, x ops.Handle) ops.Handle { return down.Apply(d, ops.Tanh(d, up.Apply(d, x))) }
		share = func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Split(d, x, 0) }
	}
	opt, err := optim.New(ctx, s, p.Variables(), optim.Config{Rule: optim.AdamW{}, Rate: optim.Constant(0.1), Clip: 0.1, Shard: true})
	if err != nil {
		return nil, err
	}
	step := func(d ops.Dispatcher, labels []ops.Handle) []ops.Handle {
		return []ops.Handle{opt.Step(d, func(d ops.Dispatcher) ops.Handle {
			x := share(d, ops.RandomNormal(d, tensor.Float32, tensor.Shape{3, 2}, 1))
			return ops.SoftmaxCrossEntropy(d, logits(d, x), share(d, labels[0]))
		})}
	}
	if compile {
		fn, err := graph.Trace("step", []ops.Spec{{DType: tensor.Int32, Shape: tensor.Shape{3}}}, step)
		if err != nil {
			return nil, err
		}
		step = func(d ops.Dispatcher, args []ops.Handle) []ops.Handle { return fn.Call(d, args...) }
	}
	for _, last := range []int32{2, 2, 9, 2, 2} {
		loss, err := step(s, []ops.Handle{ops.Const(s, tensor.Vector([]int32{0, 1, last}))})[0].Value(ctx)
		if (err != nil) != (last == 9) {
			return nil, errors.Join(fmt.Errorf("the label %d gave the loss %v", last, loss), err)
		}
		losses = append(losses, loss.String())
	}
	return losses, nil
}

func TestProcessesTrainAsReplicasDo(t *testing.T) {
	testenv.Slow(t)
	ctx, eng := clustertest.Context(t), clustertest.Engine(t, troupe.WithCPUs(2))
	par, err := eng.Parallel(eng.Devices()...)
	if err != nil {
		t.Fatal(err)
	}
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	for _, c := range []struct{ byUnits, compile bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		want, err := lossesOfTraining(ctx, eng.Stream(ctx).On(par), c.byUnits, c.compile)
		if err != nil {
			t.Fatal(err)
		}
		clustertest.All(t, len(nodes), func(i int) error {
			if got, err := lossesOfTraining(ctx, nodes[i].Stream(ctx), c.byUnits, c.compile); err != nil || !slices.Equal(got, want) {
				return fmt.Errorf("%+v: process %d got %q and the error %v, want %q", c, i, got, err, want)
			}
			return nil
		})
	}
}

func TestParallelLayersRefuseProcessesWithBatchesOfTheirOwn(t *testing.T) {
	ctx, nodes := clustertest.Context(t), clustertest.Join(t, clustertest.Configs(t, 2, nil))
	clustertest.All(t, len(nodes), func(i int) error {
		s := nodes[i].Stream(ctx)
		p := nn.NewParams(s, 1)
		column, row := nn.NewColumnParallel(p.In("column"), 2, 4), nn.NewRowParallel(p.In("row"), 2, 4)
		own, shared := ops.Fill(s, ops.Scalar(s, float32(i)), 3, 2), ops.Fill(s, ops.Scalar(s, float32(1)), 3, 2)
		for _, y := range []ops.Handle{column.Apply(s, own).Handle(), row.Apply(s, nn.Split(s, own))} {
			if err := y.Wait(ctx); !errors.Is(err, troupe.ErrInvalidArgument) {
				return fmt.Errorf("process %d got the error %v, want an invalid argument", i, err)
			}
		}
		return errors.Join(column.Apply(s, shared).Handle().Wait(ctx), row.Apply(s, nn.Split(s, shared)).Wait(ctx))
	})
}

// newTraining has state that is sharded by rows and by columns, and a bias with fewer rows than three processes.
func newTraining(ctx context.Context, s ops.Dispatcher, seed uint64) (vars checkpoint.Variables, step func() (float32, error), err error) {
	p := nn.NewParams(s, seed)
	first, up, down := nn.NewLinear(p.In("first"), 2, 4), nn.NewColumnParallel(p.In("up"), 4, 5), nn.NewRowParallel(p.In("down"), 5, 2)
	opt, err := optim.New(ctx, s, p.Variables(), optim.Config{Rule: optim.AdamW{}, Rate: optim.Linear(0.1, 0, 10), Shard: true})
	return opt.Variables(), func() (float32, error) {
		loss, err := opt.Step(s, func(d ops.Dispatcher) ops.Handle {
			x := ops.RandomNormal(d, tensor.Float32, tensor.Shape{3, 2}, 1)
			return ops.Square(d, ops.Sub(d, down.Apply(d, up.Apply(d, first.Apply(d, x)).Map(d, ops.Tanh)), x))
		}).Value(ctx)
		if err != nil {
			return 0, err
		}
		return tensor.Item[float32](loss)
	}, err
}

func TestShardedTrainingResumesOnAnotherNumberOfProcesses(t *testing.T) {
	testenv.Slow(t)
	ctx, file := clustertest.Context(t), filepath.Join(t.TempDir(), "run.safetensors")
	_, alone, err := newTraining(ctx, clustertest.Engine(t).Stream(ctx), 0)
	if err != nil {
		t.Fatal(err)
	}
	// The second job saves whole tensors, and the others their shards.
	for job, size := range []int{2, 3, 2, 1} {
		var want [2]float32 // only the second loss depends on the restored state
		for i := range want {
			if want[i], err = alone(); err != nil {
				t.Fatal(err)
			}
		}
		nodes := clustertest.Join(t, clustertest.Configs(t, size, nil))
		clustertest.All(t, size, func(i int) error {
			s := nodes[i].Stream(ctx)
			vars, step, err := newTraining(ctx, s, uint64(job))
			if err == nil && job > 0 {
				err = restoreFrom(ctx, s, vars, file)
			}
			if err != nil {
				return err
			}
			for _, want := range want {
				if got, err := step(); err != nil || math.Abs(float64(got-want)) > 1e-5 {
					return fmt.Errorf("job %d, process %d: got the loss %v and the error %v, want %v", job, i, got, err, want)
				}
			}
			if job == 1 {
				c, err := vars.Capture(ctx, s, job)
				if err != nil || i > 0 {
					return err
				}
				return checkpoint.Save(ctx, file, c)
			}
			shards, err := vars.CaptureShards(ctx, s, job)
			if err != nil {
				return err
			}
			return checkpoint.SaveShards(ctx, nodes[i].Rank(), file, shards)
		})
	}
}

func TestProcessesThatHaveTakenDifferentStepsDoNotTrainOn(t *testing.T) {
	ctx, nodes := clustertest.Context(t), clustertest.Join(t, clustertest.Configs(t, 2, nil))
	clustertest.All(t, len(nodes), func(i int) error {
		s := nodes[i].Stream(ctx)
		vars, step, err := newTraining(ctx, s, 0)
		if err != nil {
			return err
		}
		before, err := vars.Capture(ctx, s, 0)
		if err != nil {
			return err
		}
		if _, err = step(); err == nil && i == 1 { // as if it had failed here, after the last round
			err = vars.Restore(ctx, s, before)
		}
		if err != nil {
			return err
		}
		if _, err := step(); !errors.Is(err, troupe.ErrInvalidArgument) || !strings.Contains(err.Error(), "as many steps") {
			return fmt.Errorf("process %d got the error %v, want one about the steps", i, err)
		}
		if err := vars.Restore(ctx, s, before); err != nil {
			return err
		}
		_, err = step()
		return err
	})
}

func restoreFrom(ctx context.Context, s ops.Dispatcher, vars checkpoint.Variables, file string) error {
	f, err := checkpoint.Open(ctx, file)
	if err != nil {
		return err
	}
	defer f.Close()
	return vars.RestoreFile(ctx, s, f)
}
