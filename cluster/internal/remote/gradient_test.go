package remote_test

import (
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// nextOp gives 1 on the first replica and 10 on the second.
var nextOp, _ = ops.Register(ops.Def{
	Name: "Next", Stateful: true,
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, ops.Spec{DType: tensor.Float32})
		return nil
	},
	Kernel: func(k *ops.KernelContext) error {
		k.SetOutput(0, tensor.Scalar(float32(1+9*k.Replica())))
		return nil
	},
})

func TestTheResultOfAStatefulOpDiffersBetweenReplicas(t *testing.T) {
	bothModes(t, func(s *site) {
		for _, on := range []*scheduler.Stream{s.across(), s.S.On(s.Parallel("CPU:0", "CPU:1")), s.S.On(s.Parallel("CPU:0", cpu(2)))} {
			w := variable(ops.Named(on, "w"), 3)
			gradient := func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle {
				tape := autodiff.NewTape(d)
				tape.WatchShared(w.Handle())
				return tape.Gradient(ops.Mul(tape, w.Read(tape), ops.Apply(d, nextOp, ops.Attrs{})[0]), w.Handle())
			}
			f, err := graph.Trace("gradient", nil, gradient)
			s.OK(err)
			s.each(gradient(on, nil)[0], 11, 11)
			s.each(f.Call(on)[0], 11, 11)
			s.each(ops.AllReduce(on, ops.Apply(on, nextOp, ops.Attrs{})[0], collectives.Sum, ops.Key("sum")), 11, 11)
		}
	})
}
