package troupe_test

import (
	"context"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// timeOp issues op and waits for it, again and again, and checks the last result.
func timeOp(f *enginetest.Fixture, op func() ops.Handle, want string) {
	b, ctx := f.TB.(*testing.B), context.Background()
	b.ReportAllocs()
	var h ops.Handle
	for b.Loop() {
		h = op()
		if err := h.Wait(ctx); err != nil {
			b.Fatal(err)
		}
	}
	f.Holds(h, want)
}

func BenchmarkParallelScalarMul(b *testing.B) {
	f := enginetest.New(b)
	x := enginetest.Nums(f.SP, 3, -2)
	timeOp(f, func() ops.Handle { return ops.Mul(f.SP, x, x) }, "{9, 4}")
}

func BenchmarkScalarMul(b *testing.B) {
	f := enginetest.New(b)
	x := enginetest.Num(f.S, 3)
	timeOp(f, func() ops.Handle { return ops.Mul(f.S, x, x) }, "9")
}

func BenchmarkParallelScalarAllReduce(b *testing.B) {
	f := enginetest.New(b)
	x := enginetest.Nums(f.SP, 3, -2)
	timeOp(f, func() ops.Handle { return ops.AllReduce(f.SP, x, collectives.Sum) }, "{1, 1}")
}

func BenchmarkMirroredAssign(b *testing.B) {
	f := enginetest.New(b)
	v, x := ops.NewVariable(f.SP, tensor.Float32), enginetest.Nums(f.SP, 3, -2)
	timeOp(f, func() ops.Handle { return v.Assign(f.SP, x) }, "{3, -2}")
}
