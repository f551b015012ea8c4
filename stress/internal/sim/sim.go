// Package sim runs the product's own state machines, those of packages round,
// netround and membership, on one thread with a seeded network and clock. The
// same seed gives the same events, so a failure replays exactly.
//
// The simulation stands in for what surrounds the machines: the connections,
// the callers and the keeper's probes.
package sim

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

const (
	heartbeatLimit = 2 * time.Second
	// A call that has not ended after this much simulated time never will.
	horizon = 5 * time.Minute
)

// smallLimits are within reach of a script.
var smallLimits = round.Limits{Scopes: 4096, Abandoned: 4096, Unattended: 1024, Remembered: 512}

// Scenarios lists the simulations.
func Scenarios() []trial.Scenario {
	return []trial.Scenario{
		{Name: "sim-table", About: "rounds in one process, with cancels, mismatches, quorums and scopes", Run: simulateTable},
		{Name: "sim-rounds", About: "the same across processes, in shared memory and on a network that delays and reorders", Run: simulateRounds},
		{Name: "sim-cluster", About: "the same while processes crash, freeze, close, join and are cut off", Run: simulateCluster},
		{Name: "sim-requests", About: "requests to some or all ranks, while others are stuck, absent or do not read", Run: simulateRequests},
		{Name: "sim-rolling", About: "requests with a quorum while shards crash, freeze, drain, join and are cut off", Run: simulateRolling},
		{Name: "sim-scale", About: "all-reduce among 2 to 1,024 ranks: steps, messages and bytes", Run: simulateScale, Once: true},
	}
}

type sim struct {
	*trial.Trial
	clock

	latency   time.Duration // the most that a message usually takes
	lockstep  bool          // every message takes just that, and all else no time
	throttled bool          // a sender of bulk data waits until it has been taken
	// patient processes close only when all are done, and are first searched for leftovers.
	patient        bool
	lastGeneration int
	newScript      func(size int) *script
	whenDone       func(*node) // if set, it takes the place of their closing

	limits round.Limits
	unread func(rank int) bool // if set, it says whose process has stopped reading

	perHost    int // how many processes in a row share memory, or 0
	boardsFrom int // as in netround.Config
	slotShare  int // the bytes of a slot for each rank

	processes   []*process // the first keeps the membership
	running     int
	rollingJob  *rollingJob // or nil
	generations []*generation
	coroutines  []func()

	hostile   bool // processes are disturbed
	disturbed bool // one has been
	activity  int  // calls and messages so far
	ambushes  []int
}

func newSim(t *trial.Trial) *sim {
	s := &sim{Trial: t, throttled: t.OneIn(2), lastGeneration: 1, limits: smallLimits}
	s.latency = trial.Pick(t.Dice, 100*time.Microsecond, 2*time.Millisecond, 8*time.Millisecond)
	s.newScript = func(size int) *script { return drawMainScript(t, size) }
	return s
}

func simulateRounds(t *trial.Trial) {
	s := newSim(t)
	s.patient = t.OneIn(2)
	s.drawHosts()
	s.found(s.drawLayout())
	s.run()
}

func simulateCluster(t *trial.Trial) {
	s := newSim(t)
	s.hostile, s.lastGeneration = true, t.Between(1, 3)
	s.drawHosts()
	s.found(s.drawLayout())
	s.run()
}

// drawLayout returns how many ranks each process holds.
func (s *sim) drawLayout() (locals []int) {
	most, even := trial.Pick(s.Dice, 1, 1, 1, 2, 3, s.Replicas), s.OneIn(2)
	for left := s.Replicas; left > 0; left -= locals[len(locals)-1] {
		local := min(most, left)
		if !even {
			local = s.Between(1, local)
		}
		locals = append(locals, local)
	}
	return locals
}

func (s *sim) run() {
	defer func() {
		for _, stop := range s.coroutines {
			stop()
		}
	}()
	for s.running > 0 && s.Context().Err() == nil {
		if !s.step(horizon) {
			s.Failf("the simulation hung\n%s", s.describe())
		}
	}
	for _, g := range s.generations {
		g.judge(g.script, false)
	}
}

func (s *sim) describe() string {
	var b strings.Builder
	for _, p := range s.processes {
		switch {
		case p.stopped:
		case p.node == nil || p.node.closed:
			fmt.Fprintf(&b, "process %d waits for the next generation\n", p.ID)
		default:
			state := p.node.machine.Snapshot()
			state.Size = p.node.size
			b.WriteString(state.String())
		}
	}
	return b.String()
}

// upTo draws a time below limit.
func (s *sim) upTo(limit time.Duration) time.Duration { return time.Duration(s.Int64N(int64(limit))) }

// delay draws a message's time on the way.
func (s *sim) delay() time.Duration {
	switch {
	case s.lockstep:
		return s.latency
	case s.OneIn(16):
		return s.upTo(4 * s.latency)
	}
	return s.upTo(s.latency)
}

// record adds something that happened, and when, to the trace.
func (s *sim) record(who int, what []byte) {
	for _, v := range [...]uint64{uint64(s.now), uint64(who), uint64(crc32.ChecksumIEEE(what))} {
		s.Trace = trial.Mix(s.Trace, v)
	}
}

// note is record for text, which is also logged.
func (s *sim) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	s.record(0, []byte(text))
	s.log("%s", text)
}

func (s *sim) log(format string, args ...any) {
	if s.Log != nil {
		fmt.Fprintf(s.Log, "%12v %s\n", s.now, fmt.Sprintf(format, args...))
	}
}

// A wire is one direction of a connection. It keeps order, and loses nothing
// until it is cut.
type wire struct {
	from, to *process
	last     time.Duration
	cut      bool
}

func (w *wire) carry(deliver func()) {
	s := w.from.sim
	w.last = max(w.last, max(s.now, w.from.healsAt, w.to.healsAt)+s.delay())
	s.after(w.last-s.now, func() {
		if !w.cut {
			w.to.run(deliver)
		}
	})
}
