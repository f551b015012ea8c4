package loops

import (
	"math"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/precise"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// The conformance suite checks every loop against a model. These tests cover the
// paths that only tensors too large for it would take.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func float32s(f func(i int) float32, shape ...int) Array {
	data := make([]float32, product(shape))
	for i := range data {
		data[i] = f(i)
	}
	return Array{elem.Float32, shape, elem.Bytes(data)}
}

func wave(i int) float32 { return float32(math.Sin(float64(i))) }

// junk marks what a loop has failed to write.
func junk(int) float32 { return -12345 }

func TestSoftmaxRowsDoNotDependOnChunks(t *testing.T) {
	for _, shape := range [][]int{{1000, 10}, {3, softmaxChunk + 1}} {
		classes := shape[1]
		in, out, row := float32s(wave, shape...), float32s(junk, shape...), float32s(junk, classes)
		Softmax(out, in, false)
		for at := 0; at < len(in.Data); at += 4 * classes {
			Softmax(row, Array{in.Type, row.Shape, in.Data[at:][:4*classes]}, false)
			if !slices.Equal(row.Data, out.Data[at:][:4*classes]) {
				t.Fatalf("shape %v: row %d differs from its own softmax", shape, at/4/classes)
			}
		}
	}
}

func TestLongSumsStayAccurate(t *testing.T) {
	const n = 1 << 18
	in := float32s(func(int) float32 { return 0.1 }, n, 2)
	for axes, length := range map[Axes]int{1: 2, 3: 1} {
		out := float32s(junk, length)
		Reduce(elem.Mean, out, in, axes)
		// Adding in order would be off by 2.5e-4.
		if got := values[float32](out)[0]; math.Abs(float64(got)-0.1) > 2e-7 {
			t.Errorf("axes %b: the mean of 0.1s is %v", axes, got)
		}
	}
}

func TestGELUByTableIsWithinAnUlp(t *testing.T) {
	var x []float32
	for bits := uint64(0); bits < 1<<32; bits += 1 << 15 {
		x = append(x, math.Float32frombits(uint32(bits)), math.Float32frombits(uint32(bits-1)))
	}
	got := make([]float32, len(x))
	for name, f := range map[string]Function{"GELU": {precise.GELU, GELU32}, "its slope": {precise.GELUSlope, GELUSlope32}} {
		f.Vector(got, x)
		for i, v := range x {
			want := float32(f.Of(float64(v)))
			if apart := int32(math.Float32bits(got[i]) - math.Float32bits(want)); (apart < -1 || apart > 1) && v == v || (v != v) != (got[i] != got[i]) {
				t.Fatalf("%s at %v is %v, want %v", name, v, got[i], want)
			}
		}
	}
}

func TestTransposeAcrossTiles(t *testing.T) {
	const rows, columns = 2*transposeTile + 3, transposeTile + 5
	out := float32s(junk, 2, columns, rows)
	Transpose(out, float32s(func(i int) float32 { return float32(i) }, 2, rows, columns), []int{0, 2, 1})
	for i, got := range values[float32](out) {
		if want := i/(rows*columns)*rows*columns + i%rows*columns + i/rows%columns; got != float32(want) {
			t.Fatalf("element %d came from %v, not %d", i, got, want)
		}
	}
}
