package actors_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
)

// A panic fails one message, and the device's actor goes on to the next.
func Example() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	crash, err := ops.NewOp(ops.Def{
		Name:   "Crash",
		Inputs: 1,
		Shape:  func(c *ops.ShapeContext) error { c.SetOutput(0, c.Input(0)); return nil },
		Kernel: func(*ops.KernelContext) error { panic("a bug") },
	})
	if err != nil {
		log.Fatal(err)
	}

	s := eng.Stream(ctx).On("CPU:0")
	x := ops.Scalar(s, int32(3))
	err = ops.Apply(s, crash, ops.Attrs{}, x)[0].Wait(ctx)
	fmt.Println(errors.Is(err, troupe.ErrInternal))
	fmt.Println(ops.Mul(s, x, x).Value(ctx))
	// Output:
	// true
	// int32 9 <nil>
}
