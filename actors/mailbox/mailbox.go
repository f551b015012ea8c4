package mailbox

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/ring"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// Bits of mailbox.state. Only owned ever changes outside the lock.
const (
	owned   = 1 << iota // one goroutine has the right to run the actor
	backlog             // something is queued, so the owner may not just leave
	refusing
)

// senderShare is how many short messages of others a sender runs before it
// hands the rest to the worker. Waking the worker costs more than a few of them.
const senderShare = 16

// mailbox is an actor.Mailbox in which whoever sets the owned bit runs the
// actor: a sender for short messages, the worker for the rest.
type mailbox struct {
	state    atomic.Uint32
	received atomic.Uint64

	mu      sync.Mutex
	user    lanes
	control ring.Queue[any] // Proto.Actor's system messages, which go first

	system  *system
	name    string
	invoker actor.MessageInvoker
	worker  worker
	stopped chan struct{}
}

func newMailbox(s *system, name string) *mailbox {
	return &mailbox{system: s, name: name, stopped: make(chan struct{})}
}

func (b *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	b.invoker = invoker
}

func (b *mailbox) Start() {}

func (b *mailbox) UserMessageCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.user.count
}

func (b *mailbox) otherLanes(lane uint64) int {
	if b.state.Load()&backlog == 0 {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.user.others(lane)
}

func (b *mailbox) PostUserMessage(message any) {
	m := message.(messaging.Message) // ref.Send is the only way in
	route := m.Route()
	if route.Short && b.state.CompareAndSwap(0, owned) {
		b.deliver(m)
		b.serve(false)
		return
	}

	b.mu.Lock()
	if err := b.admit(route); err != nil {
		b.mu.Unlock()
		m.Fail(err)
		return
	}
	b.user.push(m, route)
	b.announceAndUnlock()
}

func (b *mailbox) admit(route messaging.Route) error {
	switch {
	case b.state.Load()&refusing != 0:
		return errs.Closed
	case b.user.count >= b.system.mailboxLimit && !route.Exempt:
		return errs.New(errs.ResourceExhausted, "the mailbox of %s is full: %d messages are waiting", b.name, b.user.count)
	}
	return nil
}

func (b *mailbox) PostSystemMessage(message any) {
	b.mu.Lock()
	b.control.Push(message)
	b.announceAndUnlock()
}

// announceAndUnlock tells the owner of the backlog, or becomes the owner.
func (b *mailbox) announceAndUnlock() {
	before := b.state.Or(owned | backlog)
	b.mu.Unlock()
	if before&owned == 0 {
		b.serve(false)
	}
}

// serve is run by the owner. It returns when the mailbox is idle or has been
// handed to the worker.
func (b *mailbox) serve(onWorker bool) {
	for share := senderShare; !b.state.CompareAndSwap(owned, 0); share-- {
		b.mu.Lock()
		switch {
		case b.control.Len() > 0:
			message := b.control.Pop()
			b.mu.Unlock()
			b.deliverControl(message)
		case b.user.count == 0:
			b.state.And(refusing)
			b.mu.Unlock()
			return
		case onWorker || share > 0 && b.user.nextIsShort():
			m := b.user.pop()
			if b.user.count == 0 {
				b.state.And(^uint32(backlog))
			}
			b.mu.Unlock()
			b.deliver(m)
		default:
			b.handToWorker()
			b.mu.Unlock()
			return
		}
	}
}

// deliver fails m if the actor crashes on it. Proto.Actor's own answer, a
// restart, would lose both the message and the actor's state.
func (b *mailbox) deliver(m messaging.Message) {
	returned := false
	defer func() {
		if !returned {
			m.Fail(fmt.Errorf("%s: %w", b.name, errs.Crashed(recover())))
		}
	}()
	b.received.Add(1)
	b.invoker.InvokeUserMessage(m)
	returned = true
}

func (b *mailbox) deliverControl(message any) {
	switch message.(type) {
	case *actor.SuspendMailbox, *actor.ResumeMailbox:
		// They belong to restarts, and deliver never asks for one.
	case *actor.Stop:
		b.invoker.InvokeSystemMessage(message)
		close(b.stopped)
	default:
		b.invoker.InvokeSystemMessage(message)
	}
}

// refuse fails the backlog and every later message.
func (b *mailbox) refuse() {
	b.mu.Lock()
	b.state.Or(refusing)
	abandoned := b.user
	b.user = lanes{}
	b.mu.Unlock()
	for abandoned.count > 0 {
		abandoned.pop().Fail(errs.Interrupted)
	}
}

func (b *mailbox) awaitStop() {
	<-b.stopped
	b.dismissWorker()
}
