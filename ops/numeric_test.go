package ops_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// The conformance suite compares every op with a model. These tests hold what a
// float64 model cannot: the ends of the types' ranges, and the errors.

// cpuAndPair returns a stream on a CPU, and one on a device of two replicas.
func cpuAndPair(tb testing.TB) (cpu, pair *scheduler.Stream) {
	e, err := troupe.New(troupe.WithCPUs(2))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { e.Close() })
	par, err := e.Parallel("CPU:0", "CPU:1")
	if err != nil {
		tb.Fatal(err)
	}
	return e.Stream(tb.Context()), e.Stream(tb.Context()).On(par)
}

func vectorOf[T tensor.Element](d ops.Dispatcher, elements ...T) ops.Handle {
	t := tensor.Vector(elements)
	return ops.Const(d, t)
}

func zerosOf(d ops.Dispatcher, shape ...int) ops.Handle {
	return ops.Fill(d, ops.Scalar(d, float32(0)), shape...)
}

func wantPrinted(t *testing.T, h ops.Handle, want string) {
	t.Helper()
	if got, err := h.Value(t.Context()); err != nil || got.String() != want {
		t.Errorf("got %v and error %v, want %s", got, err, want)
	}
}

func wantFailure(t *testing.T, h ops.Handle, kind error, text string) {
	t.Helper()
	if err := h.Wait(t.Context()); !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %v with %q", err, kind, text)
	}
}

func float64sOf(t *testing.T, d ops.Dispatcher, h ops.Handle) []float64 {
	t.Helper()
	value, err := ops.Cast(d, h, tensor.Float64).Value(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	elements, _ := tensor.Values[float64](value)
	return elements
}

var floatTypes = []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64}

func TestAValueThatFedAnOpIsUnchanged(t *testing.T) {
	cpu, pair := cpuAndPair(t)
	for _, d := range []ops.Dispatcher{cpu, pair} {
		a := vectorOf[float32](d, 1, 2, 3, 4)
		s := ops.Mul(d, a, a)
		wantPrinted(t, ops.Add(d, s, vectorOf[float32](d, 10, 20, 30, 40)), "float32[4] [11 24 39 56]")
		wantPrinted(t, s, "float32[4] [1 4 9 16]")
	}
}

func TestAnImpossibleResultIsRefusedBeforeAllocation(t *testing.T) {
	d, _ := cpuAndPair(t)
	const big = 1 << 32
	x := ops.Scalar(d, float32(1))
	for text, shape := range map[string][]int{"overflows": {big, big}, "negative": {2, -3}} {
		computed := vectorOf(d, int64(shape[0]), int64(shape[1]))
		for _, h := range []ops.Handle{
			ops.Fill(d, x, shape...), ops.FillDynamic(d, x, computed),
			ops.BroadcastTo(d, x, shape...), ops.BroadcastToDynamic(d, x, computed),
			ops.Reshape(d, x, shape...), ops.ReshapeDynamic(d, x, computed),
			ops.RandomNormal(d, tensor.Float32, shape, 1),
		} {
			wantFailure(t, h, troupe.ErrInvalidArgument, text)
		}
	}
	wantFailure(t, ops.MatMul(d, zerosOf(d, big, 0), zerosOf(d, 0, big)), troupe.ErrInvalidArgument, "overflows")
	wantFailure(t, ops.Concat(d, 1, zerosOf(d, 0, math.MaxInt), zerosOf(d, 0, 1)), troupe.ErrInvalidArgument, "overflows")
	wantFailure(t, ops.Sum(d, zerosOf(d, 0, 1<<50), 0), troupe.ErrResourceExhausted, "past the limit")
	wantFailure(t, ops.OneHot(d, ops.Scalar(d, int8(0)), 1<<50, tensor.Bool), troupe.ErrResourceExhausted, "past the limit")
}

func TestTheLongAxesOfAnEmptyTensorCostNothing(t *testing.T) {
	d, _ := cpuAndPair(t)
	x := zerosOf(d, 1<<50, 2, 0)
	for _, h := range []ops.Handle{
		ops.Add(d, x, zerosOf(d, 2, 1)), ops.AddN(d, x, x), ops.Select(d, ops.Less(d, x, x), x, x), ops.OnesLike(d, x),
		ops.Sum(d, x, 1), ops.Max(d, x, 0), ops.ArgMax(d, x, 1), ops.Softmax(d, x),
		ops.Transpose(d, x), ops.Slice(d, x, 1, 1, 2), ops.Concat(d, 1, x, x), ops.Gather(d, x, vectorOf[int8](d, 1), 1),
		ops.BatchMatMul(d, x, zerosOf(d, 0, 0)),
	} {
		wantPrinted(t, ops.Size(d, h), "int64 0")
	}
}

