// Package trial holds what a scenario of the stress binary is given: seeded
// choices, a place to report to, and engines that a hang report can look into.
package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A Scenario is one kind of trial.
type Scenario struct {
	Name, About string
	Run         func(t *Trial)
	Once        bool // no seed changes it, so one iteration is enough
	Slow        bool // its iterations take long, so it gets a double share of a run's time
}

// A Trial is one iteration of a scenario. Its Dice belong to the goroutine that
// runs the scenario; the rest is safe for concurrent use.
type Trial struct {
	*Dice
	Seed uint64
	// Replicas is how many ranks or replicas to use, at least 1.
	Replicas int
	// Trace is set by a deterministic scenario to the hash of all that happened.
	Trace uint64
	// Figures is what a scenario has measured, for the report.
	Figures fmt.Stringer
	// Log, unless nil, takes a line for each event.
	Log io.Writer

	ctx              context.Context
	cancel           context.CancelFunc
	faults, advances atomic.Int64
	abandoned        atomic.Bool
	tasks            sync.WaitGroup

	mu       sync.Mutex
	failure  error
	cleanups []func()
	watches  []func() (waits, goroutines string)
}

// New returns the trial of a seed. If replicas is 0 the seed chooses from 2 to 8.
func New(seed uint64, replicas int) *Trial {
	t := &Trial{Dice: NewDice(seed), Seed: seed}
	if t.Replicas = t.Between(2, 8); replicas > 0 {
		t.Replicas = replicas
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Run runs a scenario, waits for its goroutines, cleans up, and returns the
// first failure.
func (t *Trial) Run(scenario func(t *Trial)) error {
	t.Go(func() { scenario(t) })
	t.tasks.Wait()
	for i := len(t.cleanups) - 1; i >= 0; i-- {
		t.cleanups[i]()
	}
	t.cancel()
	return t.Failure()
}

// Context ends when the trial has failed, so that what waits gives up.
func (t *Trial) Context() context.Context { return t.ctx }

// Go runs f on a goroutine that the trial waits for. So does the result.
func (t *Trial) Go(f func()) (wait func()) {
	done := make(chan struct{})
	t.tasks.Go(func() {
		defer close(done)
		errs.Guard(func() error { f(); return nil }, func(err error) { t.OK(err, "the scenario") })
	})
	return func() { <-done }
}

// Each runs f on n goroutines, each with dice of its own, and waits for them.
func (t *Trial) Each(n int, f func(i int, d *Dice)) { t.EachWith(t.Dice, n, f) }

// EachWith is Each for a goroutine that has other dice than the trial's.
func (t *Trial) EachWith(parent *Dice, n int, f func(i int, d *Dice)) {
	waits := make([]func(), n)
	for i := range waits {
		d := parent.Fork()
		waits[i] = t.Go(func() { f(i, d) })
	}
	for _, wait := range waits {
		wait()
	}
}

// Cleanup has f called when the scenario has ended, the last added first.
func (t *Trial) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

// Watch adds to what is printed if the trial hangs.
func (t *Trial) Watch(describe func() (waits, goroutines string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watches = append(t.watches, describe)
}

// Waits says who waits for whom, and then lists the goroutines.
func (t *Trial) Waits() string {
	var waits string
	goroutines := Goroutines() // first, since looking inside may wake what was stuck
	t.mu.Lock()
	watches := t.watches
	t.mu.Unlock()
	for _, describe := range watches {
		w, g := describe()
		waits, goroutines = waits+w, goroutines+g
	}
	return waits + "\n" + goroutines
}

// Goroutines returns the stacks of this process, with equal ones counted.
func Goroutines() string {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder does not fail
	return stacks.String()
}

// Await returns once done does, or the trial has failed. It is for a state that no event
// announces. If that never comes the process lies idle, and the trial counts as hung.
func (t *Trial) Await(done func() bool) {
	for pause := 100 * time.Microsecond; !done() && t.ctx.Err() == nil; pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
	}
}

// Advance says that a long trial is not stuck.
func (t *Trial) Advance() { t.advances.Add(1) }

// Advances counts the calls of Advance.
func (t *Trial) Advances() int64 { return t.advances.Load() }

// Abandon tells the trial to give up, and keeps no failure from now on.
func (t *Trial) Abandon() {
	t.abandoned.Store(true)
	t.cancel()
}

// Injected counts n faults.
func (t *Trial) Injected(n int) { t.faults.Add(int64(n)) }

// Faults returns how many were injected.
func (t *Trial) Faults() int64 { return t.faults.Load() }

// Fault counts a fault, and returns an error that no other fault matches. Nor is
// its text, which is all that crosses a process, part of another's.
func (t *Trial) Fault() error { return fmt.Errorf("injected fault (%d)", t.faults.Add(1)) }

// Failf fails the trial. Only the first failure is kept: the rest are its echoes.
func (t *Trial) Failf(format string, args ...any) {
	t.mu.Lock()
	if t.failure == nil && !t.abandoned.Load() {
		t.failure = fmt.Errorf(format, args...)
	}
	t.mu.Unlock()
	t.cancel()
}

// Failure returns the first failure so far, or nil.
func (t *Trial) Failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}

// OK fails the trial unless err is nil.
func (t *Trial) OK(err error, what string) bool {
	if err != nil {
		t.Failf("%s failed with no fault injected: %w", what, err)
	}
	return err == nil
}

// Caused fails the trial unless err matches one of causes. A nil among them
// allows success.
func (t *Trial) Caused(err error, what string, causes ...error) bool {
	for _, cause := range causes {
		if errors.Is(err, cause) {
			return true
		}
	}
	t.Failf("%s ended with %v, want one of %v", what, err, causes)
	return false
}

// Mix adds a value to a trace.
func Mix(trace, value uint64) uint64 { return (trace<<7 | trace>>57 ^ value) * 0x9e3779b97f4a7c15 }
