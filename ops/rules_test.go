package ops_test

import (
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// The conformance suite shows that no rule claims too much. This shows that they
// keep what can be known.
func TestInferenceKeepsWhatIsKnown(t *testing.T) {
	const open = tensor.Unknown
	f := func(shape ...int) ops.Spec { return ops.Spec{DType: tensor.Float32, Shape: shape} }
	i := func(shape ...int) ops.Spec { return ops.Spec{DType: tensor.Int32, Shape: shape} }
	constant := func(lengths ...int32) ops.Spec {
		value := tensor.Vector(lengths)
		return ops.SpecOf(value)
	}
	anyRank := ops.Spec{DType: tensor.Float32, UnknownRank: true}
	type specs = []ops.Spec
	for _, c := range []struct {
		op     string
		attrs  []any
		inputs specs
		want   string // the output, or part of the error
	}{
		{"Add", nil, specs{f(open, 1, open), f(4, 3)}, "float32[? 4 3]"},
		{"Add", nil, specs{f(open), f(1)}, "float32[?]"},
		{"Add", nil, specs{f(open, 2), f(3)}, "do not broadcast"},
		{"Less", nil, specs{anyRank, f(3)}, "bool[...]"},
		{"BiasAdd", nil, specs{f(open, open), f(5)}, "float32[? 5]"},
		{"MatMul", nil, specs{f(3, 2), anyRank}, "float32[3 ?]"},
		{"MatMul", nil, specs{f(open, 2), f(2, 4)}, "float32[? 4]"},
		{"MatMul", nil, specs{anyRank, anyRank}, "float32[? ?]"},
		{"MatMul", nil, specs{f(open, 2), f(3, open)}, "inner lengths 2 and 3"},
		{"BatchMatMul", []any{"transpose_b", true}, specs{f(open, 3, 2), f(5, 4, open)}, "float32[5 3 4]"},
		{"Sum", nil, specs{anyRank}, "float32[]"},
		{"Max", []any{"axes", []int{-1}, "keep_dims", true}, specs{f(2, open)}, "float32[2 1]"},
		{"ArgMax", nil, specs{f(open, 10)}, "int64[?]"},
		{"Reshape", []any{"shape", []int{-1, 4}}, specs{f(open, 2, 2)}, "float32[? 4]"},
		{"ReshapeDynamic", nil, specs{anyRank, constant(1, 6)}, "float32[1 6]"},
		{"ReshapeDynamic", nil, specs{anyRank, i(3)}, "float32[? ? ?]"},
		{"FillDynamic", nil, specs{f(), constant(1, 1, 6)}, "float32[1 1 6]"},
		{"Transpose", []any{"perm", []int{1, 0}}, specs{anyRank}, "float32[? ?]"},
		{"Slice", []any{"start", -2}, specs{f(open, 3)}, "float32[2 3]"},
		{"Slice", []any{"start", 1}, specs{f(open, 3)}, "float32[? 3]"},
		{"Concat", nil, specs{f(2, open), f(1, 3)}, "float32[3 3]"},
		{"Concat", nil, specs{anyRank, f(1, 3)}, "float32[? 3]"},
		{"Gather", nil, specs{f(open, 8), i(4, open)}, "float32[4 ? 8]"},
		{"SoftmaxCrossEntropy", nil, specs{f(open, 10), i(32)}, "float32[32]"},
		{"ShapeOf", nil, specs{f(open, 3)}, "int64[2]"},
	} {
		op, err := ops.Lookup(c.op)
		if err != nil {
			t.Fatal(err)
		}
		out, err := op.Infer(ops.NewAttrs(c.attrs...), c.inputs...)
		wantsError := !strings.HasSuffix(c.want, "]")
		if err == nil && out[0].String() != c.want || err != nil && !(wantsError && strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s%v of %v: got %v and error %v, want %s", c.op, c.attrs, c.inputs, out, err, c.want)
		}
	}
}