func TestIntegersWrapAtFullWidth(t *testing.T) {
	d, _ := cpuAndPair(t)
	ends, top := vectorOf[int64](d, math.MinInt64, math.MaxInt64), ops.Scalar(d, uint64(math.MaxUint64))
	wantPrinted(t, ops.Add(d, ends, ops.OnesLike(d, ends)), "int64[2] [-9223372036854775807 -9223372036854775808]")
	wantPrinted(t, ops.Div(d, ends, ops.Scalar(d, int64(-1))), "int64[2] [-9223372036854775808 -9223372036854775807]")
	wantPrinted(t, ops.Abs(d, ends), "int64[2] [-9223372036854775808 9223372036854775807]")
	wantPrinted(t, ops.Sum(d, ends), "int64 -1")
	wantPrinted(t, ops.ArgMax(d, vectorOf[int64](d, 1<<60, 1<<60+1), 0), "int64 1")
	wantPrinted(t, ops.Pow(d, ops.Scalar(d, int64(3)), ops.Scalar(d, int64(39))), "int64 4052555153018976267")
	wantPrinted(t, ops.Pow(d, top, top), "uint64 18446744073709551615")
	wantPrinted(t, ops.Less(d, ops.OnesLike(d, top), top), "bool true")
}

func TestCastsAtTheEndsOfRanges(t *testing.T) {
	d, _ := cpuAndPair(t)
	far := vectorOf(d, 1<<63, -1e300, math.NaN())
	wantPrinted(t, ops.Cast(d, far, tensor.Int64), "int64[3] [9223372036854775807 -9223372036854775808 0]")
	wantPrinted(t, ops.Cast(d, far, tensor.Uint64), "uint64[3] [9223372036854775808 0 0]")
	wantPrinted(t, ops.Cast(d, far, tensor.Float32), "float32[3] [9.223372e+18 -Inf NaN]")
	wantPrinted(t, ops.Cast(d, far, tensor.Float16), "float16[3] [+Inf -Inf NaN]")
	wantPrinted(t, ops.Cast(d, vectorOf(d, 1e300, -1e-300), tensor.BFloat16), "bfloat16[2] [+Inf -0]")
	// Just past a tie, which a detour through the nearest float32 would land on.
	wantPrinted(t, ops.Cast(d, ops.Scalar(d, 2049+1e-9), tensor.Float16), "float16 2050")
	pastTie := ops.Cast(d, ops.Scalar(d, int64(-(257<<32+1))), tensor.BFloat16)
	wantPrinted(t, ops.Cast(d, pastTie, tensor.Int64), "int64 -1108101562368")
}

func TestAZeroDoesNotHideAnInfinityInAProduct(t *testing.T) {
	d, _ := cpuAndPair(t)
	for _, dtype := range floatTypes {
		a, b := ops.Cast(d, zerosOf(d, 1, 1), dtype), ops.Cast(d, ops.Fill(d, ops.Scalar(d, math.Inf(1)), 1, 1), dtype)
		wantPrinted(t, ops.MatMul(d, a, b), dtype.String()+"[1 1] [[NaN]]")
	}
}

