//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var loadTime = flag.Duration("load", testenv.Size(time.Second, 300*time.Millisecond), "how long each load lasts; a full test takes 60s")

const clients = 64

// roomy sheds no load. While the service waits for a CPU, the requests of clients
// that have hung up collect in its backlog, and each then takes a place for a moment.
const roomy = "-in-flight=1024"

// A load is clients that search without a pause. A third hang up part of the way
// through a search. They give the longest timeout, to leave a busy machine room.
type load struct {
	answers, hangUps atomic.Int64
	latest, longest  atomic.Int64 // times to an answer
	stop             func()
}

func (s *service) startLoad(missing ...int) *load {
	var stopped atomic.Bool
	var running sync.WaitGroup
	l := &load{stop: func() { stopped.Store(true); running.Wait() }}
	s.Cleanup(l.stop)
	l.latest.Store(int64(maxTimeout / 2))
	for client := range testenv.Size(clients, clients/4) {
		running.Go(func() {
			for !stopped.Load() {
				if err := l.search(s, randomQuery(maxTimeout), client%3 == 2, missing); err != nil {
					s.Error(err)
					stopped.Store(true)
				}
			}
		})
	}
	return l
}

func (l *load) search(s *service, q *query, hangsUp bool, missing []int) error {
	stay := patience
	if hangsUp {
		stay = rand.N(time.Duration(l.latest.Load()))
	}
	ctx, cancel := context.WithTimeout(context.Background(), stay)
	defer cancel()
	began := time.Now()
	err := s.search(ctx, q, missing...)
	took := int64(time.Since(began))
	switch {
	case hangsUp && errors.Is(err, context.DeadlineExceeded):
		l.hangUps.Add(1)
		return nil
	case err == nil:
		l.answers.Add(1)
		l.latest.Store(took)
		for old := l.longest.Load(); took > old && !l.longest.CompareAndSwap(old, took); {
			old = l.longest.Load()
		}
	}
	return err
}

func (l *load) String() string {
	return fmt.Sprintf("%d answers, the slowest in %v, and %d hang-ups", l.answers.Load(), time.Duration(l.longest.Load()), l.hangUps.Load())
}

// hasMetric reports whether a series whose line has all of parts is above zero.
func (s *service) hasMetric(parts ...string) bool {
	return slices.ContainsFunc(strings.Split(s.get("/metrics"), "\n"), func(line string) bool {
		return !strings.HasSuffix(line, " 0") && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

// levelsOff watches a load for loadTime, and then stops it. Samples are noisy, so
// it compares the least of the last few with the most of the first few.
func (s *service) levelsOff(l *load, idle []usage) {
	const samples, few = 9, 3
	const heapSlack, goroutineSlack, workers = 2 << 20, 4 * clients, 32
	goroutines, heaps := make([][]int, s.processes), make([][]int, s.processes)
	for range samples {
		if s.Failed() {
			s.FailNow()
		}
		time.Sleep(*loadTime / samples)
		for rank, u := range s.measure() {
			goroutines[rank], heaps[rank] = append(goroutines[rank], u.goroutines), append(heaps[rank], u.heap>>10)
		}
	}
	l.stop()
	s.Log(l)
	growth := func(series []int) int { return slices.Min(series[samples-few:]) - slices.Max(series[:few]) }
	for rank := range s.processes {
		s.Logf("process %d: goroutines %v; live heap in KiB %v", rank, goroutines[rank], heaps[rank])
		if growth(goroutines[rank]) > goroutineSlack || growth(heaps[rank])<<10 > heapSlack {
			s.Errorf("process %d keeps growing", rank)
		}
	}
	s.client.CloseIdleConnections()
	s.until("the goroutines of the searches ended", func() bool {
		now := s.measure()
		for rank := range now {
			if now[rank].goroutines > idle[rank].goroutines+workers {
				return false
			}
		}
		return true
	})
}

func TestAnswersAreExactUnderLoad(t *testing.T) {
	testenv.Slow(t)
	inOneAndThreeProcesses(t, func(s *service) {
		idle := s.measure()
		l := s.startLoad()
		s.until("a hang-up cancelled a round", func() bool {
			return s.Failed() || l.answers.Load() > testenv.Size[int64](4*clients, clients) && s.hasMetric("troupe_round_failures_total", `error_type="canceled"`)
		})
		s.levelsOff(l, idle)
		if !s.hasMetric("troupe_op_duration_seconds_count", `troupe_op_name="MatMul"`, `troupe_device_name="PARALLEL:0"`) {
			s.Error("the metrics have no product on a parallel device")
		}
	}, roomy, fmt.Sprint("-quorum=", testShards)) // or a shard that a busy machine slows would be left out
}

func TestAStalledShardIsLeftOutAndNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel() // it mostly waits
	namesIt := regexp.MustCompile(`(?s)id="rounds".*search.*<strong>rank 2</strong>.*id="devices".*id="problems".*search.*<strong>rank 2</strong>.*id="recent"`)
	test := func(t *testing.T, processes int) {
		t.Parallel()
		s := start(t, processes, roomy, "-stall", "2")
		idle := s.measure()
		l := s.startLoad(2)
		s.until("an answer came", func() bool { return s.Failed() || l.answers.Load() > 0 })
		s.until("the page named the shard", func() bool { return s.Failed() || namesIt.MatchString(s.get("/debug/troupe")) })
		s.levelsOff(l, idle)
		if longest := time.Duration(l.longest.Load()); longest > maxTimeout {
			s.Errorf("%v, with a deadline of %v", l, maxTimeout)
		}
		if !s.hasMetric("troupe_round_absences_total", `troupe_round_awaited_rank="2"`) {
			s.Error("the metrics do not name the shard")
		}
	}
	t.Run("one process", func(t *testing.T) { test(t, 1) })
	t.Run("three processes", func(t *testing.T) { test(t, 3) })
}
