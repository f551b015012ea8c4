// Command outside adds an op and a device from a module of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var scale = must(ops.Register(ops.Def{
	Name:   "Scale",
	Inputs: 1,
	Attrs:  ops.NewAttrs("by", 1.0),
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, c.Input(0))
		return nil
	},
	Kernel: func(k *ops.KernelContext) error {
		in, errIn := tensor.View[float32](k.Input(0))
		out, errOut := ops.Output[float32](k, 0)
		if err := errors.Join(errIn, errOut); err != nil {
			return err
		}
		for i := range out {
			out[i] = in[i] * float32(ops.Attr[float64](k.Attrs(), "by"))
		}
		return nil
	},
}))

// A lazy device never multiplies: it keeps a factor beside each tensor.
type lazy struct{}

type scaled struct {
	*tensor.Tensor
	factor float32
}

func (lazy) CopyIn(_ context.Context, t *tensor.Tensor) (devices.Buffer, error) {
	return scaled{t, 1}, nil
}

func (lazy) CopyOut(_ context.Context, b devices.Buffer) (*tensor.Tensor, error) {
	s := b.(scaled)
	values, err := tensor.Values[float32](s.Tensor)
	if err != nil {
		return nil, err
	}
	for i := range values {
		values[i] *= s.factor
	}
	return tensor.Wrap(values, s.Shape()...)
}

func (lazy) Execute(_ context.Context, call *devices.Call) ([]devices.Buffer, error) {
	if call.Op != scale {
		return nil, errors.ErrUnsupported
	}
	s := call.Inputs[0].(scaled)
	s.factor *= float32(ops.Attr[float64](call.Attrs, "by"))
	return []devices.Buffer{s}, nil
}

func (lazy) Close() error {
	fmt.Println("closed")
	return nil
}

func main() {
	ctx := context.Background()
	eng := must(troupe.New(troupe.WithCPUs(1)))
	defer eng.Close()
	if err := eng.AddDevice("LAZY:0", lazy{}); err != nil {
		log.Fatal(err)
	}
	s := eng.Stream(ctx).On(must(eng.Parallel("CPU:0", "LAZY:0")))
	x := ops.Pack(s, ops.Scalar(s, float32(1)), ops.Scalar(s, float32(2)))
	y := ops.Apply(s, must(ops.Lookup("Scale")), ops.NewAttrs("by", 10.0), x)[0]
	fmt.Println(must(ops.AllReduce(s, ops.Neg(s, y), collectives.Sum).Value(ctx)))
	fmt.Println(must(devices.BufferOf(ctx, ops.Unpack(s, y, 2)[1], "LAZY")).(scaled).factor)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
