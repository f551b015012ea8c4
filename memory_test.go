package troupe_test

import (
	"runtime"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

const mib = 1 << 20

// filled makes a tensor of that many MiB from x, a scalar.
func filled(d ops.Dispatcher, x ops.Handle, size int) ops.Handle {
	return ops.BroadcastTo(d, x, size*mib/4)
}

func TestAnOpPastTheEnginesMemoryLimitFailsAlone(t *testing.T) {
	f := enginetest.New(t, troupe.WithCPUs(2), troupe.WithMemoryLimit(10*mib))
	s := f.Stream(t.Context())
	one := ops.Scalar(s, float32(1))
	kept := filled(s, one, 6)
	f.Fails(ops.Neg(s, kept), troupe.ErrResourceExhausted, "no room for 6291456 more bytes", "limit of 10485760")
	f.OK(ops.Reshape(s, kept, 2, -1).Wait(t.Context())) // a view takes none
	f.OK(enginetest.Through(s, kept, func(*ops.KernelContext) error { return nil }).Wait(t.Context()))
	for range 20 { // nor does garbage
		f.Holds(ops.Sum(s, filled(s, one, 3)), "786432")
	}
	other := enginetest.New(t, troupe.WithMemoryLimit(10*mib)).Stream(t.Context())
	f.OK(filled(other, ops.Scalar(other, float32(1)), 10).Wait(t.Context()))
	runtime.KeepAlive(kept)
	f.OK(filled(f.Stream(t.Context()), one, 10).Wait(t.Context()))
}

func TestEveryWayOfMakingATensorKeepsToTheLimit(t *testing.T) {
	f := enginetest.New(t, troupe.WithCPUs(2), troupe.WithMemoryLimit(10*mib))
	par := f.Parallel("CPU:0", "CPU:1")
	own := func(kernel func(*ops.KernelContext) error) func(ops.Dispatcher, ops.Handle) ops.Handle {
		op, err := ops.NewOp(ops.Def{Name: "Own", Inputs: 1, Kernel: kernel, Shape: func(c *ops.ShapeContext) error {
			c.SetOutput(0, c.Input(0))
			return nil
		}})
		f.OK(err)
		return func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Apply(d, op, ops.Attrs{}, x)[0] }
	}
	for name, double := range map[string]func(ops.Dispatcher, ops.Handle) ops.Handle{
		"AllReduce": func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.AllReduce(d, x, collectives.Sum) },
		"AllGather": func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.AllGather(d, x) },
		"a function": func(d ops.Dispatcher, x ops.Handle) ops.Handle {
			fn, err := graph.Trace("f", []ops.Spec{{DType: tensor.Float32, Shape: tensor.Shape{tensor.Unknown}}}, func(d ops.Dispatcher, in []ops.Handle) []ops.Handle {
				return []ops.Handle{ops.Neg(d, ops.Abs(d, in[0]))}
			})
			f.OK(err)
			return fn.Call(d, x)[0]
		},
		"Output": own(func(k *ops.KernelContext) error { _, err := ops.Output[float32](k, 0); return err }),
		"SetOutput": own(func(k *ops.KernelContext) error {
			made, err := tensor.Zeros(tensor.Float32, k.Input(0).Shape()...)
			k.SetOutput(0, made)
			return err
		}),
	} {
		t.Log(name)
		for _, size := range []int{4, 1} {
			s := f.Stream(t.Context()).On(par)
			if result := double(s, filled(s, ops.Scalar(s, float32(1)), size)); size == 4 {
				f.Fails(result, troupe.ErrResourceExhausted, "no room")
			} else {
				f.OK(result.Wait(t.Context()))
			}
		}
	}
}
