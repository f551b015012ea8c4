// Package model computes, in plain Go, what the engine should answer.
package model

import (
	"bytes"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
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

// A long row repeats itself, which makes it cheap. The period is a prime, so a
// chunk that lands in another's place still shows.
const period = 4099

// Row returns a rank's input to the round of a seed. The values use every bit,
// so that a sum in the wrong order is a wrong sum.
func Row(seed uint64, rank, length int) []float32 {
	source := rand.NewPCG(seed, uint64(rank))
	row := make([]float32, length)
	for i := range min(length, period) {
		row[i] = float32(int32(source.Uint64())) / (1 << 30)
	}
	return repeat(row)
}

// repeat fills a row from its first period.
func repeat(row []float32) []float32 {
	for done := period; done < len(row); done *= 2 {
		copy(row[done:], row[:done])
	}
	return row
}

// Same reports whether two rows have the same bits.
func Same(a, b []float32) bool { return bytes.Equal(elem.Bytes(a), elem.Bytes(b)) }

// Rows returns every rank's Row.
func Rows(seed uint64, ranks, length int) [][]float32 {
	rows := make([][]float32, ranks)
	for rank := range rows {
		rows[rank] = Row(seed, rank, length)
	}
	return rows
}

// tree merges values in the documented order: pairwise, split at the largest
// power of two below their count.
func tree[T any](ranks []int, value func(rank int) T, merge func(a, b T) T) T {
	if len(ranks) == 1 {
		return value(ranks[0])
	}
	half := 1 << (bits.Len(uint(len(ranks)-1)) - 1)
	return merge(tree(ranks[:half], value, merge), tree(ranks[half:], value, merge))
}

// Reduce combines rows with Sum, Mean, Min or Max.
func Reduce(rows [][]float32, op collectives.Op) []float32 {
	return reduce(UpTo(len(rows)), func(i int) []float32 { return slices.Clone(rows[i]) }, op)
}

// reduce overwrites the rows that it is given.
func reduce(ranks []int, row func(rank int) []float32, op collectives.Op) []float32 {
	result := tree(ranks, row, func(a, b []float32) []float32 {
		for i := range a {
			switch op {
			case collectives.Min:
				a[i] = min(a[i], b[i])
			case collectives.Max:
				a[i] = max(a[i], b[i])
			default:
				a[i] = a[i] + b[i]
			}
		}
		return a
	})
	if op == collectives.Mean {
		for i := range result {
			result[i] /= float32(len(ranks))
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
