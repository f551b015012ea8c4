// Package model computes, in plain Go, what the engine should answer.
package model

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// Length draws the length of a buffer: mostly short, and now and then long
// enough to be split among goroutines or sent in bulk.
func Length(d *trial.Dice) int {
	switch roll := d.IntN(64); {
	case roll == 0:
		return d.Between(30_000, 100_000)
	case roll < 8:
		return d.Between(100, 5000)
	}
	return d.IntN(20)
}

// Row returns a rank's input to the round of a seed. The values use every bit,
// so that a sum in the wrong order is a wrong sum.
func Row(seed uint64, rank, length int) []float32 {
	source := rand.NewPCG(seed, uint64(rank))
	row := make([]float32, length)
	for i := range row {
		row[i] = float32(int32(source.Uint64())) / (1 << 30)
	}
	return row
}

// Rows returns every rank's Row.
func Rows(seed uint64, ranks, length int) [][]float32 {
	rows := make([][]float32, ranks)
	for rank := range rows {
		rows[rank] = Row(seed, rank, length)
	}
	return rows
}

// Tree merges values in the documented order: pairwise, split at the largest
// power of two below their count.
func Tree[T any](values []T, merge func(a, b T) T) T {
	if len(values) == 1 {
		return values[0]
	}
	half := 1 << (bits.Len(uint(len(values)-1)) - 1)
	return merge(Tree(values[:half], merge), Tree(values[half:], merge))
}

// Reduce combines rows with Sum, Mean, Min or Max.
func Reduce(rows [][]float32, op collectives.Op) []float32 {
	result := slices.Clone(Tree(rows, func(a, b []float32) []float32 {
		merged := make([]float32, len(a))
		for i := range merged {
			switch op {
			case collectives.Min:
				merged[i] = min(a[i], b[i])
			case collectives.Max:
				merged[i] = max(a[i], b[i])
			default:
				merged[i] = a[i] + b[i]
			}
		}
		return merged
	}))
	if op == collectives.Mean {
		for i := range result {
			result[i] /= float32(len(rows))
		}
	}
	return result
}

// Difference says where two slices first differ.
func Difference[T comparable](got, want []T) string {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Sprintf("element %d of %d is %v, want %v", i, len(got), got[i], want[i])
		}
	}
	return fmt.Sprintf("got %d elements, want %d", len(got), len(want))
}
