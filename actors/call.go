package actors

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
)

// A call is something that is waited for, and ends once. Most are a message on its way to
// a handler. Others are a request to another process, a wait for room, or a call to many.
type call struct {
	ctx      context.Context // the caller's
	to       *address
	method   *method // set if a program made the call in this process
	work     work
	context  Context // if the actor is in this process
	remote   *remote // if the actor or the caller is in another
	seat     *seat   // in a call to a whole mesh
	parts    []*call // of a call to many
	weight   int32   // that it takes of the mailbox's limit
	tell     bool
	optional bool // some of its parts will do
	began    observe.Moment

	state atomic.Int32
	err   error // set before the state is over
	mu    sync.Mutex
	done  chan struct{} // made by the first to wait
	then  func(error)
}

// The states of a call.
const (
	open = iota
	ending
	over
)

// work is the part of a message that knows its types.
type work interface {
	// run calls the handler, and keeps its reply.
	run(state any, c *Context) error
}

// workFunc is work that has no reply.
type workFunc func(c *Context) error

func (f workFunc) run(_ any, c *Context) error { return f(c) }

// ownCall returns a message that an actor's system has for it.
func (a *cell) ownCall(ctx context.Context, w work) *call {
	c := &call{ctx: ctx, to: &a.address, work: w}
	c.context.cell, c.context.call = a, c
	return c
}

// deadline is that of a caller in another process, or zero.
func (c *call) deadline() time.Time {
	if c.remote == nil {
		return time.Time{}
	}
	return c.remote.deadline
}

func (c *call) isOver() bool { return c.state.Load() != open }

// end gives the call its outcome, unless it has one. The caller holds no lock, unless
// the call is a gate's ticket.
func (c *call) end(err error) bool {
	first := c.state.CompareAndSwap(open, ending)
	if first {
		c.publish(err)
	}
	return first
}

func (c *call) publish(err error) {
	if c.method != nil {
		if err != nil {
			err = c.explain(err)
		}
		if c.began != 0 {
			c.observe(err)
		}
	}
	c.err = err
	c.mu.Lock()
	c.state.Store(over)
	done, then := c.done, c.then
	c.mu.Unlock()
	if then != nil {
		then(err)
	}
	if done != nil {
		close(done)
	}
}

func (c *call) explain(err error) error {
	if _, ok := err.(echo); ok {
		mesh, _, _ := strings.Cut(c.to.name, "/")
		return fmt.Errorf("%s of the mesh %q: %w", c.method.name, mesh, err)
	}
	return fmt.Errorf("%s of actor %q: %w", c.method.name, c.to.name, err)
}

// afterwards has f called once the call has ended, which may be at once.
func (c *call) afterwards(f func(error)) {
	c.mu.Lock()
	if c.state.Load() == over {
		c.mu.Unlock()
		f(c.err)
		return
	}
	if before := c.then; before == nil {
		c.then = f
	} else {
		c.then = func(err error) { before(err); f(err) }
	}
	c.mu.Unlock()
}

// finish is end for a message that is done with its actor, whether or not it was handled.
func (c *call) finish(err error) {
	c.context.interrupt(errReturned)
	if c.seat == nil {
		c.end(err)
		return
	}
	c.end(c.seat.markEcho(err)) // first, so that the caller most often hears the cause before its echoes
	c.seat.leave(err)
}

// abandon tells whoever works on the call, and then ends it for its caller. So the cancel
// is ahead of the caller's next message.
func (c *call) abandon(cause error) {
	if c.state.CompareAndSwap(open, ending) {
		c.recall(cause)
		c.publish(cause)
	}
}

// giveUp abandons a call whose own context has ended. One to many says whom it still waited for.
func (c *call) giveUp() {
	if c.state.CompareAndSwap(open, ending) {
		cause := errs.FromContext(c.ctx)
		explained := c.nameUnanswered(cause)
		c.recall(cause)
		c.publish(explained)
	}
}

func (c *call) nameUnanswered(err error) error {
	const most = 8
	var names []string
	var method string
	for _, part := range c.parts {
		if !part.isOver() {
			names, method = append(names, strconv.Quote(part.to.name)), part.method.name
		}
	}
	if len(names) == 0 {
		return err
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprint("and ", len(names)-most, " more"))
	}
	return fmt.Errorf("%s had no reply from %s: %w", method, strings.Join(names, ", "), err)
}

func (c *call) recall(cause error) {
	switch {
	case c.parts != nil:
		if c.ctx.Err() == nil {
			cause = errs.New(context.Canceled, "cancelled with the rest of its call: %v", cause)
		}
		for _, part := range c.parts {
			part.abandon(cause)
		}
	case c.context.cell != nil:
		if c.ctx.Err() == nil {
			c.context.interrupt(cause)
		}
	case c.remote != nil:
		c.remote.link.cancel(c, cause)
	}
}

// followContext has the end of the caller's context abandon a call that nobody waits for yet.
func (c *call) followContext() {
	if c.ctx.Done() != nil {
		stop := context.AfterFunc(c.ctx, c.giveUp)
		c.afterwards(func(error) { stop() })
	}
}

// wait returns the call's error. If ctx ends first and is not the call's own, it returns
// that error, and the call goes on.
func (c *call) wait(ctx context.Context) error {
	if c.state.Load() == over {
		return c.err
	}
	c.mu.Lock()
	if c.state.Load() == over {
		c.mu.Unlock()
		return c.err
	}
	if c.done == nil {
		c.done = make(chan struct{})
	}
	done := c.done
	c.mu.Unlock()

	c.sleep(ctx, done)
	if c.state.Load() != over {
		if c.ctx.Err() != nil {
			c.giveUp()
		} else if !c.isOver() {
			return errs.FromContext(ctx)
		}
		<-done
	}
	return c.err
}
