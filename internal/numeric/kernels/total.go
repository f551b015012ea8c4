package kernels

import "math"

// Sum32 returns the sum of x, accumulated in float64 and rounded once. The sum
// of nothing is 0.
func Sum32(x []float32) float32 {
	var total float64
	inPieces(len(x), func(lo, hi int) { total += active.sum(input(x, lo, hi)) })
	return float32(total)
}

// Max32 returns the largest element of x by Go's max, so a NaN wins. It returns
// -Inf if x is empty.
func Max32(x []float32) float32 {
	largest := float32(math.Inf(-1))
	inPieces(len(x), func(lo, hi int) { largest = max(largest, active.max(input(x, lo, hi))) })
	return largest
}

// sumGo adds in the order of the assembly: whole rows of 16 into 16 lanes, the
// lanes by halves, and then the rest one by one.
func sumGo(x []float32) float64 {
	var lanes [16]float64
	for ; len(x) >= len(lanes); x = x[len(lanes):] {
		for i := range lanes {
			lanes[i] += float64(x[i])
		}
	}
	for half := len(lanes) / 2; half > 0; half /= 2 {
		for i := range half {
			lanes[i] += lanes[i+half]
		}
	}
	total := lanes[0]
	for _, v := range x {
		total += float64(v)
	}
	return total
}

func maxGo(x []float32) float32 {
	largest := float32(math.Inf(-1))
	for _, v := range x {
		largest = max(largest, v)
	}
	return largest
}
