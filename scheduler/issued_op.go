package scheduler

import (
	"slices"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// An issuedOp is an op that a stream took. It points only to the ops that wait
// for it, and once it has ended only to its outputs, so a handle keeps no
// history alive.
type issuedOp struct {
	queue    *queue
	device   dispatch.Device // nil if the op was refused
	kind     opcore.Kind
	stateful bool
	varies   opcore.Varies
	half     bool // an output may hold 16-bit floats
	foreign  bool // waits for an op of another stream
	// identity is that of a collective's round, or else of the variable that the
	// op made or took its outputs from.
	identity *opcore.Identity

	// Guarded by the queue's lock.
	phase      phase
	blockers   int32 // inputs, and the turn, that it still waits for
	order      uint64
	prev, next *issuedOp
	job        dispatch.Job
	dependents []edge
	wake       chan struct{}
	site       *opcore.Site

	// Fixed once done is set.
	done    atomic.Bool
	failure *failure
	output  dispatch.Value
	more    *[]dispatch.Value // the outputs after the first

	handle [1]ops.Handle // spares Dispatch an allocation
}

// Whoever takes an op out of waiting must see to it that it is settled.
type phase uint8

const (
	waiting phase = iota
	started       // its job will finish it
	doomed        // it will never start
)

// An edge leads one output to an input of the op that waits for it.
type edge struct {
	to            *issuedOp
	input, output int32
}

// turnEdge is the input of an edge that passes on the stateful turn.
const turnEdge = -1

type source struct {
	op   *issuedOp
	edge edge
}

// Finish is the dispatch.Sink.
func (t *issuedOp) Finish(outputs []dispatch.Value, err error) (forgotten bool) {
	if err != nil {
		t.failure = &failure{err: locatable(err), owner: t.queue}
	} else {
		t.output = outputs[0]
		if len(outputs) > 1 {
			more := slices.Clone(outputs[1:])
			t.more = &more
		}
	}
	t.settle()
	return !t.queue.cancelling.Load()
}

// promise tells the job at the end of e that t's job will give its input.
func (t *issuedOp) promise(to dispatch.Ahead, e edge) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	if t.job != nil {
		to.Expect(int(e.input), t.job, int(e.output))
	}
}

// feed has e followed when t has ended, which may be now.
func (t *issuedOp) feed(e edge) {
	t.queue.mu.Lock()
	done := t.done.Load()
	if !done {
		t.dependents = append(t.dependents, e)
	}
	t.queue.mu.Unlock()
	if done && t.follow(e) {
		e.to.settle()
	}
}

// settle ends t, whose outcome is set, and every op that fails with it. It
// loops, since a chain of failures can be as long as all the pending work.
func (t *issuedOp) settle() {
	var few [4]*issuedOp
	for ending := append(few[:0], t); len(ending) > 0; {
		t := ending[len(ending)-1]
		ending = ending[:len(ending)-1]
		if t.phase == doomed {
			t.job.Abandon(t.failure.err)
		}
		dependents, successor := t.retire()
		for _, e := range dependents {
			if t.follow(e) {
				ending = append(ending, e.to)
			}
		}
		if successor != nil && t.follow(edge{to: successor, input: turnEdge}) {
			ending = append(ending, successor)
		}
	}
}

// retire publishes t's outcome, and returns what was waiting for it.
func (t *issuedOp) retire() (dependents []edge, successor *issuedOp) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.failure != nil {
		t.sign(t.site)
		q.failures.add(t.failure)
	}
	t.done.Store(true)
	if t.wake != nil {
		close(t.wake)
	}
	dependents = t.dependents
	t.job, t.dependents, t.wake, t.site = nil, nil, nil, nil
	return dependents, q.remove(t)
}

// follow passes t's outcome along e, and starts the op there if that was all
// it waited for. It reports whether that op has failed, and must be settled.
func (t *issuedOp) follow(e edge) (failed bool) {
	to, q := e.to, e.to.queue
	q.mu.Lock()
	job := to.job
	switch {
	case to.phase != waiting:
		job = nil
	case e.input != turnEdge && t.failure != nil:
		to.phase, to.failure, failed = doomed, t.failure.within(q), true
	default:
		if e.input != turnEdge {
			job.SetInput(int(e.input), t.Output(int(e.output)))
		}
		if to.blockers--; to.blockers > 0 {
			job = nil
		} else if cause := q.interruption(); cause != nil && !to.endsCall() {
			to.phase, to.failure, failed = doomed, &failure{err: cause, owner: q}, true
		} else {
			to.phase = started
		}
	}
	q.mu.Unlock()
	if job != nil && !failed {
		job.Start()
	}
	return failed
}
