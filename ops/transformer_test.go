package ops_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

func floatsIn(f *enginetest.Fixture, h ops.Handle) []float64 {
	f.Helper()
	t, err := ops.Cast(f.S, h, tensor.Float64).Value(f.Context())
	f.OK(err)
	values, err := tensor.Values[float64](t)
	f.OK(err)
	return values
}

func requireNear(f *enginetest.Fixture, what string, got, want []float64, limit float64) {
	f.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= limit }) {
		f.Fatalf("%s: got %.40v, want %.40v", what, got[:min(len(got), 8)], want[:min(len(want), 8)])
	}
}

// attentionByProducts holds all the scores of one key-value head.
func attentionByProducts(d ops.Dispatcher, q, k, v ops.Handle, queries, keys, size int) ops.Handle {
	mask := make([]float32, queries*keys)
	for i := range mask {
		if i%keys > keys-queries+i/keys {
			mask[i] = float32(math.Inf(-1))
		}
	}
	scores := ops.BatchMatMul(d, ops.Transpose(d, q, 1, 0, 2), ops.Reshape(d, k, keys, size), ops.TransposeB)
	scores = ops.Div(d, scores, ops.Scalar(d, float32(math.Sqrt(float64(size)))))
	weights := ops.Softmax(d, ops.Add(d, scores, ops.Reshape(d, ops.Const(d, tensor.Vector(mask)), queries, keys)))
	return ops.Transpose(d, ops.BatchMatMul(d, weights, ops.Reshape(d, v, keys, size)), 1, 0, 2)
}

func TestAttentionAndItsGradientSpanTiles(t *testing.T) {
	f := enginetest.New(t)
	for _, c := range [][4]int{{300, 300, 1, 16}, {50, 290, 3, 8}, {1, 3000, 3, 4}, {3, 120, 70, 2}, {70, 140, 1, 128}, {21, 164, 3, 2}} {
		queries, keys, heads, size := c[0], c[1], c[2], c[3]
		random := func(seed uint64, shape ...int) ops.Handle { return ops.RandomNormal(f.S, tensor.Float32, shape, seed) }
		q, k, v := random(1, queries, heads, size), random(2, keys, 1, size), random(3, keys, 1, size)
		var results [2][]ops.Handle
		for i := range results {
			tape := autodiff.NewTape(f.S)
			tape.Watch(q, k, v)
			y := ops.Attention(tape, q, k, v)
			if i == 1 {
				y = attentionByProducts(tape, q, k, v, queries, keys, size)
			}
			results[i] = append(tape.Gradient(ops.Mul(tape, y, random(4, queries, heads, size)), q, k, v), y)
		}
		for i, what := range []string{"dq", "dk", "dv", "y"} {
			requireNear(f, what, floatsIn(f, results[0][i]), floatsIn(f, results[1][i]), 1e-4)
		}
	}
}

