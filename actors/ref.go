package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe/actors/internal/codec"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// A Ref is the address of an actor of type A, in this process or another. It lasts through
// restarts, and may be copied, and sent in a message.
type Ref[A any] struct {
	_       [0]func() // not comparable: compare names
	address *address
}

// An address never changes once a program has it.
type address struct {
	system  *System
	cell    *cell          // if the actor is known to be in this process
	process *peers.Process // nil means this one
	follows bool           // it is a member of a mesh, which the process's replacement has too
	id      uint64
	name    string
	typ     *actorType
	limit   int   // of its mailbox
	problem error // why there is no such actor
}

func (ad *address) check() error {
	switch {
	case ad != nil && ad.problem != nil:
		return ad.problem
	case ad == nil || ad.system == nil:
		return errNoRef
	}
	return nil
}

// locate returns the actor if it is in this process, and otherwise the link to its process.
func (ad *address) locate() (a *cell, l *link, err error) {
	if ad.cell != nil && !(ad.follows && ad.cell.dissolved.Load()) {
		return ad.cell, nil, nil
	}
	s := ad.system
	s.mu.Lock()
	defer s.mu.Unlock()
	if l, err = s.reach(ad.process, ad.follows); l == nil && err == nil {
		a, err = s.cellOf(ad.id)
	}
	if err != nil && ad.cell != nil { // it has no successor, and knows why it stopped
		return ad.cell, nil, nil
	}
	return a, l, err
}

// cellOf needs the lock.
func (s *System) cellOf(id uint64) (*cell, error) {
	if a := s.cells[id]; a != nil {
		return a, nil
	}
	return nil, ErrStopped
}

// Name returns the actor's full name.
func (r Ref[A]) Name() string {
	if r.address == nil {
		return ""
	}
	return r.address.name
}

// Stop stops the actor and its children, and waits until they have. The running handler's
// context ends, and the messages that wait fail with [ErrStopped]. To have those handled
// first, make a Call before. Stopping twice is harmless.
//
// If ctx ends, the stop goes on. In a handler of the actor or of one below it, Stop does
// not wait.
func (r Ref[A]) Stop(ctx context.Context) error {
	if err := errors.Join(r.address.check(), checkContext(ctx)); err != nil {
		return err
	}
	return r.address.beginStop(ctx)()
}

// beginStop does not wait, so that no member of a mesh holds up the stop of another.
func (ad *address) beginStop(ctx context.Context) (await func() error) {
	var asked *Future[answer]
	a, l, err := ad.locate()
	switch {
	case a != nil:
		a.stop(errStopCalled)
	case l != nil:
		asked = l.ask(ctx, request{Kind: stopRequest, ID: ad.id})
	}
	return func() error {
		if asked != nil {
			err = asked.wait(ctx)
		} else if a != nil && !a.isOrIsAbove(ad.system.handlerHere(ctx)) {
			_, err = a.awaitStop(ctx)
		}
		if err != nil && (ctx.Err() != nil || err == errClosed || !errors.Is(err, ErrStopped)) {
			return fmt.Errorf("stopping %q: %w", ad.name, err)
		}
		return nil
	}
}

var errStopCalled = stopped("Stop was called")

// Wait waits until the actor has stopped for good, and returns why: [ErrStopped], with the
// panic if there was one, or collectives.ErrPeerLost. If ctx ends first, it returns that error.
func (r Ref[A]) Wait(ctx context.Context) error { return r.address.wait(ctx) }

func (ad *address) wait(ctx context.Context) error {
	if err := errors.Join(ad.check(), checkContext(ctx)); err != nil {
		return err
	}
	a, l, err := ad.locate()
	switch {
	case a != nil && a.isOrIsAbove(ad.system.handlerHere(ctx)):
		err = ErrDeadlock
	case a != nil:
		var cause error
		if cause, err = a.awaitStop(ctx); err == nil {
			err = cause
		}
	case l != nil:
		err = l.awaitStop(ctx, ad.id)
	}
	return ad.explain(err)
}

// askAgain is the pause before a wait goes on over a new connection.
const askAgain = 50 * time.Millisecond

// awaitStop outlasts a connection that breaks, since the process may live. It gives up once
// that is off the roster, or has been out of reach for the limit of silence.
func (l *link) awaitStop(ctx context.Context, id uint64) error {
	s, peer, limit := l.system, l.peer, l.hello.Silence
	for reached := time.Now(); ; {
		_, err := l.ask(ctx, request{Kind: waitRequest, ID: id}).Wait(ctx)
		if l.answered.Load() {
			reached = time.Now()
		}
		if !calleeLost(ctx, err) || errors.Is(err, ErrStopped) || time.Since(reached) >= limit {
			return err
		}
		select {
		case <-time.After(askAgain):
		case <-ctx.Done():
			return errs.FromContext(ctx)
		}
		s.mu.Lock()
		l, err = s.reach(&peer, false)
		s.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

func (ad *address) explain(err error) error { return fmt.Errorf("actor %q: %w", ad.name, err) }

// A wireAddress is an address as it travels.
type wireAddress struct {
	Process    peers.Process
	Follows    bool
	ID         uint64
	Name, Type string
	Limit      int
}

func (ad *address) describe(self peers.Process) *wireAddress {
	if ad.process != nil {
		self = *ad.process
	}
	return &wireAddress{self, ad.follows, ad.id, ad.name, ad.typ.name, ad.limit}
}

func (r *Ref[A]) set(w *wireAddress) error {
	t := typeOf[A]()
	if err := t.checkIs(w.Name, w.Type); err != nil {
		return err
	}
	r.address = &address{process: &w.Process, follows: w.Follows, id: w.ID, name: w.Name, typ: t, limit: max(w.Limit, 1)}
	return nil
}

func (r Ref[A]) bind(s *System) {
	if ad := r.address; ad != nil && ad.system == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if ad.system = s; s.isSelf(ad.process, ad.follows) {
			ad.cell = s.cells[ad.id]
		}
	}
}

// MarshalBinary lets a Ref travel in a message. The bytes are of no other use.
func (r Ref[A]) MarshalBinary() ([]byte, error) {
	if r.address == nil {
		return nil, nil
	}
	if err := r.address.check(); err != nil {
		return nil, err
	}
	return codec.Encode(r.address.describe(r.address.system.lockedSelf()))
}

// UnmarshalBinary is the inverse of MarshalBinary.
func (r *Ref[A]) UnmarshalBinary(data []byte) error {
	if r == nil {
		return errs.Invalid("the Ref to decode into is nil")
	}
	if r.address = nil; len(data) == 0 {
		return nil
	}
	var w wireAddress
	if err := codec.Decode(data, &w, nil); err != nil {
		return err
	}
	return r.set(&w)
}
