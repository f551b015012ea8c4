package actors

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/internal/ring"
)

// A cell is one actor in this process. To Proto.Actor it is both the mailbox, in this file,
// and the actor, in lifecycle.go.
type cell struct {
	address
	registration *registration
	args         any
	settings     settings
	parent       *cell
	member       int
	proto        actor.Context
	invoker      actor.MessageInvoker
	pid          *actor.PID
	probed       atomic.Uint64 // the last probe that came by
	dissolved    atomic.Bool   // it was a member, and this process may get another in its place

	// These belong to the worker that serves the actor, and to its handler.
	state      any   // the user's value; nil between its lives
	firstStart *call // until the constructor has run once, if someone waits for that
	crashed    bool  // a restart or a stop is on its way
	watches    map[string]*watch

	mu        sync.Mutex
	room      gate // for this process's senders
	messages  ring.Queue[*call]
	control   ring.Queue[any] // Proto.Actor's system messages, which go first
	served    bool            // a worker has the actor
	suspended bool
	running   *call
	restarts  int32
	backoff   *time.Timer
	cause     error              // why it is stopping or has stopped
	finished  bool               // it has stopped; set under the system's lock too
	onFinish  map[*call]struct{} // the waits for that
	children  map[*cell]struct{} // that have not stopped
	ending    bool               // a life is over, and the next step waits for the children
}

func (a *cell) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	a.invoker, a.proto = invoker, invoker.(actor.Context)
	a.pid = a.proto.Self()
}

func (a *cell) Start() {}

func (a *cell) UserMessageCount() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.messages.Len()
}

func (a *cell) PostUserMessage(message any) { a.post(message.(*call)) }

func (a *cell) reserve(ctx context.Context, c *call) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cause != nil {
		return a.cause
	}
	return a.room.enter(ctx, &a.mu, c)
}

func (a *cell) overbook(c *call) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.room.used += int(c.weight)
}

func (a *cell) unreserve(c *call) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.room.leave(c.weight, a.limit)
}

// postIfRoom is reserve and post at once, for the common case.
func (a *cell) postIfRoom(c *call) bool {
	a.mu.Lock()
	if a.cause != nil || !a.room.tryEnter(c) {
		a.mu.Unlock()
		return false
	}
	a.messages.Push(c)
	a.wakeAndUnlock()
	return true
}

func (a *cell) post(c *call) {
	a.mu.Lock()
	if cause := a.cause; cause != nil {
		a.mu.Unlock()
		c.finish(cause)
		return
	}
	a.messages.Push(c)
	a.wakeAndUnlock()
}

func (a *cell) PostSystemMessage(message any) {
	switch m := message.(type) {
	case *actor.Failure:
		// Not in its turn: the running handler may be waiting for this very child.
		strategy{}.HandleFailure(a.system.proto, a.invoker.(actor.Supervisor), m.Who, m.RestartStats, m.Reason, m.Message)
		return
	case *actor.Stop:
		a.refuse(errParentStopped) // whoever else stops it has given the cause
	}
	a.mu.Lock()
	a.control.Push(message)
	a.wakeAndUnlock()
}

var errParentStopped = stopped("its parent stopped or restarted")

func (a *cell) wakeAndUnlock() {
	idle := !a.served
	a.served = true
	a.mu.Unlock()
	if idle {
		a.system.workers.run(a)
	}
}

// serve runs on a worker, until there is nothing to do.
func (a *cell) serve() {
	for {
		a.mu.Lock()
		a.running = nil
		switch {
		case a.control.Len() > 0:
			a.deliverControlAndUnlock(a.control.Pop())
		case a.messages.Len() > 0 && !a.suspended:
			c := a.messages.Pop()
			a.running, c.context.restarts = c, a.restarts
			a.room.leave(c.weight, a.limit)
			a.mu.Unlock()
			a.invoker.InvokeUserMessage(c)
		default:
			a.served = false
			a.mu.Unlock()
			return
		}
	}
}

func (a *cell) deliverControlAndUnlock(message any) {
	switch m := message.(type) {
	case *actor.SuspendMailbox:
		a.suspended = true
	case *actor.ResumeMailbox:
		a.suspended = false
	case *actor.Restart:
		if a.cause == nil { // or Proto.Actor would bring a stopped actor back
			a.restarts++
			defer a.invoker.InvokeSystemMessage(m)
		}
	case *actor.Watch:
		if a.cause != nil && !a.finished { // Proto.Actor would answer while the children are still stopping
			a.untilFinished(context.Background()).then = func(error) { a.PostSystemMessage(m) }
		} else {
			defer a.invoker.InvokeSystemMessage(m)
		}
	case *failure:
		defer a.crash(m.err)
	default:
		defer a.invoker.InvokeSystemMessage(m)
	}
	a.mu.Unlock()
}

// refuse fails the messages that wait and all later ones, and interrupts the handler. It
// reports false if that has been done.
func (a *cell) refuse(cause error) bool {
	a.mu.Lock()
	if a.cause != nil {
		a.mu.Unlock()
		return false
	}
	a.cause = cause
	waiting, running := a.messages, a.running
	a.messages = ring.Queue[*call]{}
	a.room.shut(cause)
	if a.backoff != nil {
		a.backoff.Stop()
	}
	a.mu.Unlock()

	if running != nil {
		running.context.interrupt(cause)
	}
	for waiting.Len() > 0 {
		waiting.Pop().finish(cause)
	}
	return true
}
