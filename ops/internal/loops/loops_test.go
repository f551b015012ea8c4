package loops

import (
	"math"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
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
	return Array{Type: elem.Float32, Shape: shape, Data: elem.Bytes(data)}
}

func wave(i int) float32 { return float32(math.Sin(float64(i))) }

// junk marks what a loop has failed to write.
func junk(int) float32 { return -12345 }

func TestLongSumsStayAccurate(t *testing.T) {
	const n = 1 << 18
	in := float32s(func(int) float32 { return 0.1 }, n, 2)
	for axes, length := range map[Axes]int{1: 2, 3: 1} {
		out := float32s(junk, length)
		Reduce(nil, elem.Mean, out, in, axes)
		// Adding in order would be off by 2.5e-4.
		if got := values[float32](out)[0]; math.Abs(float64(got)-0.1) > 2e-7 {
			t.Errorf("axes %b: the mean of 0.1s is %v", axes, got)
		}
	}
}
