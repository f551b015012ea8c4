package devices

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file runs a program: the nodes that a compiled function has on a device.
// It reaches each replica as one opMessage. A replica that comes to a collective
// leaves its actor free, and one more message brings it back. So does one that
// pauses for other streams.

var _ dispatch.Host = (*device)(nil)

func (d *device) RunsPrograms() bool { return d.onlyCPUs }

func (d *device) ReplicaType() string {
	first := d.replicas[0].deviceType()
	for _, r := range d.replicas {
		if r.deviceType() != first {
			return parallelType
		}
	}
	return first
}

// A run is what a program adds to its job.
type run struct {
	program  dispatch.Program
	replicas []runner
	rounds   []programRound
	levels   []*job // never started: they only tell ranks
}

// A runner is one replica's progress. Only that replica's actor changes it.
type runner struct {
	*opMessage
	frame dispatch.Frame
	round int // the next one

	since time.Time     // of this turn, or of this pause
	turn  time.Duration // how long it may keep others waiting, at most
}

// longestTurn is how long the programs on a device together keep a stream waiting,
// apart from the op at which each stops.
const longestTurn = 10 * time.Millisecond

// A programRound is a collective op's own job, whose messages are never sent: each
// replica does its part when its frame gets there.
type programRound struct {
	parent *job
	node   string
	job    *job
}

// startRun names all of a program's rounds, as its call is issued.
func (j *job) startRun(r dispatch.Request) error {
	d, program := j.device, r.Traits.Body.(dispatch.Program)
	j.run = &run{program: program, replicas: make([]runner, len(d.replicas)), rounds: make([]programRound, len(program.Rounds()))}
	for i := range j.messages {
		if m := &j.messages[i]; !m.device.isParallel() {
			m.long, j.run.replicas[m.replica].opMessage = !program.Short(), m
		}
	}
	r.Inputs, r.Outputs = 1, 1
	for _, call := range program.Levels() {
		r.Op, r.Attrs, r.Traits = call.Op, call.Attrs, &opcore.Traits{Leveled: true}
		level, err := d.NewJob(r)
		if err != nil {
			return fmt.Errorf("%s: %w", j.call.Op.Name(), err)
		}
		j.run.levels = append(j.run.levels, level.(*job))
	}
	call := r.Span
	for i, round := range program.Rounds() {
		own := &j.run.rounds[i]
		own.parent, own.node = j, round.Node
		r.Op, r.Attrs, r.Traits, r.Sink = round.Call.Op, round.Call.Attrs, round.Traits, own
		if call != nil {
			r.Span = call.Of(round.ID)
		}
		made, err := d.NewJob(r)
		if err != nil {
			return own.explain(err)
		}
		own.job = made.(*job)
		own.job.SetInput(0, newParallelValue(len(d.replicas)))
		if err := own.job.prepare(); err != nil {
			return own.explain(err)
		}
	}
	return nil
}

func (m *opMessage) begin() error {
	r := &m.job.run.replicas[m.replica]
	r.frame = m.job.run.program.Begin(func(i int) *tensor.Tensor { return m.input(i).(*tensor.Tensor) })
	return r.advance(longestTurn)
}

// advance runs to the next round or pause, or to the end.
func (r *runner) advance(turn time.Duration) error {
	if r.long {
		r.since, r.turn = time.Now(), turn
	}
	if r.isProfiled() {
		defer r.device.profiler.leave()
	}
	input, err := r.frame.Advance(&r.job.scope, r)
	if err == dispatch.ErrPaused {
		r.since = time.Now()
		r.device.actor.Send(continuation{r})
		return nil
	}
	if err != nil {
		return err
	}
	if input == nil {
		r.frame.End(func(i int, t *tensor.Tensor) { r.setOutput(i, t) })
		r.frame = nil
		r.finish()
		return nil
	}
	round := r.job.run.rounds[r.round].job
	r.round++
	if s, ok := round.sink.(*observedSink); ok && r.replica == 0 {
		s.begin()
	}
	round.inputs[0].(*parallelValue).components[r.replica] = input
	m := &round.messages[r.index]
	m.long = true // the program has already chosen between sender and worker
	if err := r.join(m); err != nil {
		m.blame(err)
	} else if r.long {
		r.poll(round, input)
	}
	return nil
}

func (r *runner) join(m *opMessage) error {
	r.device.runner.Use(r.frame)
	defer r.device.runner.Use(nil)
	return m.work(r.device)
}

// poll reads the network until the actor has a message, which is usually the round's
// result. The worker would otherwise spin just as long, while a reader is woken for it.
func (r *runner) poll(round *job, input *tensor.Tensor) {
	if network, ok := round.rounds[round.teams.places[r.replica].team].(groups.Poller); ok {
		network.Poll(&r.job.scope, len((*dense.Tensor)(input).Bytes()), func() bool { return r.device.actor.Queued() > 0 })
	}
}

func (r *runner) Live() bool { return r.job.live() }

func (r *runner) TurnIsOver() bool {
	if !r.long {
		return false
	}
	others := r.device.actor.OtherLanes(r.job.lane)
	return others > 0 && time.Since(r.since) >= min(r.turn, longestTurn/time.Duration(others))
}

func (r *runner) Enter(op *ops.Op) *cores.Pool {
	if r.isProfiled() {
		return r.device.profiler.enter(op)
	}
	return r.device.set.cores
}

func (r *runner) Budget() *dense.Budget { return r.device.set.budget }

func (r *runner) Rank(level int) (rank, replicas int) {
	if level == 0 {
		return r.rank()
	}
	return r.job.run.levels[level-1].messages[r.index].rank()
}

// Finish is the round's dispatch.Sink.
func (r *programRound) Finish(outputs []value, err error) (forgotten bool) {
	if err != nil {
		r.parent.fail(r.explain(err))
		return false
	}
	output := outputs[0]
	r.job.inputs[0], r.job.outputs[0] = nil, nil // the job outlasts its tensors
	for i := range r.parent.run.replicas {
		replica := &r.parent.run.replicas[i]
		replica.device.actor.Send(resumption{replica, componentOf(output, i).(*tensor.Tensor)})
	}
	return false
}

func (r *programRound) explain(err error) error {
	return fmt.Errorf("%s: node %q: %w", r.parent.call.Op.Name(), r.node, err)
}

func (m resumption) handle() {
	m.frame.Resume(m.output)
	if !m.Live() {
		return
	}
	if err := m.advance(longestTurn); err != nil {
		m.blame(err)
	}
}

// The turn after a pause is only as long as the pause was. Otherwise a stream
// that issues small ops one by one would wait a whole turn for each.
func (m continuation) handle() {
	runtime.Gosched() // whoever the pause has served is queued on this thread, and helpers may fill the others
	if !m.Live() {
		return
	}
	if err := m.advance(time.Since(m.since)); err != nil {
		m.blame(err)
	}
}

// abortRounds is job.abortRounds for every round that has not ended, whether or
// not a replica has come to it.
func (r *run) abortRounds(cause error, done func(error)) {
	var mu sync.Mutex
	var first error
	aborting := len(r.rounds) + 1
	leave := func(err error) {
		mu.Lock()
		first = cmp.Or(first, err)
		aborting--
		last := aborting == 0
		mu.Unlock()
		if last {
			done(first)
		}
	}
	for i := range r.rounds {
		round := &r.rounds[i]
		if !round.job.claim() {
			leave(nil)
			continue
		}
		round.job.halt(cause)
		round.job.abortRounds(cause, func(err error) {
			if err != nil {
				err = round.explain(err)
			}
			leave(err)
		})
	}
	leave(nil)
}
