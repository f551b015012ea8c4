package autodiff_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

func cubeKernel[T float32 | float64](k *ops.KernelContext) error {
	x, err := tensor.View[T](k.Input(0))
	if err != nil {
		return err
	}
	y, err := ops.Output[T](k, 0)
	for i := range y {
		y[i] = x[i] * x[i] * x[i]
	}
	return err
}

// An op of your own, whose gradient is checked and then used in a traced function.
func Example_customOp() {
	cubeOp, err := ops.NewOp(ops.Def{
		Name:   "Cube",
		Inputs: 1,
		Shape: func(c *ops.ShapeContext) error {
			if x := c.Input(0); x.DType != tensor.Float32 && x.DType != tensor.Float64 {
				return fmt.Errorf("needs float32 or float64, not %v", x)
			}
			c.SetOutput(0, c.Input(0))
			return nil
		},
		Kernel: func(k *ops.KernelContext) error {
			if k.Input(0).DType() == tensor.Float64 {
				return cubeKernel[float64](k)
			}
			return cubeKernel[float32](k)
		},
		Gradient: func(d ops.Dispatcher, b ops.Backward) []ops.Handle {
			x := b.Inputs[0]
			three := ops.CastLike(d, ops.Scalar(d, 3.0), x)
			return []ops.Handle{ops.Mul(d, b.Upstream[0], ops.Mul(d, three, ops.Square(d, x)))}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	cube := func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Apply(d, cubeOp, ops.Attrs{}, in[0])[0] }

	ctx, eng := context.Background(), newEngine()
	defer eng.Close()
	s, point := eng.Stream(ctx), tensor.Vector([]float32{1, -2, 0.5})
	fmt.Println(autodiff.Check(ctx, s, cube, point))

	slope, err := graph.Trace("slope", []ops.Spec{ops.SpecOf(point)}, func(d ops.Dispatcher, in []ops.Handle) []ops.Handle {
		tape := autodiff.NewTape(d)
		tape.Watch(in...)
		return tape.Gradient(cube(tape, in), in...)
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(slope.Call(s, ops.Const(s, point))[0].Value(ctx))
	// Output:
	// <nil>
	// float32[3] [3 12 0.75] <nil>
}
