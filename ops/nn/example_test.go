package nn_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/nn"
)

// An mlp has half of its hidden units on each of two replicas.
type mlp struct {
	up   nn.ColumnParallel
	down nn.RowParallel
}

func newMLP(p *nn.Params, width int) mlp {
	return mlp{nn.NewColumnParallel(p.In("up"), width, 4*width), nn.NewRowParallel(p.In("down"), 4*width, width)}
}

func (m mlp) apply(d ops.Dispatcher, x ops.Handle) ops.Handle {
	return m.down.Apply(d, m.up.Apply(d, x).Map(d, ops.GELU))
}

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

	params := nn.NewParams(s, 1)
	model := newMLP(params.In("mlp"), 8)
	fmt.Println(slices.Sorted(maps.Keys(params.Variables())))
	fmt.Println(model.up.Weight.Read(s).Shape(ctx))
	fmt.Println(model.apply(s, ops.Fill(s, ops.Scalar(s, float32(1)), 5, 8)).Shape(ctx))
	// Output:
	// [mlp.down.bias mlp.down.weight mlp.up.bias mlp.up.weight]
	// [16 8] <nil>
	// [5 8] <nil>
}
