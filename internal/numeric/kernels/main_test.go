package kernels

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

// eachVariant runs f once with each variant that this CPU can run, the twins first.
func eachVariant[T interface{ Run(string, func(T)) bool }](t T, f func(T)) {
	defer func(best *variant) { active = best }(active)
	for _, active = range variants() {
		t.Run(active.name, f)
	}
}

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// lengths reach each loop of each kernel, alone and together.
var lengths = []int{0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 127, 129, 171, 300}

var (
	nan32    = float32(math.NaN())
	inf32    = float32(math.Inf(1))
	negZero  = float32(math.Copysign(0, -1))
	specials = []float32{
		0, negZero, 1, -1, inf32, -inf32, nan32, math.MaxFloat32, -math.MaxFloat32,
		math.SmallestNonzeroFloat32, -math.SmallestNonzeroFloat32, 1e-39, 6e-8, 65504,
	}
)

// guarded copies s to a random alignment between guard bytes, and fails the
// test at its end if they have changed.
func guarded[T any](t *testing.T, rng *rand.Rand, s []T) []T {
	const guard, margin = 0xa5, 128
	size := binary.Size(*new(T))
	start := margin + rng.IntN(16)*size
	return elem.Slice[T](guardedBytes(t, elem.Bytes(s), start, margin, guard))
}

func guardedBytes(t *testing.T, b []byte, before, after int, guard byte) []byte {
	all := elem.Alloc(before + len(b) + after)
	fence := slices.Repeat([]byte{guard}, max(before, after))
	copy(all, fence[:before])
	copy(all[before:], b)
	copy(all[before+len(b):], fence)
	t.Cleanup(func() {
		if string(all[:before]) != string(fence[:before]) || string(all[before+len(b):]) != string(fence[:after]) {
			t.Errorf("a kernel wrote outside a slice of %d bytes", len(b))
		}
	})
	return all[before : before+len(b)]
}

// same reports whether a and b have the same bits, or are both NaN.
func same(a, b float32) bool {
	return math.Float32bits(a) == math.Float32bits(b) || a != a && b != b
}

func wantFloats(t *testing.T, what string, got, want []float32) {
	t.Helper()
	for i := range want {
		if !same(got[i], want[i]) {
			t.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(want), got[i], want[i])
		}
	}
}
