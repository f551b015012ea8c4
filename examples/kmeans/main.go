// Kmeans clusters points that are spread over ranks. Each rank sees only its
// own shard, and one all-reduce an iteration keeps their centroids equal.
//
//	go run ./examples/kmeans -ranks 4 -k 8 -points 100000
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"

	"gonum.org/v1/gonum/mat"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

const (
	dimensions = 3
	maxPoints  = 10_000_000
	maxK       = 1000
)

func main() {
	ranks := flag.Int("ranks", 4, "how many ranks share the points")
	k := flag.Int("k", 8, "how many clusters to find")
	points := flag.Int("points", 100_000, "how many points to generate")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "kmeans: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *ranks, *k, *points)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kmeans:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, ranks, k, n int) error {
	switch {
	case k < 1 || k > maxK:
		return fmt.Errorf("-k %d: it must be between 1 and %d", k, maxK)
	case n < max(k, ranks) || n > maxPoints:
		return fmt.Errorf("-points %d: it must be at least -k and -ranks, and at most %d", n, maxPoints)
	}
	found, err := cluster(ctx, blobs(n, k), k, ranks)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d generated points on %d ranks, %d iterations\n", n, ranks, found.iterations)
	for i, count := range found.counts {
		fmt.Fprintf(out, "%8.3f %8.0f points\n", found.centroids.RawRowView(i), count)
	}
	return nil
}

// cluster deals out the rows of points, which must be at least as many as ranks.
func cluster(ctx context.Context, points *mat.Dense, k, ranks int) (found clusters, err error) {
	eng, err := troupe.New()
	if err != nil {
		return found, err
	}
	defer eng.Close()
	group, err := eng.NewGroup(ranks)
	if err != nil {
		return found, err
	}
	n, dims := points.Dims()
	err = group.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
		shard := points.Slice(share(n, r.ID(), ranks), share(n, r.ID()+1, ranks), 0, dims).(*mat.Dense)
		mine, err := kmeans(ctx, r, shard, k)
		if r.ID() == 0 {
			found = mine
		}
		return err
	})
	return found, err
}

// blobs scatters n points round k centres, the same way every time.
func blobs(n, k int) *mat.Dense {
	random := rand.New(rand.NewPCG(1, 2))
	centres := mat.NewDense(k, dimensions, nil)
	centres.Apply(func(int, int, float64) float64 { return 40*random.Float64() - 20 }, centres)
	points := mat.NewDense(n, dimensions, nil)
	points.Apply(func(i, j int, _ float64) float64 { return centres.At(share(k, i, n), j) + random.NormFloat64() }, points)
	return points
}

// share returns total*part/parts, whose product may not fit a 32-bit int.
func share(total, part, parts int) int { return int(int64(total) * int64(part) / int64(parts)) }