func TestSoftmaxAndCrossEntropyTakeHugeLogits(t *testing.T) {
	d, _ := cpuAndPair(t)
	for _, dtype := range floatTypes {
		logits := ops.Cast(d, ops.Reshape(d, vectorOf(d, 1e4, -1e4, -1e4, -1e4), 2, 2), dtype)
		got := float64sOf(t, d, ops.Concat(d, 0,
			ops.Reshape(d, ops.Softmax(d, logits), -1),
			ops.Reshape(d, ops.LogSoftmax(d, logits), -1),
			ops.SoftmaxCrossEntropy(d, logits, vectorOf[uint8](d, 1, 0))))
		for i, want := range []float64{1, 0, 0.5, 0.5, 0, -2e4, -math.Ln2, -math.Ln2, 2e4, math.Ln2} {
			if !(math.Abs(got[i]-want) <= math.Abs(want)/128) {
				t.Errorf("%v: result %d is %v, want %v", dtype, i, got[i], want)
			}
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	d, _ := cpuAndPair(t)
	x, none := zerosOf(d, 2, 3), zerosOf(d, 2, 0)
	ints := func(elements ...int32) ops.Handle { return vectorOf(d, elements...) }
	for text, h := range map[string]ops.Handle{
		"integer division by zero, at position 1":       ops.Div(d, ints(1), ints(2, 0)),
		"negative power -1":                             ops.Pow(d, ints(2), ints(-1)),
		"index 3, at position 1, is out of range [0, 3": ops.Gather(d, x, ints(2, 3), 1),
		"index -1, at position 0":                       ops.Gather(d, x, ints(-1), 0),
		"index 0, at position 0, is out of range [0, 0": ops.Gather(d, none, ints(0), 1),
		"index 18446744073709551615":                    ops.Gather(d, x, ops.Scalar(d, uint64(math.MaxUint64)), 0),
		"index 4, at position 0":                        ops.OneHot(d, ints(4), 4, tensor.Bool),
		"label 3, at position 1":                        ops.SoftmaxCrossEntropy(d, x, ints(0, 3)),
		"need labels of shape [2], not [3]":             ops.SoftmaxCrossEntropy(d, x, ints(0, 0, 0)),
		"need an axis of classes":                       ops.Softmax(d, zerosOf(d)),
		"[1:4] is out of range for axis 1":              ops.Slice(d, x, 1, 1, 4),
		"[2:1] is out of range":                         ops.Slice(d, x, 1, 2, 1),
		"[-4:] is out of range":                         ops.Slice(d, x, 1, -4, ops.ToEnd),
		"shapes [2 3] and [2] do not broadcast":         ops.Add(d, x, zerosOf(d, 2)),
		"[2 3] does not broadcast to [1 3]":             ops.BroadcastTo(d, x, 1, 3),
		"float32[2 3] and int32[1] have different":      ops.Mul(d, x, ints(1)),
		"needs floating-point numbers, not int32[1]":    ops.Mean(d, ints(1)),
		"the condition needs bools":                     ops.Select(d, x, x, x),
		"must be a vector as long as the last axis":     ops.BiasAdd(d, x, zerosOf(d, 1)),
		"float32[2 3] x float32[2 0]: the inner":        ops.MatMul(d, x, none),
		"BatchMatMul takes more":                        ops.MatMul(d, zerosOf(d, 1, 2, 2), x),
		"batches [2] and [3] do not broadcast":          ops.BatchMatMul(d, zerosOf(d, 2, 1, 1), zerosOf(d, 3, 1, 1)),
		"MatMul: 9 is not an option":                    ops.MatMul(d, x, x, 9),
		"RandomNormal: 9 is not an option":              ops.RandomNormal(d, tensor.Float32, nil, 1, 9),
		"shape [2 3] has no axis 2":                     ops.Sum(d, x, 2),
		"shape [2 3] has no axis -3":                    ops.ArgMax(d, x, -3),
		"axis 1 of shape [2 3] is given twice":          ops.Transpose(d, x, 1, -1),
		"[0] is not an order of the axes":               ops.Transpose(d, x, 0),
		"axis 1 of shape [2 0] is empty":                ops.Min(d, none),
		"to [4 -1]: it has 6 elements":                  ops.Reshape(d, x, 4, -1),
		"-1 could be anything":                          ops.Reshape(d, none, 0, -1),
		"may differ only on axis 0":                     ops.Concat(d, 0, x, none),
		"must be a scalar":                              ops.Fill(d, x, 2, 3),
		"type(99) is not an element type":               ops.Cast(d, x, 99),
		`assertion failed at position 1: "a\nb"`:        ops.Assert(d, vectorOf(d, true, false), "a\nb"),
		`"loss": the element at position 1 is -Inf`:     ops.CheckNumerics(d, vectorOf(d, 0, math.Inf(-1)), "loss"),
	} {
		wantFailure(t, h, troupe.ErrInvalidArgument, text)
	}
}

func TestRandomFillsHaveTheirDistributions(t *testing.T) {
	d, _ := cpuAndPair(t)
	const n = 20000
	near := func(what string, got, want float64) {
		if math.Abs(got-want) > 5/math.Sqrt(n) {
			t.Errorf("%s is %v, want %v", what, got, want)
		}
	}
	for _, dtype := range floatTypes {
		uniform := ops.RandomUniform(d, dtype, tensor.Shape{n}, 7)
		wantPrinted(t, ops.Any(d, ops.Cast(d, ops.Floor(d, uniform), tensor.Bool)), "bool false")
		mean, variance := stat.MeanVariance(float64sOf(t, d, uniform), nil)
		near("the uniform mean, doubled,", 2*mean, 1)
		near("the uniform variance, times 12,", 12*variance, 1)

		normal := float64sOf(t, d, ops.RandomNormal(d, dtype, tensor.Shape{n}, 7))
		mean, deviation := stat.MeanStdDev(normal, nil)
		near("the normal mean", mean, 0)
		near("the normal deviation", deviation, 1)
		near("the excess kurtosis, over 5,", stat.ExKurtosis(normal, nil)/5, 0)
		near("the correlation of neighbours", stat.Correlation(normal[1:], normal[:n-1], nil), 0)
	}
}

func TestRandomFillsDifferByReplicaOnRequest(t *testing.T) {
	cpu, pair := cpuAndPair(t)
	draw := func(d ops.Dispatcher, seed uint64, opts ...ops.RandomOption) ops.Handle {
		return ops.RandomUniform(d, tensor.Float64, tensor.Shape{8}, seed, opts...)
	}
	shared, own := ops.Unpack(pair, draw(pair, 1), 2), ops.Unpack(pair, draw(pair, 1, ops.PerReplica), 2)
	for _, same := range []ops.Handle{shared[0], shared[1], own[0]} {
		wantPrinted(t, ops.All(cpu, ops.Equal(cpu, same, draw(cpu, 1))), "bool true")
	}
	for _, other := range []ops.Handle{own[0], draw(cpu, 2)} {
		wantPrinted(t, ops.Any(cpu, ops.Equal(cpu, own[1], other)), "bool false")
	}
}
