package blob_test

import (
	"context"
	"fmt"
	"log"

	"gocloud.dev/blob/memblob"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/checkpoint/blob"
	"github.com/troupe-engine/troupe/tensor"
)

// A scheme is registered once, for the whole program.
func init() {
	if err := checkpoint.Register("scratch", blob.Opener(memblob.OpenBucket(nil))); err != nil {
		log.Fatal(err)
	}
}

func ExampleOpener() {
	ctx := context.Background()
	series, err := checkpoint.OpenSeries(ctx, "scratch://bucket/run", 3)
	if err != nil {
		log.Fatal(err)
	}
	defer series.Close()
	err = series.Save(ctx, &checkpoint.Checkpoint{Step: 7, Tensors: map[string]*tensor.Tensor{"w": tensor.Scalar(0.5)}})
	if err != nil {
		log.Fatal(err)
	}
	c, err := series.Latest(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Step, c.Tensors["w"])
	// Output: 7 float64 0.5
}
