package runner

import (
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

const (
	tick = 50 * time.Millisecond
	// An iteration that is busy gets this many times the patience of an idle one.
	busyFactor    = 30
	progressTicks = int(5 * time.Second / tick)
	// grace is how long an iteration that is abandoned gets to clean up.
	grace = 2 * time.Second
)

// watch waits for the series to end, or gives it up. It counts the ticks that
// it has seen and never reads the clock, so that time in which the process was
// starved or suspended is not held against the engine.
func (s *series) watch(ended <-chan error) (finished bool, err error) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var watched *trial.Trial
	var advances int64
	var waited time.Duration
	for ticks := 1; ; ticks++ {
		select {
		case err := <-ended:
			return true, err
		case <-s.Interrupt:
			s.interrupted.Store(true)
			return false, s.abandon(ended)
		case <-ticker.C:
		}
		switch t := s.current.Load(); {
		case t != watched || t.Advances() != advances:
			watched, advances, waited = t, t.Advances(), 0
		case idle():
			waited += tick
		default:
			waited += tick / busyFactor
		}
		if waited >= s.Patience {
			err := hang(watched)
			_ = s.abandon(ended) // the hang has the trial's failure
			return false, err
		}
		if ticks%progressTicks == 0 {
			fmt.Fprintf(s.Progress, "%s: %d iterations, %d faults\n", s.scenario.Name, s.iterations.Load(), s.faults.Load())
		}
	}
}

// abandon ends the series, and returns the failure that it had by then.
func (s *series) abandon(ended <-chan error) error {
	s.abandoned.Store(true)
	t := s.current.Load()
	t.Abandon()
	select {
	case err := <-ended:
		return err
	case <-time.After(grace):
		return t.Failure()
	}
}

// idle reports whether no goroutine but the caller has work. One whose thread
// waits for a core counts as running.
func idle() bool {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()+samples[1].Value.Uint64() <= 1
}

func hang(t *trial.Trial) error {
	if err := t.Failure(); err != nil {
		return fmt.Errorf("%w\nand then the iteration hung\n%s", err, t.Waits())
	}
	return fmt.Errorf("the iteration hung\n%s", t.Waits())
}
