package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/tensor"
)

// lossesOfTraining divides among the replicas either the batch or the hidden units. Its third
// step has a label out of range, which only the last replica sees if the batch is divided.
func lossesOfTraining(ctx context.Context, s ops.Dispatcher, byUnits, compile bool) (losses []string, err error) {
	first, second, share := nn.NewLinear, nn.NewLinear, func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Split(d, x, 0) }
	if byUnits {
		first, second, share = nn.NewColumnParallel, nn.NewRowParallel, ops.Identity
	}
	p := nn.NewParams(s, 1)
	up, down := first(p.In("up"), 2, 5), second(p.In("down"), 5, 3)
	opt, err := optim.New(ctx, s, p.Variables(), optim.Config{Rule: optim.AdamW{}, Rate: optim.Constant(0.1), Clip: 0.1, Shard: true})
	if err != nil {
		return nil, err
	}
	step := func(d ops.Dispatcher, labels []ops.Handle) []ops.Handle {
		return []ops.Handle{opt.Step(d, func(d ops.Dispatcher) ops.Handle {
			x := share(d, ops.RandomNormal(d, tensor.Float32, tensor.Shape{3, 2}, 1))
			return ops.SoftmaxCrossEntropy(d, down.Apply(d, ops.Tanh(d, up.Apply(d, x))), share(d, labels[0]))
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

func TestAColumnParallelLayerRefusesProcessesWithBatchesOfTheirOwn(t *testing.T) {
	ctx, nodes := clustertest.Context(t), clustertest.Join(t, clustertest.Configs(t, 2, nil))
	clustertest.All(t, len(nodes), func(i int) error {
		s := nodes[i].Stream(ctx)
		layer := nn.NewColumnParallel(nn.NewParams(s, 1), 2, 4)
		if err := layer.Apply(s, ops.Fill(s, ops.Scalar(s, float32(i)), 3, 2)).Wait(ctx); !errors.Is(err, troupe.ErrInvalidArgument) {
			return fmt.Errorf("process %d got the error %v, want an invalid argument", i, err)
		}
		return layer.Apply(s, ops.Fill(s, ops.Scalar(s, float32(1)), 3, 2)).Wait(ctx)
	})
}
