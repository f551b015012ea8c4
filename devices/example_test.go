package devices_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// announcer is the least that a device can be: its buffers are tensors, and it
// leaves every op to the CPU.
type announcer struct{}

func (announcer) CopyIn(_ context.Context, t *tensor.Tensor) (devices.Buffer, error) { return t, nil }

func (announcer) CopyOut(_ context.Context, b devices.Buffer) (*tensor.Tensor, error) {
	return b.(*tensor.Tensor), nil
}

func (announcer) Execute(_ context.Context, call *devices.Call) ([]devices.Buffer, error) {
	fmt.Println("asked to run", call.Op.Name())
	return nil, errors.ErrUnsupported
}

func (announcer) Close() error { return nil }

func ExampleCustom() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	if err := eng.AddDevice("MINE:0", announcer{}); err != nil {
		log.Fatal(err)
	}
	s := eng.Stream(ctx)
	x := ops.Copy(s, ops.Scalar(s, int32(3)), "MINE:0")
	fmt.Println(ops.Mul(s.On("MINE:0"), x, x).Value(ctx))
	// Output:
	// asked to run Mul
	// int32 9 <nil>
}
