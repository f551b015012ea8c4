package main

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/troupe-engine/troupe/collectives"
)

const maxIterations = 300

type clusters struct {
	centroids  *mat.Dense // one a row
	counts     []float64
	iterations int
}

// kmeans is Lloyd's algorithm, as one rank runs it. Every rank gets the same
// bits from a round, so all stop at the same iteration with the same result.
func kmeans(ctx context.Context, r *collectives.Rank, shard *mat.Dense, k int) (clusters, error) {
	centroids, err := farthestFirst(ctx, r, shard, k)
	if err != nil {
		return clusters{}, err
	}
	n, dims := shard.Dims()
	found := clusters{centroids: centroids, counts: make([]float64, k)}
	sums, moved := mat.NewDense(k, dims, nil), []float64{1}
	totals := [][]float64{sums.RawMatrix().Data, found.counts, moved}
	labels, distances := slices.Repeat([]int{-1}, n), make([]float64, k)

	for ; moved[0] > 0 && found.iterations < maxIterations; found.iterations++ {
		for _, total := range totals {
			clear(total)
		}
		for i := range n {
			point := shard.RawRowView(i)
			for c := range distances {
				distances[c] = floats.Distance(point, centroids.RawRowView(c), 2)
			}
			if nearest := floats.MinIdx(distances); nearest != labels[i] {
				labels[i] = nearest
				moved[0]++
			}
			floats.Add(sums.RawRowView(labels[i]), point)
			found.counts[labels[i]]++
		}
		if err := collectives.AllReduceMany(ctx, r, totals, totals, collectives.Sum, collectives.Step(found.iterations)); err != nil {
			return clusters{}, err
		}
		for c, count := range found.counts {
			if count > 0 { // an empty cluster stays where it is
				floats.ScaleTo(centroids.RawRowView(c), 1/count, sums.RawRowView(c))
			}
		}
	}
	return found, nil
}

// farthestFirst picks each starting centroid as the point farthest from those
// before it. A tie goes to the earliest point, so the sharding changes nothing.
func farthestFirst(ctx context.Context, r *collectives.Rank, shard *mat.Dense, k int) (*mat.Dense, error) {
	n, dims := shard.Dims()
	centroids, gaps := mat.NewDense(k, dims, nil), slices.Repeat([]float64{math.Inf(1)}, n)
	for c := range k {
		best, widest := floats.MaxIdx(gaps), make([]float64, r.Size())
		if err := collectives.AllGatherInto(ctx, r, widest, gaps[best:best+1]); err != nil {
			return nil, err
		}
		centroid := centroids.RawRowView(c)
		copy(centroid, shard.RawRowView(best))
		if err := collectives.Broadcast(ctx, r, centroid, floats.MaxIdx(widest)); err != nil {
			return nil, err
		}
		for i := range gaps {
			gaps[i] = min(gaps[i], floats.Distance(shard.RawRowView(i), centroid, 2))
		}
	}
	return centroids, nil
}
