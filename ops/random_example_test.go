package ops_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// The step is an argument, so each call of the traced function can draw new values.
func ExampleRandomUniformAt() {
	eng, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	ctx := context.Background()
	s := eng.Stream(ctx)

	draw, err := graph.Trace("draw", []ops.Spec{{DType: tensor.Int64}}, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		seed, step := ops.Scalar(d, int64(7)), args[0]
		return []ops.Handle{ops.RandomUniformAt(d, tensor.Float32, tensor.Shape{2}, seed, step)}
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range []int64{1, 2, 1} {
		fmt.Println(draw.Call(s, ops.Scalar(s, step))[0].Value(ctx))
	}
	// Output:
	// float32[2] [0.8977037 0.3533275] <nil>
	// float32[2] [0.09141773 0.49870545] <nil>
	// float32[2] [0.8977037 0.3533275] <nil>
}
