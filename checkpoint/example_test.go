package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// train runs up to a step, from wherever the last run stopped.
func train(ctx context.Context, dir string, steps int) error {
	engine, err := troupe.New()
	if err != nil {
		return err
	}
	defer engine.Close()
	s := engine.Stream(ctx)
	w := ops.NewVariable(s, tensor.Float32)
	w.Assign(s, ops.Scalar(s, float32(0)))
	vars := checkpoint.Variables{"w": w}

	series, err := checkpoint.OpenSeries(ctx, dir, 3)
	if err != nil {
		return err
	}
	defer series.Close()
	step := 0
	c, err := series.Latest(ctx)
	if err == nil {
		step, err = c.Step, vars.Restore(ctx, s, c)
	} else if errors.Is(err, troupe.ErrNotFound) {
		err = nil // the first run
	}
	if err != nil {
		return err
	}

	fmt.Println("from step", step, "with", w.Read(s))
	for ; step < steps; step++ {
		w.AssignAdd(s, ops.Scalar(s, float32(0.5)))
	}
	if c, err = vars.Capture(ctx, s, step); err != nil {
		return err
	}
	return series.Save(ctx, c)
}

func Example_resume() {
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	for _, steps := range []int{14, 20} {
		if err := train(context.Background(), dir, steps); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// from step 0 with float32 0
	// from step 14 with float32 7
}
