package autodiff_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

func newEngine() *troupe.Engine {
	eng, err := troupe.New(troupe.WithCPUs(2))
	if err != nil {
		log.Fatal(err)
	}
	return eng
}

func ExampleTape() {
	ctx, eng := context.Background(), newEngine()
	defer eng.Close()
	par, err := eng.Parallel("CPU:0", "CPU:1")
	if err != nil {
		log.Fatal(err)
	}
	s := eng.Stream(ctx).On(par)
	w, x := ops.Scalar(s, 3.0), ops.Pack(s, ops.Scalar(s, 1.0), ops.Scalar(s, 2.0))

	tape := autodiff.NewTape(s)
	tape.Watch(w)
	loss := ops.Square(tape, ops.Mul(tape, w, x)) // w² on one replica and 4w² on the other
	fmt.Println(tape.Gradient(loss, w)[0].Value(ctx))
	// Output: float64 30 <nil>
}

func ExampleCheck() {
	ctx, eng := context.Background(), newEngine()
	defer eng.Close()
	softplus := func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
		rule := func(d ops.Dispatcher, b ops.Backward) []ops.Handle {
			return []ops.Handle{ops.Mul(d, b.Upstream[0], ops.Sigmoid(d, b.Inputs[0]))}
		}
		return ops.CustomGradient(d, "Softplus", rule, ops.Log1p(d, ops.Exp(d, in[0])), in[0])
	}
	fmt.Println(autodiff.Check(ctx, eng.Stream(ctx), softplus, tensor.Scalar(float32(0.5))))
	// Output: <nil>
}

// The mean over a batch is the sum over each replica's rows, divided by the size of
// the whole batch. Its gradient is then the same on any number of replicas.
func ExampleTape_WatchShared() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(4))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	batch, err := tensor.New([]float32{1, 2, 3, 4}, 4)
	if err != nil {
		log.Fatal(err)
	}
	for replicas := 1; replicas <= 4; replicas++ {
		par, err := eng.Parallel(eng.Devices()[:replicas]...)
		if err != nil {
			log.Fatal(err)
		}
		s := eng.Stream(ctx).On(par)
		weights, rows := ops.NewVariable(ops.Named(s, "weights"), tensor.Float32), ops.Const(s, batch)
		weights.Assign(s, ops.Scalar(s, float32(3)))

		tape := autodiff.NewTape(s)
		tape.WatchShared(weights.Handle())
		losses := ops.Mul(tape, weights.Read(tape), ops.Split(tape, rows, 0)) // of this replica's rows
		loss := ops.Div(tape, ops.Sum(tape, losses), ops.Cast(tape, ops.Size(tape, rows), tensor.Float32))
		g := tape.Gradient(loss, weights.Handle())

		fmt.Println(g[0].Value(ctx))
	}
	// Output:
	// float32 2.5 <nil>
	// float32 2.5 <nil>
	// float32 2.5 <nil>
	// float32 2.5 <nil>
}
