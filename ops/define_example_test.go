package ops_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func ExampleNewOp() {
	clip, err := ops.NewOp(ops.Def{
		Name:   "Clip",
		Inputs: 1,
		Attrs:  ops.NewAttrs("limit", 1.0),
		Shape: func(c *ops.ShapeContext) error {
			if x := c.Input(0); x.DType != tensor.Float64 {
				return fmt.Errorf("needs float64, not %v", x)
			}
			c.SetOutput(0, c.Input(0))
			return nil
		},
		Kernel: func(k *ops.KernelContext) error {
			x, err := tensor.View[float64](k.Input(0))
			if err != nil {
				return err
			}
			y, err := ops.Output[float64](k, 0)
			limit := ops.Attr[float64](k.Attrs(), "limit")
			for i := range y {
				y[i] = min(max(x[i], -limit), limit)
			}
			return err
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	eng, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	s := eng.Stream(context.Background())
	fmt.Println(ops.Apply(s, clip, ops.NewAttrs("limit", 2.0), ops.Scalar(s, -7.5))[0].Value(context.Background()))
	// Output: float64 -2 <nil>
}
