package actors_test

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Stage is one layer of a model, on a device of its own.
type Stage struct{ weight float32 }

func NewStage(c *actors.Context, weights []float32) (*Stage, error) {
	return &Stage{weights[c.Member()]}, nil
}

func (st *Stage) Forward(c *actors.Context, x *tensor.Tensor) (*tensor.Tensor, error) {
	s := c.Stream()
	return ops.Mul(s, ops.Const(s, x), ops.Scalar(s, st.weight)).Value(c)
}

// Batches go through the stages of a model. A batch is started on a stage as soon as it has
// left the one before, so the stages work at once.
func Example_pipeline() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(2))
	check(err)
	defer eng.Close()
	sys, err := actors.New(eng)
	check(err)
	check(actors.Register(sys, NewStage))
	device, err := eng.Parallel("CPU:0", "CPU:1")
	check(err)
	stages, err := actors.SpawnMesh[Stage](ctx, sys, "stages", actors.EachReplica(device), []float32{2, 5})
	check(err)

	batches := make([]*actors.Future[*tensor.Tensor], 3)
	for i := range batches {
		batches[i] = actors.Start(ctx, stages.Member(0), (*Stage).Forward, tensor.Scalar(float32(i)))
	}
	for i := range batches {
		x, err := batches[i].Wait(ctx)
		check(err)
		batches[i] = actors.Start(ctx, stages.Member(1), (*Stage).Forward, x)
	}
	for _, batch := range batches {
		fmt.Println(batch.Wait(ctx))
	}
	// Output:
	// float32 0 <nil>
	// float32 10 <nil>
	// float32 20 <nil>
}
