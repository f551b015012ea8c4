package ops_test

import (
	"testing"

	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// bare returns a function that runs an op's shape rule and kernel as a device
// does, with no stream or mailbox around them.
func bare(tb testing.TB, name string, attrs ops.Attrs, inputs ...*tensor.Tensor) func() {
	op, err := ops.Lookup(name)
	if err != nil {
		tb.Fatal(err)
	}
	call := &ops.Call{Op: op, Attrs: attrs}
	for _, in := range inputs {
		call.Inputs = append(call.Inputs, ops.Const(nil, in)) // Check wants handles, and reads none
	}
	if err := call.Check(); err != nil {
		tb.Fatal(err)
	}
	runner, ctx := ops.Internal(seal.Key{}).NewRunner(), tb.Context()
	return func() {
		runner.Begin(call, 0, 1)
		for _, in := range inputs {
			runner.Add(in)
		}
		_, err := runner.Infer()
		if err == nil {
			_, err = runner.Run(ctx)
		}
		if err != nil {
			tb.Fatal(err)
		}
		runner.End()
	}
}

func ramp[T float32 | float64 | uint8](shape ...int) *tensor.Tensor {
	n, _ := tensor.Shape(shape).Elements()
	elements := make([]T, n)
	for i := range elements {
		elements[i] = T(i*7%37+1) / 10
	}
	t, _ := tensor.Wrap(elements, shape...)
	return t
}

func BenchmarkKernels(b *testing.B) {
	scalar, layer, logits := tensor.Scalar(float32(3)), ramp[float32](256, 256), ramp[float32](256, 10)
	type inputs = []*tensor.Tensor
	for _, c := range []struct {
		op, detail string
		attrs      []any
		inputs     inputs
	}{
		{"Mul", "scalar", nil, inputs{scalar, scalar}},
		{"ZerosLike", "256x256", nil, inputs{layer}},
		{"Mul", "256x256", nil, inputs{layer, layer}},
		{"Mul", "256x256-float64", nil, inputs{ramp[float64](256, 256), ramp[float64](256, 256)}},
		{"BiasAdd", "256x256", nil, inputs{layer, ramp[float32](256)}},
		{"Greater", "256x256", nil, inputs{layer, scalar}},
		{"ReLU", "256x256", nil, inputs{layer}},
		{"Tanh", "256x256", nil, inputs{layer}},
		{"GELU", "256x256", nil, inputs{layer}},
		{"Sqrt", "256x256", nil, inputs{layer}},
		{"Log", "256x256", nil, inputs{layer}},
		{"Sum", "columns-256x256", []any{"axes", []int{0}}, inputs{layer}},
		{"Sum", "rows-256x256", []any{"axes", []int{1}}, inputs{layer}},
		{"Transpose", "256x256", nil, inputs{layer}},
		{"Cast", "256x256-uint8", nil, inputs{ramp[uint8](256, 256)}},
		{"Gather", "256x256", nil, inputs{layer, ramp[uint8](256)}},
		{"SoftmaxCrossEntropy", "256x10", nil, inputs{logits, ramp[uint8](256)}},
		{"MatMul", "256x784x256", nil, inputs{ramp[float32](256, 784), ramp[float32](784, 256)}},
	} {
		b.Run(c.op+"/"+c.detail, func(b *testing.B) {
			run := bare(b, c.op, ops.NewAttrs(c.attrs...), c.inputs...)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
