package collectives_test

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/collectives"
)

// BenchmarkAmongBusyGoroutines sums one number among goroutines that compete for the
// cores with twice as many others, by AllReduce and on plain channels in turn. Its
// x-channels is our rate over theirs. An iteration takes 200 ms, so give -benchtime 50x.
func BenchmarkAmongBusyGoroutines(b *testing.B) {
	const pause = 200 * time.Microsecond
	for _, load := range []struct {
		name string
		turn func()
	}{
		{"idle", nil},
		{"spinning", func() { work(pause) }},
		{"napping", func() { work(pause); time.Sleep(pause) }},
	} {
		for _, size := range []int{2, 8} {
			b.Run(fmt.Sprintf("%s/ranks=%d", load.name, size), func(b *testing.B) {
				defer keepBusy(load.turn)()
				var ours, plain rate
				viaGroup, viaChannels := sumInGroup(b, size), sumOnChannels(size)
				for b.Loop() {
					ours.measure(size, viaGroup)
					plain.measure(size, viaChannels)
				}
				b.ReportMetric(ours.nanos(), "ns/op")
				b.ReportMetric(plain.nanos(), "channel-ns/op")
				b.ReportMetric(plain.nanos()/ours.nanos(), "x-channels")
			})
		}
	}
}

func work(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
	}
}

func keepBusy(turn func()) (stop func()) {
	var stopped atomic.Bool
	var busy sync.WaitGroup
	for i := 0; turn != nil && i < 2*runtime.GOMAXPROCS(0); i++ {
		busy.Go(func() {
			for !stopped.Load() {
				turn()
			}
		})
	}
	return func() { stopped.Store(true); busy.Wait() }
}

// A summer is one rank's side of a round: it sets buf, of one element, to the sum of all.
type summer func(rank int, buf []int64)

func sumInGroup(b *testing.B, size int) summer {
	_, g := newGroup(b, size)
	ctx, ranks := b.Context(), make([]*collectives.Rank, size)
	for i := range ranks {
		ranks[i] = g.Rank(i)
	}
	return func(rank int, buf []int64) {
		if err := collectives.AllReduce(ctx, ranks[rank], buf, buf, collectives.Sum); err != nil {
			b.Error(err)
			buf[0] = 1
		}
	}
}

// sumOnChannels has rank 0 collect the numbers, and hand out their sum.
func sumOnChannels(size int) summer {
	in, out := make(chan int64, size), make([]chan int64, size)
	for i := range out {
		out[i] = make(chan int64, 1)
	}
	return func(rank int, buf []int64) {
		if rank > 0 {
			in <- buf[0]
			buf[0] = <-out[rank]
			return
		}
		for range size - 1 {
			buf[0] += <-in
		}
		for _, c := range out[1:] {
			c <- buf[0]
		}
	}
}

type rate struct {
	rounds int
	spent  time.Duration
}

func (r *rate) nanos() float64 { return float64(r.spent) / float64(r.rounds) }

// measure runs rounds for about 100 ms. They sum the votes to stop, so that all ranks do at once.
func (r *rate) measure(size int, sum summer) {
	var vote atomic.Int64
	defer time.AfterFunc(100*time.Millisecond, func() { vote.Store(1) }).Stop()
	var ranks sync.WaitGroup
	start := time.Now()
	for rank := range size {
		ranks.Go(func() {
			buf, rounds := make([]int64, 1, 16), 0 // on cache lines of its own
			for ; buf[0] == 0; rounds++ {
				buf[0] = vote.Load()
				sum(rank, buf)
			}
			if rank == 0 {
				r.rounds += rounds
			}
		})
	}
	ranks.Wait()
	r.spent += time.Since(start)
}
