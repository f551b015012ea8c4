package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"gonum.org/v1/gonum/mat"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func find(t *testing.T, points *mat.Dense, k, ranks int) clusters {
	t.Helper()
	found, err := cluster(t.Context(), points, k, ranks)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestAnyRanksFindWhatOneFinds(t *testing.T) {
	points := blobs(2003, 4)
	want := find(t, points, 7, 1) // more clusters than blobs, so that it takes many iterations
	if want.iterations < 10 || want.iterations == maxIterations {
		t.Fatalf("one rank took %d iterations", want.iterations)
	}
	for _, ranks := range []int{2, 3, 8, 17} {
		got := find(t, points, 7, ranks)
		if !mat.EqualApprox(got.centroids, want.centroids, 1e-12) || !slices.Equal(got.counts, want.counts) || got.iterations != want.iterations {
			t.Errorf("%d ranks found %v, and one found %v", ranks, mat.Formatted(got.centroids), mat.Formatted(want.centroids))
		}
	}
}

func TestSmallCases(t *testing.T) {
	for _, c := range []struct{ points, centroids, counts []float64 }{
		{points: []float64{0, 10, 2, 12, 1, 14}, centroids: []float64{1, 12}, counts: []float64{3, 3}},
		{points: []float64{5, 5}, centroids: []float64{5, 5}, counts: []float64{2, 0}},
	} {
		for ranks := 1; ranks <= len(c.points); ranks++ {
			got := find(t, mat.NewDense(len(c.points), 1, c.points), 2, ranks)
			if !mat.EqualApprox(got.centroids, mat.NewDense(2, 1, c.centroids), 1e-12) || !slices.Equal(got.counts, c.counts) {
				t.Errorf("%v on %d ranks: got %v and %v", c.points, ranks, got.centroids.RawMatrix().Data, got.counts)
			}
		}
	}
}

func TestRunPrintsEachCluster(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, 3, 2, 100); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); !strings.HasPrefix(got, "100 generated points on 3 ranks") || strings.Count(got, " 50 points\n") != 2 {
		t.Errorf("got %q", got)
	}
}

func TestFailuresAreReported(t *testing.T) {
	for says, args := range map[string][3]int{"0 ranks": {0, 2, 10}, "-k 0": {2, 0, 10}, "-points 3": {4, 2, 3}, "-points -1": {-2, 2, -1}} {
		if err := run(t.Context(), io.Discard, args[0], args[1], args[2]); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%v: got error %v, want one that says %q", args, err, says)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := run(cancelled, io.Discard, 2, 2, 10); !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v after a cancel", err)
	}
}
