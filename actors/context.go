package actors

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/scheduler"
)

// A Context is what a handler or a constructor gets. As a context.Context it has the
// caller's deadline. It ends when the caller cancels, when the actor is stopped, and when
// the handler returns.
type Context struct {
	_ [0]func() // not comparable, so that any field can be added

	cell     *cell
	call     *call
	restarts int32

	touched atomic.Bool // cause or made is set
	mu      sync.Mutex
	cause   error      // why it has ended, unless that is the caller's context
	made    *madeLater // nil for a handler that asks for none of it
}

// madeLater is the part of a Context that would slow the smallest calls down.
type madeLater struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	stream *scheduler.Stream
	waits  []*wait // that the handler is in
}

func (c *Context) usable() bool { return c != nil && c.cell != nil }

// make needs the lock.
func (c *Context) make() *madeLater {
	if c.made != nil {
		return c.made
	}
	c.touched.Store(true)
	m := new(madeLater)
	m.ctx, m.cancel = context.WithCancelCause(c.call.ctx)
	if deadline := c.call.deadline(); !deadline.IsZero() {
		if isTimeout(c.cause) {
			deadline = time.Now()
		}
		var stopTimer func()
		m.ctx, stopTimer = context.WithDeadline(m.ctx, deadline)
		cancel := m.cancel
		m.cancel = func(cause error) { cancel(cause); stopTimer() }
	}
	if c.made = m; c.cause != nil {
		m.cancel(c.cause)
	}
	return m
}

func (c *Context) context() context.Context {
	if !c.usable() {
		return ended
	}
	return c.base()
}

// base is the context that c stands for.
func (c *Context) base() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.make().ctx
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) { return c.context().Deadline() }

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.context().Done() }

// Err implements context.Context.
func (c *Context) Err() error { return c.context().Err() }

// Value implements context.Context. The caller's values are there only in its own process,
// and not after a [Tell]. Its span is always there.
func (c *Context) Value(key any) any {
	if key == (handlerKey{}) && c.usable() {
		return c
	}
	return c.context().Value(key)
}

type handlerKey struct{}

// interrupt ends c. The first cause stays.
func (c *Context) interrupt(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interruptLocked(cause)
}

func (c *Context) interruptLocked(cause error) {
	if c.cause == nil {
		if cause != errReturned { // after which nobody looks
			c.touched.Store(true)
		}
		if c.cause = cause; c.made != nil {
			c.made.cancel(cause)
		}
	}
}

// deadlineSlack is how long a handler may outlast the deadline of its caller in another process.
const deadlineSlack = 100 * time.Millisecond

// expire says that such a deadline has passed. c's own is later by the time that the call was on
// its way. If that was short, a handler that is running is left to it, and so sees no cancel.
func (c *Context) expire(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil || time.Until(c.call.deadline()) > deadlineSlack {
		c.interruptLocked(cause)
	}
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
}

// peek takes no lock for a handler that is left alone.
func (c *Context) peek() (stream *scheduler.Stream, cause error) {
	if !c.touched.Load() {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made != nil {
		stream = c.made.stream
	}
	return stream, c.cause
}

// interrupted returns why the handler should not begin, or nil.
func (c *Context) interrupted() error {
	if _, cause := c.peek(); cause != nil {
		return cause
	}
	if deadline := c.call.deadline(); !deadline.IsZero() && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return errs.FromContext(c.call.ctx)
}

// conclude returns the outcome of a handler that has returned err.
func (c *Context) conclude(err error) error {
	if stream, _ := c.peek(); stream != nil && err == nil {
		err = stream.Sync(c)
	}
	if err != nil && errors.Is(err, context.Canceled) && c.Err() != nil {
		return errs.FromContext(c) // which says why
	}
	return err
}

// whileRunning runs f, which uses Proto.Actor's context, unless the handler may have returned.
func (c *Context) whileRunning(f func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return c.cause
	}
	return f()
}

// System returns the system that the actor is in.
func (c *Context) System() *System {
	if !c.usable() {
		return nil
	}
	return c.cell.system
}

// Self returns the address of c's actor, which must be an A.
func Self[A any](c *Context) Ref[A] {
	if !c.usable() {
		return Ref[A]{}
	}
	if t := typeOf[A](); t != c.cell.typ {
		return Ref[A]{address: &address{problem: errs.Invalid("%q is of type %s, not %s", c.cell.name, c.cell.typ.name, t.name)}}
	}
	return Ref[A]{address: &c.cell.address}
}

// Member returns the actor's place in its mesh, or -1 if it is in none.
func (c *Context) Member() int {
	if !c.usable() {
		return -1
	}
	return c.cell.member
}

// Restarts counts how often the actor has been restarted. A member in a process that
// replaces a lost one begins at 0.
func (c *Context) Restarts() int {
	if !c.usable() {
		return 0
	}
	return int(c.restarts)
}

// Stream returns a stream on the actor's device, which lasts for this call. If the handler
// returns no error, the call waits for the stream's ops, and fails with what its Sync reports.
// Otherwise they are cancelled.
func (c *Context) Stream() *scheduler.Stream {
	if !c.usable() {
		return new(scheduler.Stream) // whose ops all fail
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.make()
	if m.stream == nil {
		m.stream = c.cell.system.engine.Scheduler().NewStream(m.ctx, nil).On(c.cell.settings.Device)
	}
	return m.stream
}

var errAlone = errs.New(errs.FailedPrecondition, "a handler has a rank only in a CallAll or a StartAll")

// Rank returns the handler's rank among the members that this [CallAll] or [StartAll]
// reaches. Each such call has rounds of its own, and a rank leaves them when its handler
// returns. In any other call, the rank's collectives fail.
func (c *Context) Rank() *collectives.Rank {
	if c.usable() && c.call.seat != nil {
		return c.call.seat.rank
	}
	return collectives.Internal(seal.Key{}).Refusing(0, 1, errAlone)
}