func allocatedBy(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAttentionNeverHoldsAllItsScores(t *testing.T) {
	if testenv.Race {
		return // a sync.Pool then drops scratch at random
	}
	const positions = 4096
	f := enginetest.New(t)
	x := ops.RandomNormal(f.S, tensor.Float32, tensor.Shape{positions, 1, 4}, 1)
	tape := autodiff.NewTape(f.S)
	tape.Watch(x)
	bytes := allocatedBy(func() { f.OK(tape.Gradient(ops.Attention(tape, x, x, x), x)[0].Wait(f.Context())) })
	if bytes > positions*positions/2 {
		t.Errorf("it allocated %d bytes, and the scores are %d", bytes, 4*positions*positions)
	}
}

func TestAttentionRefusesASecondDerivative(t *testing.T) {
	f := enginetest.New(t)
	x := ops.RandomNormal(f.S, tensor.Float64, tensor.Shape{2, 1, 2}, 1)
	outer := autodiff.NewTape(f.S)
	inner := autodiff.NewTape(outer)
	outer.Watch(x)
	inner.Watch(x)
	first := inner.Gradient(ops.Attention(inner, x, x, x), x)[0]
	if err := outer.Gradient(first, x)[0].Wait(f.Context()); err == nil || !strings.Contains(err.Error(), "no second derivative") {
		t.Errorf("got %v", err)
	}
}

func TestNormsTakeTheLargestAndSmallestNumbers(t *testing.T) {
	f := enginetest.New(t)
	for dtype, sizes := range map[tensor.DType][]float64{tensor.Float32: {1e38, 1e-30}, tensor.BFloat16: {0x1p120}, tensor.Float64: {5e307, 1e-200}} {
		for _, size := range sizes {
			x := ops.Cast(f.S, ops.Const(f.S, tensor.Vector([]float64{3 * size, 3 * size, -size, -size})), dtype)
			ones, root := ops.OnesLike(f.S, x), math.Sqrt(5)
			requireNear(f, "RMSNorm", floatsIn(f, ops.RMSNorm(f.S, x, ones, 0)), []float64{3 / root, 3 / root, -1 / root, -1 / root}, 0.01)
			requireNear(f, "LayerNorm", floatsIn(f, ops.LayerNorm(f.S, x, ones, ones, 0)), []float64{2, 2, 0, 0}, 0.01)
		}
	}
}

func TestACacheGrowsInPlaceAndNoValueChanges(t *testing.T) {
	const rows, width = 512, 1024
	f := enginetest.New(t)
	for _, reserved := range []int{rows, 0} {
		var added []ops.Handle
		for i := range rows {
			added = append(added, ops.Fill(f.S, ops.Scalar(f.S, float32(i)), 1, width))
		}
		f.OK(f.S.Sync(t.Context()))
		var versions []ops.Handle
		bytes := allocatedBy(func() {
			versions = append(versions, ops.Reserve(f.S, ops.Fill(f.S, ops.Scalar(f.S, float32(0)), 0, width), reserved))
			for i, row := range added {
				versions = append(versions, ops.Concat(f.S, 0, versions[i], row))
			}
			f.OK(f.S.Sync(t.Context()))
		})
		if most := uint64(4 * rows * width * (8 - 6*reserved/rows)); bytes > most {
			t.Errorf("with %d rows reserved it allocated %d bytes, want at most %d", reserved, bytes, most)
		}
		column := func(h ops.Handle) []float64 { return floatsIn(f, ops.Slice(f.S, h, 1, width-1, width)) }
		requireNear(f, "a fork", column(ops.Concat(f.S, 0, versions[2], added[9])), []float64{0, 1, 9}, 0)
		requireNear(f, "an early value", column(versions[3]), []float64{0, 1, 2}, 0)
		requireNear(f, "the last value", column(versions[rows]), column(ops.Concat(f.S, 0, added...)), 0)
	}
}

func TestDevicesThatGrowOneCacheAtOnceEachGetTheirOwnRow(t *testing.T) {
	f := enginetest.New(t)
	for range 20 {
		cache, err := ops.Reserve(f.S, enginetest.Vec(f.S, 9), 4).Value(t.Context())
		f.OK(err)
		own := ops.Reshape(f.SP, ops.Cast(f.SP, ops.ReplicaIndex(f.SP), tensor.Float32), 1)
		f.Reads(ops.Join(f.SP, ops.Concat(f.SP, 0, ops.Const(f.S, cache), own), 0), "float32[4] [9 0 9 1]")
	}
}

func TestACacheCountsAgainstTheEnginesMemory(t *testing.T) {
	eng, err := troupe.New(troupe.WithMemoryLimit(1 << 20))
	if err != nil {
		t.Fatal(err)
	}
	defer eng.Close()
	s := eng.Stream(t.Context())
	row := ops.Fill(s, ops.Scalar(s, float32(1)), 1, 256)
	if err := ops.Reserve(s, row, 2048).Wait(t.Context()); !errors.Is(err, troupe.ErrResourceExhausted) {
		t.Errorf("got %v, want no room", err)
	}
	if err := ops.Concat(s, 0, ops.Reserve(s, row, 512), row).Wait(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestSampleRefusesWhatItCannotDrawFrom(t *testing.T) {
	f := enginetest.New(t)
	for want, in := range map[string][4]float64{
		"largest logit is NaN": {math.NaN(), 1, 1, 0}, "largest logit is -Inf": {math.Inf(-1), 1, 1, 0},
		"temperature": {0, -1, 1, 0}, "top-p": {0, 1, 2, 0}, "draw": {0, 1, 1, 1},
	} {
		picked := ops.Sample(f.S, ops.Const(f.S, tensor.Vector(in[:1])), ops.Scalar(f.S, in[1]), ops.Scalar(f.S, in[2]), ops.Scalar(f.S, in[3]))
		if err := picked.Wait(f.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", in, err, want)
		}
	}
}
