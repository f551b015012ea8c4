package runner

import (
	"fmt"
	"runtime/metrics"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

const (
	tick = 50 * time.Millisecond
	// An iteration that is busy gets this many times the patience of an idle one.
	busyFactor    = 30
	progressTicks = int(5 * time.Second / tick)
	// After Ctrl-C, the iteration in progress gets this long to end.
	graceTicks = int(2 * time.Second / tick)
)

// watch waits for the series to end, or gives it up. It counts the ticks that
// it has seen and never reads the clock, so that time in which the process was
// starved or suspended is not held against the engine.
func (s *series) watch(ended <-chan error) (finished bool, err error) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var watched *trial.Trial
	var waited time.Duration
	for ticks, interrupted := 1, 0; interrupted < graceTicks; ticks++ {
		select {
		case err := <-ended:
			return true, err
		case <-s.Interrupt:
			s.interrupted.Store(true)
		case <-ticker.C:
		}
		switch t := s.current.Load(); {
		case t != watched:
			watched, waited = t, 0
		case idle():
			waited += tick
		default:
			waited += tick / busyFactor
		}
		if waited >= s.Patience {
			return false, hang(watched)
		}
		if ticks%progressTicks == 0 {
			fmt.Fprintf(s.Progress, "%s: %d iterations, %d faults\n", s.scenario.Name, s.iterations.Load(), s.faults.Load())
		}
		if s.interrupted.Load() {
			interrupted++
		}
	}
	return false, watched.Failure()
}

// idle reports whether no goroutine but the caller has work. One whose thread
// waits for a core counts as running.
func idle() bool {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()+samples[1].Value.Uint64() <= 1
}

func hang(t *trial.Trial) error {
	var text strings.Builder
	if err := t.Failure(); err != nil {
		fmt.Fprintf(&text, "%v\nand then ", err)
	}
	var stacks strings.Builder // first, since looking inside may wake what was stuck
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return fmt.Errorf("%sthe iteration hung\n%s\n%s", &text, t.Describe(), &stacks)
}
