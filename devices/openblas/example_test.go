package openblas_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices/openblas"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// Use OpenBLAS where it is installed, and the CPU elsewhere.
func ExampleBackend() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	device := "OPENBLAS:0"
	if err := eng.AddBackend(openblas.Backend{}); errors.Is(err, troupe.ErrUnavailable) {
		device = "CPU:0"
	} else if err != nil {
		log.Fatal(err)
	}
	m, err := tensor.New([]float32{1, 2, 3, 4}, 2, 2)
	if err != nil {
		log.Fatal(err)
	}

	s := eng.Stream(ctx).On(device)
	x := ops.Const(s, m)
	product, err := ops.MatMul(s, x, x).Value(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Values[float32](product))
	// Output: [7 10 15 22] <nil>
}
