package remote

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/control"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// A clientState is what a worker keeps for one client, with the actor that owns it.
type clientState struct {
	worker  *Worker
	actor   messaging.Ref
	pipe    *pipe
	teams   *clientTeams
	running *goroutines
	account account
	lanes   uint64 // keeps its streams apart from those of other clients
	closing atomic.Bool
	ended   chan struct{}

	mu        sync.Mutex
	collected chan struct{} // set while the client is collecting

	// The actor's alone.
	devices    map[string]dispatch.Device // nil before the hello
	table      map[uint64]*slot
	operations map[uint64]*operation
	next       uint64 // no order has had this number, or a higher one
	movers     map[uint64]*tensorMover
}

// A callback is a message to a clientState's actor from its own goroutines and jobs.
type callback func()

func (callback) Route() messaging.Route { return messaging.Route{Short: true, Exempt: true} }
func (callback) Fail(error)             {}

func newClientState(w *Worker, link *control.Link, serial uint64) (s *clientState, err error) {
	s = &clientState{
		worker: w, pipe: newPipe(link, clientActor, helloLimit), running: newGoroutines(),
		teams: newClientTeams(newToken(), w.credentials, w.engine.Rounds(), helloLimit), lanes: serial << 40, ended: make(chan struct{}),
		table: map[uint64]*slot{}, operations: map[uint64]*operation{}, movers: map[uint64]*tensorMover{},
	}
	s.account = account{memory: &w.memory, pipe: s.pipe}
	s.actor, err = w.engine.Rounds().System.Spawn("client", s.receive)
	return s, err
}

// run sends until the client is gone, and then clears up.
func (s *clientState) run() {
	defer close(s.ended)
	if err := s.pipe.run(s.running.ctx); err != nil {
		s.running.stop(err)
	}
	cause := context.Cause(s.running.ctx)
	s.worker.engine.Logger().Debug("a client has gone", "cause", cause)
	s.pipe.link.Close(cause)
	s.actor.Stop()

	// From here on, this goroutine has the actor's state.
	s.closing.Store(true)
	for _, op := range s.operations {
		if op.job != nil {
			op.job.Cancel(cause)
		}
	}
	s.teams.close(cause)
	s.running.wait()
	for _, m := range s.movers {
		m.close()
	}
	s.table, s.operations = nil, nil
	s.account.close()
}

func (s *clientState) tell(f func()) { s.actor.Send(callback(f)) }

func (s *clientState) receive(m messaging.Message) {
	switch m := m.(type) {
	case callback:
		m()
	case *control.Message:
		if err := s.pipe.read(m.Body, s.handle); err != nil {
			s.running.stop(err)
		}
	}
}

func (s *clientState) handle(kind uint64, r *reader) {
	if s.running.ctx.Err() != nil || (kind == helloRecord) != (s.devices == nil) {
		r.fail()
		return
	}
	switch kind {
	case helloRecord:
		s.hello(r)
	case orderRecord:
		s.begin(r)
	case supplyRecord:
		op, input, from := s.operations[r.uint()], r.upTo(maxRecord), r.source()
		if op != nil && r.err == nil && !op.supply(input, &from) {
			r.fail()
		}
	case cancelRecord:
		if op, cause := s.operations[r.uint()], r.error(); op != nil {
			op.cancel(cmp.Or(cause, context.Canceled))
		}
	case releaseRecord:
		s.release(r.uint())
	case teamRecord:
		if id, runs := r.uint(), r.runs(); r.err == nil {
			if _, err := s.teams.add(id, runs); err != nil {
				s.running.stop(err)
			}
		}
	case forgetRecord:
		s.forget(r.uint(), cmp.Or(r.error(), errMalformed))
	case collectedRecord:
		s.hasCollected()
	case pingRecord:
		s.pipe.say(pongRecord)
	default:
		r.fail()
	}
}

func (s *clientState) hello(r *reader) {
	heartbeat, timeout := time.Duration(r.uint()), time.Duration(r.uint())
	if heartbeat < time.Millisecond || timeout < 0 {
		r.fail()
		return
	}
	s.pipe.limit.Store(int64(heartbeat))
	s.teams.rounds.Timeout, s.teams.heartbeat = timeout, heartbeat
	set := s.worker.engine.Devices()
	names := set.Leaves()
	s.devices = map[string]dispatch.Device{}
	for _, name := range names {
		s.devices[name], _ = set.Find(name) // no local device is ever removed
	}
	s.pipe.post(func(w *writer) {
		w.uint(welcomeRecord)
		w.uint(s.worker.listener.ID())
		w.uint(s.teams.token)
		w.uint(s.worker.host)
		w.count(len(names))
		for _, name := range names {
			w.string(name)
		}
	})
}

func (s *clientState) forget(token uint64, cause error) {
	s.teams.forget(token, cause)
	if m := s.movers[token]; m != nil {
		m.close()
		delete(s.movers, token)
	}
}

func (s *clientState) moverTo(p peer) *tensorMover {
	if s.movers[p.token] == nil {
		s.movers[p.token] = newTensorMover(p, s.worker.credentials, s.teams.heartbeat)
	}
	return s.movers[p.token]
}

func (s *clientState) askToCollect() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.collected == nil {
		s.collected = make(chan struct{})
		// By way of the actor, so that it follows the answers that are due.
		s.running.spawn(func() { s.tell(func() { s.pipe.say(collectRecord) }) })
	}
	return s.collected
}

func (s *clientState) hasCollected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.collected != nil {
		close(s.collected)
		s.collected = nil
	}
}
