package kernels

import (
	"math"
	"slices"
	"testing"
)

func TestSum32AndMax32MatchModel(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		for _, n := range append(lengths, 2*piece+19) {
			for _, rarity := range []int{0, n + 1} {
				x := guarded(t, rng, randomFloats(rng, n, rarity))
				sum, largest := 0.0, math.Inf(-1)
				for _, v := range x {
					sum, largest = sum+float64(v), max(largest, float64(v))
				}
				if got := Sum32(x); ulpsFrom(got, sum) > 1 {
					t.Errorf("Sum32 of %d is %v, want %v", n, got, sum)
				}
				wantFloats(t, "Max32", []float32{Max32(x)}, []float32{float32(largest)})
			}
		}
	})
}

func TestSumAddsInItsTwinsOrder(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		for _, n := range lengths {
			x := randomFloats(rng, n, 0)
			for i := range x {
				x[i] *= float32(math.Ldexp(1, rng.IntN(40))) // so that even float64 rounds
			}
			if got, want := active.sum(x), sumGo(x); got != want {
				t.Errorf("the sum of %d is %v, want %v", n, got, want)
			}
		}
	})
}

func TestSum32DoesNotDrift(t *testing.T) {
	const n = 1 << 21
	x := slices.Repeat([]float32{0.1}, n)
	eachVariant(t, func(t *testing.T) {
		if got, want := Sum32(x), x[0]*n; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestMax32FindsTheWinnerAnywhere(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		for _, c := range []struct{ winner, rest float32 }{{nan32, inf32}, {-nan32, 1}, {0, negZero}, {negZero, -1}, {-1, -2}} {
			for i := range 77 {
				x := slices.Repeat([]float32{c.rest}, 77)
				x[i] = c.winner
				if got := Max32(x); !same(got, c.winner) {
					t.Fatalf("%v at %d among %v: got %v", c.winner, i, c.rest, got)
				}
			}
		}
	})
}
