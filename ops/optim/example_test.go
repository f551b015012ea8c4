package optim_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/tensor"
)

// Three points of the line 2x + 1 are divided between two replicas.
func Example() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(2))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	par, err := eng.Parallel("CPU:0", "CPU:1")
	if err != nil {
		log.Fatal(err)
	}
	s := eng.Stream(ctx).On(par)
	column := func(values ...float32) ops.Handle { return ops.Reshape(s, ops.Const(s, tensor.Vector(values)), -1, 1) }
	x, y := ops.Split(s, column(-1, 0, 1), 0), ops.Split(s, column(-1, 1, 3), 0)

	params := nn.NewParams(s, 1)
	line := nn.NewLinear(params, 1, 1)
	opt, err := optim.New(ctx, s, params.Variables(), optim.Config{Rule: optim.SGD{}, Rate: optim.Constant(0.5)})
	if err != nil {
		log.Fatal(err)
	}
	for range 10 {
		loss := opt.Step(s, func(d ops.Dispatcher) ops.Handle { return ops.Square(d, ops.Sub(d, line.Apply(d, x), y)) })
		if err := loss.Wait(ctx); err != nil {
			log.Fatal(err)
		}
	}
	t, err := line.Apply(s, column(10)).Value(ctx)
	if err != nil {
		log.Fatal(err)
	}
	values, err := tensor.Values[float32](t)
	fmt.Printf("%.2f %v\n", values, err)
	// Output: [21.00] <nil>
}
