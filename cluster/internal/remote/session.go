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

// A session is what a worker keeps for one client.
type session struct {
	worker  *Worker
	actor   messaging.Ref
	pipe    *pipe
	league  *league
	crew    *crew
	account account
	lanes   uint64 // keeps its streams apart from those of other clients
	closing atomic.Bool
	ended   chan struct{}

	mu        sync.Mutex
	collected chan struct{} // set while the client is collecting

	// The actor's alone.
	devices    map[string]dispatch.Device // nil before the hello
	host       dispatch.Device
	table      map[uint64]*slot
	operations map[uint64]*operation
	next       uint64 // no order has had this number, or a higher one
	ferries    map[uint64]*ferry
}

// A chore is a message from the session's own goroutines and jobs.
type chore func()

func (chore) Route() messaging.Route { return messaging.Route{Short: true, Exempt: true} }
func (chore) Fail(error)             {}

func newSession(w *Worker, link *control.Link, serial uint64) (s *session, err error) {
	s = &session{
		worker: w, pipe: newPipe(link, clientActor, helloLimit), crew: newCrew(),
		league: newLeague(newToken(), w.credentials, w.engine.Rounds()), lanes: serial << 40, ended: make(chan struct{}),
		table: map[uint64]*slot{}, operations: map[uint64]*operation{}, ferries: map[uint64]*ferry{},
	}
	s.account = account{memory: &w.memory, pipe: s.pipe}
	s.actor, err = w.engine.Rounds().System.Spawn("session", s.receive)
	return s, err
}

// live sends until the session ends, and then clears up.
func (s *session) live() {
	defer close(s.ended)
	if err := s.pipe.run(s.crew.ctx); err != nil {
		s.crew.dismiss(err)
	}
	cause := context.Cause(s.crew.ctx)
	s.worker.engine.Logger().Debug("a client's session has ended", "cause", cause)
	s.pipe.link.Close(cause)
	s.actor.Stop()

	// From here on, this goroutine has the actor's state.
	s.closing.Store(true)
	for _, op := range s.operations {
		if op.job != nil {
			op.job.Cancel(cause)
		}
	}
	s.league.close(cause)
	s.crew.running.Wait()
	for _, f := range s.ferries {
		f.close()
	}
	s.table, s.operations = nil, nil
	s.account.close()
}

func (s *session) tell(f func()) { s.actor.Send(chore(f)) }

func (s *session) receive(m messaging.Message) {
	switch m := m.(type) {
	case chore:
		m()
	case *control.Letter:
		if err := s.pipe.read(m.Body, s.handle); err != nil {
			s.crew.dismiss(err)
		}
	}
}

func (s *session) handle(kind uint64, r *reader) {
	if s.crew.ctx.Err() != nil || (kind == helloRecord) != (s.devices == nil) {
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
			if _, err := s.league.add(id, runs); err != nil {
				s.crew.dismiss(err)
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

func (s *session) hello(r *reader) {
	heartbeat, timeout := time.Duration(r.uint()), time.Duration(r.uint())
	if heartbeat < time.Millisecond || timeout < 0 {
		r.fail()
		return
	}
	s.pipe.limit.Store(int64(heartbeat))
	s.league.rounds.Timeout = timeout
	set := s.worker.engine.Devices()
	names := set.Leaves()
	s.devices = map[string]dispatch.Device{}
	for _, name := range names {
		s.devices[name], _ = set.Find(name) // no local device is ever removed
	}
	s.host = s.devices[names[0]]
	s.pipe.post(func(w *writer) {
		w.uint(welcomeRecord)
		w.uint(s.worker.listener.ID())
		w.uint(s.league.token)
		w.count(len(names))
		for _, name := range names {
			w.string(name)
		}
	})
}

func (s *session) forget(token uint64, cause error) {
	s.league.forget(token, cause)
	if f := s.ferries[token]; f != nil {
		f.close()
		delete(s.ferries, token)
	}
}

func (s *session) ferryTo(p peer) *ferry {
	if s.ferries[p.token] == nil {
		s.ferries[p.token] = newFerry(p, s.worker.credentials)
	}
	return s.ferries[p.token]
}

func (s *session) askToCollect() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.collected == nil {
		s.collected = make(chan struct{})
		// By way of the actor, so that it follows the answers that are due.
		s.crew.spawn(func() { s.tell(func() { s.pipe.say(collectRecord) }) })
	}
	return s.collected
}

func (s *session) hasCollected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.collected != nil {
		close(s.collected)
		s.collected = nil
	}
}
