// Package runner repeats scenarios, watches them for hangs and leaks, and
// reports how they did.
package runner

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// Config says how much to run.
type Config struct {
	// Duration is shared among the scenarios, and Iterations is for each. Zero
	// sets no limit.
	Duration   time.Duration
	Iterations int
	Seed       uint64 // of the first iteration; each later one adds 1
	Replicas   int
	FailFast   bool
	Verbose    bool
	// Patience is how long an iteration may lie idle before it counts as hung.
	Patience time.Duration
	// Deterministic scenarios leave GOMAXPROCS alone, and have a trace.
	Deterministic bool
	// Command starts the command line that repeats a failure.
	Command  string
	Progress io.Writer
	// Interrupt ends the run early.
	Interrupt <-chan os.Signal
}

// Run runs the scenarios in turn.
func Run(c Config, scenarios []trial.Scenario) *Report {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	report := &Report{Seed: c.Seed, Passed: true}
	began := time.Now()
	var trace uint64
	for i, scenario := range scenarios {
		s := &series{Config: c, scenario: scenario}
		if c.Duration > 0 {
			s.until = time.Now().Add((c.Duration - time.Since(began)) / shares(scenarios[i:]...) * shares(scenario))
		}
		row, sound := s.supervise()
		report.add(row)
		trace = trial.Mix(trace, s.trace.Load())
		if report.Interrupted = s.interrupted.Load(); report.Interrupted || !sound || c.FailFast && !report.Passed {
			break
		}
	}
	if c.Deterministic {
		report.Trace = fmt.Sprintf("%016x", trace)
	}
	return report
}

func shares(scenarios ...trial.Scenario) (n time.Duration) {
	for _, s := range scenarios {
		if n++; s.Slow {
			n++
		}
	}
	return n
}

// A series is the iterations of one scenario.
type series struct {
	Config
	scenario trial.Scenario
	until    time.Time

	current                atomic.Pointer[trial.Trial]
	iterations, faults     atomic.Int64
	trace                  atomic.Uint64
	interrupted, abandoned atomic.Bool
}

// supervise runs the series. sound says that the process is fit for another,
// as it is not after a hang or a leak.
func (s *series) supervise() (row Row, sound bool) {
	began := time.Now()
	fmt.Fprintf(s.Progress, "%s: %s\n", s.scenario.Name, s.scenario.About)
	before := Measure()
	s.current.Store(s.newTrial(s.Seed))
	ended := make(chan error, 1)
	go func() { ended <- s.iterate() }()
	sound, err := s.watch(ended)

	seed, count := s.current.Load().Seed, int64(1)
	if sound {
		if leak := before.Restored(); leak != nil {
			if sound = false; err == nil {
				err, seed, count = leak, s.Seed, s.iterations.Load()
			}
		}
	}
	row = Row{Name: s.scenario.Name, Iterations: s.iterations.Load(), Faults: s.faults.Load(), Seconds: time.Since(began).Seconds()}
	if sound {
		row.Figures = s.current.Load().Figures
	}
	if err != nil {
		row.Failures, row.Error = 1, err.Error()
		row.Repeat = fmt.Sprintf("%s -run '^%s$' -seed %d -iterations %d", s.Command, row.Name, seed, count)
		fmt.Fprintf(s.Progress, "FAIL %s: %s\nrepeat with: %s\n", row.Name, row.Error, row.Repeat)
	}
	return row, sound
}

func (s *series) newTrial(seed uint64) *trial.Trial {
	t := trial.New(seed, s.Replicas)
	if s.Verbose {
		t.Log = s.Progress
	}
	return t
}

// iterate stops at the first failure, and runs at least once.
func (s *series) iterate() error {
	for t := s.current.Load(); ; s.current.Store(t) {
		if s.abandoned.Load() { // it may have missed this trial
			return nil
		}
		if !s.Deterministic {
			// Changing it stops the world, so it holds for a run of seeds.
			runtime.GOMAXPROCS(trial.Pick(trial.NewDice(t.Seed/16), 1, 2, 3, 4, 8, runtime.NumCPU()))
		}
		err := t.Run(s.scenario.Run)
		done := s.iterations.Add(1)
		s.faults.Add(t.Faults())
		// How many seeds fit in a duration varies, and the trace must not.
		if done == 1 || s.Duration == 0 {
			s.trace.Store(trial.Mix(s.trace.Load(), t.Trace))
		}
		if err != nil || s.abandoned.Load() || s.scenario.Once || done == int64(s.Iterations) || s.Duration > 0 && time.Now().After(s.until) {
			return err
		}
		t = s.newTrial(t.Seed + 1)
	}
}
