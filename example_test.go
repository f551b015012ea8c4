package troupe_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
)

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
	x := ops.Pack(s, ops.Scalar(s, float32(3)), ops.Scalar(s, float32(-2)))
	squares := ops.Mul(s, x, x)
	sum, err := ops.AllReduce(s, squares, collectives.Sum).Value(ctx)
	fmt.Println(squares)
	fmt.Println(sum, err)
	// Output:
	// {CPU:0: float32 9, CPU:1: float32 4}
	// float32 13 <nil>
}
