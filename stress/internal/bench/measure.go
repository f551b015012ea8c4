package bench

import (
	"context"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/collectives"
)

// The method is that of the peers' drivers. A batch is calls back to back, timed
// by the slowest rank, and the figure is the median batch's time for one call.
const (
	batchTime  = 20 * time.Millisecond
	minBatches = 5
	// maxSamples bounds the calls that are timed one by one, for the p99.
	maxSamples = 1 << 16
)

func (s *settings) measure(ctx context.Context, r *collectives.Rank, w workload) (row, error) {
	wrong, err := w.check(ctx)
	if err != nil {
		return row{}, err
	}
	t := &timer{ctx: ctx, rank: r, call: w.call}
	if s.rewrite {
		t.call = func(ctx context.Context) error { w.rewrite(); return w.call(ctx) }
	}
	calls := 1
	// Two long batches in a row end the warming up, so that one stall cannot.
	for long := 0; long < 2 && t.err == nil; {
		if long++; t.batch(calls) < min(batchTime, s.duration)*7/10 {
			long, calls = 0, 2*calls
		}
	}
	var batches []time.Duration
	for spent := time.Duration(0); (len(batches) < minBatches || spent < s.duration) && t.err == nil; {
		batches = append(batches, t.batch(calls))
		spent += batches[len(batches)-1]
	}
	p99 := t.p99(min(calls*minBatches, maxSamples))
	if t.err != nil {
		return row{}, t.err
	}
	total := []int{wrong}
	if err := collectives.AllReduce(ctx, r, total, total, collectives.Sum); err != nil {
		return row{}, err
	}
	slices.Sort(batches)
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	return row{Bytes: w.bytes, Count: w.count, Median: micros(batches[len(batches)/2]) / float64(calls), P99: micros(p99), Wrong: total[0]}, nil
}

// A timer gives every rank the same times, so that all make the same calls. It
// does nothing after an error.
type timer struct {
	ctx  context.Context
	rank *collectives.Rank
	call func(context.Context) error
	err  error
}

func (t *timer) lineUp() {
	if t.err == nil {
		t.err = collectives.Barrier(t.ctx, t.rank)
	}
}

func (t *timer) slowest(mine time.Duration) time.Duration {
	times := []int64{int64(mine)}
	if t.err == nil {
		t.err = collectives.AllReduce(t.ctx, t.rank, times, times, collectives.Max)
	}
	return time.Duration(times[0])
}

func (t *timer) batch(calls int) time.Duration {
	t.lineUp()
	start := time.Now()
	for i := 0; i < calls && t.err == nil; i++ {
		t.err = t.call(t.ctx)
	}
	return t.slowest(time.Since(start))
}

// p99 has calls of its own, since reading the clock would slow the batches.
func (t *timer) p99(calls int) time.Duration {
	times := make([]time.Duration, calls)
	t.lineUp()
	for i := 0; i < calls && t.err == nil; i++ {
		start := time.Now()
		t.err = t.call(t.ctx)
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return t.slowest(times[calls*99/100])
}
