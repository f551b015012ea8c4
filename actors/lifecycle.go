package actors

import (
	"context"
	"fmt"
	"io"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Receive gets the actor's messages from Proto.Actor, and the steps of its life.
func (a *cell) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *call:
		a.handle(m)
	case *actor.Started:
		a.setEnding(false)
		a.closeState() // the children of its last life have stopped by now
		a.construct()
	case *actor.Restarting, *actor.Stopping:
		a.setEnding(true)
		a.dropWatches()
	case *actor.Terminated:
		a.notice(m.Who)
	case *actor.Stopped:
		a.closeState()
		a.forget()
	}
}

func (a *cell) setEnding(ending bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ending = ending
}

func (a *cell) handle(c *call) {
	if err := c.context.interrupted(); err != nil {
		c.finish(err)
		return
	}
	returned := false
	defer func() {
		if !returned {
			err := errs.Crashed(recover())
			c.finish(err)
			a.crash(err)
		}
	}()
	err := c.context.conclude(c.work.run(a.state, &c.context))
	returned = true
	c.finish(err)
}

// isolate runs a user's code on a goroutine of its own, since a runtime.Goexit must not cut
// short what Proto.Actor is doing.
func (a *cell) isolate(what string, f func() error) error {
	return errs.Isolate(what, func() error {
		defer a.system.workers.enlist(&a)()
		return f()
	})
}

func (a *cell) construct() {
	c, awaited := a.firstStart, a.firstStart != nil
	if !awaited {
		c = a.ownCall(context.Background(), nil)
	}
	a.firstStart, a.crashed = nil, false
	a.mu.Lock()
	a.running, c.context.restarts = c, a.restarts
	err := a.cause
	a.mu.Unlock()
	if err == nil {
		err = a.isolate("the constructor", func() (err error) {
			a.state, err = a.registration.start(&c.context, a.args)
			return c.context.conclude(err)
		})
	}
	switch {
	case err != nil && awaited:
		a.stop(stopped("it did not start: %w", err))
	case err != nil:
		a.crash(fmt.Errorf("starting: %w", err))
	}
	c.finish(err)
}

// closing marks the call that stands for the Close of a user's value. It is never run.
type closing struct{ work }

func (a *cell) closeState() {
	closer, ok := a.state.(io.Closer)
	if a.state = nil; !ok {
		return
	}
	c := a.ownCall(context.Background(), closing{}) // so that its waits count as the actor's
	a.mu.Lock()
	a.running = c
	a.mu.Unlock()
	if err := a.isolate("Close", closer.Close); err != nil {
		a.system.logger.Warn("closing an actor failed", "actor", a.name, "error", err)
	}
	c.finish(nil)
}

// stop does not wait. The caller holds no lock.
func (a *cell) stop(cause error) {
	if a.refuse(cause) {
		a.system.proto.Root.Stop(a.pid)
	}
}

// forget frees the name of an actor that has stopped.
func (a *cell) forget() {
	if p := a.parent; p != nil {
		p.mu.Lock()
		delete(p.children, a)
		p.mu.Unlock()
	}
	s := a.system
	s.mu.Lock()
	if s.names[a.name] == a {
		delete(s.names, a.name)
	}
	// A member stays for as long as its mesh, so that callers learn why it stopped.
	if s.cells[a.id] == a && s.meshes[a.meshID()] == nil {
		delete(s.cells, a.id)
	}
	a.mu.Lock()
	waits := a.onFinish
	a.finished, a.args, a.onFinish = true, nil, nil
	a.mu.Unlock()
	s.mu.Unlock()
	for c := range waits {
		c.end(nil)
	}
	s.living.Done()
}

// awaitStop returns why the actor stopped, or else why the wait ended. The wait can be part
// of a deadlock, and so is a call like any other.
func (a *cell) awaitStop(ctx context.Context) (cause, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.finished {
		return a.cause, nil
	}
	c := a.untilFinished(ctx)
	a.mu.Unlock()
	err = c.wait(ctx)
	a.mu.Lock()
	if delete(a.onFinish, c); err != nil {
		return nil, err
	}
	return a.cause, nil
}

// untilFinished returns a call that ends once the actor has stopped. It needs the lock.
func (a *cell) untilFinished(ctx context.Context) *call {
	if a.onFinish == nil {
		a.onFinish = map[*call]struct{}{}
	}
	c := a.ownCall(ctx, nil)
	a.onFinish[c] = struct{}{}
	return c
}

// isOrIsAbove reports whether a cannot stop before handler, which may be nil, has returned.
func (a *cell) isOrIsAbove(handler *Context) bool {
	if handler == nil {
		return false
	}
	for below := handler.cell; below != nil; below = below.parent {
		if below == a {
			return true
		}
	}
	return false
}

func (a *cell) current() *call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.running
}
