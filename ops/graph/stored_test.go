package graph_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// laterOps uses the ops and attributes that came after the first release, and those of
// their gradients. It takes x of shape [1 2 2 2], which is shared.
func laterOps(d ops.Dispatcher, in handles) handles {
	tape := autodiff.NewTape(d, autodiff.Key("tape"))
	tape.WatchShared(in[0])
	x, matrix := in[0], ops.Reshape(tape, in[0], 4, 2)
	integer := func(n int64) ops.Handle { return ops.Scalar(d, n) }
	pair, order := enginetest.Vec(d, 2, 3), ops.Range(d, integer(0), integer(2), integer(1))
	sorted, indices := ops.Sort(tape, matrix, 0)
	top, _ := ops.TopK(tape, matrix, 3, 0)
	half := ops.Cast(tape, x, tensor.Float16)
	pooling := ops.Pooling{Size: [2]int{2, 1}, Stride: [2]int{1, 2}, Padding: [2]int{1, 0}}
	results := handles{
		sorted, top, ops.CumSum(tape, x, 1), ops.Clamp(tape, x, num(d, -0.5), num(d, 1)),
		ops.SiLU(tape, x), ops.Log1p(tape, ops.Abs(tape, x)), ops.Tanh(tape, x), ops.Erf(tape, x), ops.GELU(tape, x),
		ops.Pow(tape, pair, x), ops.Pow(tape, x, num(d, 2)), ops.Div(tape, pair, x), ops.LogSoftmax(tape, x),
		ops.RMSNorm(tape, x, pair, 0.5), ops.LayerNorm(tape, x, pair, pair, 0.25),
		ops.Attention(tape, ops.Rotary(tape, x, order, []float64{0.5}), x, x),
		ops.Conv2D(tape, x, x, ops.Convolution{Stride: [2]int{1, 2}, Padding: [2]int{2, 1}, Dilation: [2]int{2, 1}}),
		ops.MaxPool2D(tape, x, pooling), ops.AvgPool2D(tape, x, pooling),
		ops.Pad(tape, x, num(d, 7), 2, 1, 2), ops.SliceDynamic(tape, matrix, 0, integer(1), 2), ops.Reserve(tape, matrix, 9),
		ops.GatherAlong(tape, matrix, indices, 0), ops.Scatter(tape, matrix, indices, matrix, 0), ops.ScatterAdd(tape, matrix, indices, matrix, 0),
		ops.Dropout(tape, x, 0.25, integer(1), integer(2), ops.PerReplica),
		ops.BatchMatMul(tape, x, ops.Slice(tape, matrix, 0, 0, 2), ops.TransposeB),
		ops.MixedMatMul(tape, matrix, ops.Cast(tape, matrix, tensor.BFloat16), ops.TransposeB),
		ops.Cast(tape, ops.Square(tape, half), tensor.Float32),
		ops.AllReduce(tape, x, collectives.Mean, ops.Key("mean")),
	}
	var squares handles
	for _, y := range results {
		squares = append(squares, ops.Sum(tape, ops.Square(tape, y)))
	}
	small, scales := ops.Quantize(d, matrix, ops.TransposeB)
	v := ops.NewVariable(ops.Named(d, "v"), tensor.Float32, 2)
	ops.AssignAll(d, []ops.Variable{v}, handles{pair})
	gradients := tape.Gradient(ops.AddN(tape, squares...), x, half)
	return append(results, gradients[0], gradients[1], v.Read(d),
		ops.QuantizedMatMul(d, matrix, small, scales, ops.TransposeB), ops.Sample(d, pair, num(d, 1), num(d, 0.9), num(d, 0.5)),
		ops.RandomUniformAt(d, tensor.Float32, tensor.Shape{2}, integer(1), integer(2)),
		ops.RandomNormalAt(d, tensor.Float32, tensor.Shape{2}, integer(1), integer(2), ops.PerReplica))
}

// The file is laterOps as a release saved it. It never changes.
func TestLaterOpsInFormatVersion1StillOpen(t *testing.T) {
	f := enginetest.New(t)
	fn := must(graph.ParseFunction(must(os.ReadFile("testdata/version1-later-ops.graph"))))
	x := enginetest.Floats(f.S, []float32{0.5, -1, 2, 0.25, -0.75, 1.5, 3, -2}, 1, 2, 2, 2)
	got := fn.Call(f.SP, x)
	all := func(h ops.Handle) ops.Handle { return ops.AllGather(f.SP, ops.Reshape(f.SP, h, -1)) }
	for i, want := range laterOps(f.SP, handles{x}) {
		f.Near(fmt.Sprint("result ", i), all(got[i]), f.Float64s(all(want))...)
	}
}
