// Package messaging declares actors, their addresses and their messages, as the
// rest of the engine sees them. Package actors/mailbox implements it.
package messaging

import "log/slog"

// Config describes a System. The zero value works.
type Config struct {
	Logger        *slog.Logger // nil logs nothing
	MailboxLimit  int          // 0 means DefaultMailboxLimit
	ProfileLabels bool         // label each worker with its actor's name
}

// DefaultMailboxLimit is how many messages may wait in one mailbox.
const DefaultMailboxLimit = 1 << 16

// A System owns actors and goroutines, and ends them all on Close.
type System interface {
	// Spawn starts an actor. receive gets one message at a time, and keeps
	// its state when a message panics. After Close, the error is errs.Closed.
	Spawn(name string, receive func(Message)) (Ref, error)
	// Go runs f on a goroutine that Close waits for. Once Close has begun to
	// wait, it reports false and does not run f.
	Go(f func()) bool
	// Labelled reports whether Config.ProfileLabels was set.
	Labelled() bool
	// Actors lists the actors that have not stopped, oldest first.
	Actors() []Ref
	// Close stops every actor, then waits for every goroutine.
	Close()
}

// A Ref is the address of an actor.
type Ref interface {
	// Send never waits for the actor. It may run m, and a few other short
	// messages, before it returns, so hold no lock that they need.
	Send(m Message)
	// Received counts the messages that the mailbox has handed to the actor.
	Received() uint64
	// Queued counts the messages that wait in the mailbox.
	Queued() int
	// OtherLanes counts the lanes, apart from this one, in which messages wait.
	OtherLanes(lane uint64) int
	// Name is what Spawn was given.
	Name() string
	// Busy reports whether the actor is handling a message.
	Busy() bool
	// Stop fails queued messages with errs.Interrupted and later ones with
	// errs.Closed, and waits for the one in progress. An actor must not stop
	// itself. Stopping twice is harmless.
	Stop()
}

// A Message is either received to the end or failed. The mailbox does not
// touch it after that, so a sender may reuse it.
type Message interface {
	// Route says how the mailbox is to treat the message.
	Route() Route
	// Fail reports that the mailbox was full, the actor had stopped, or the
	// actor panicked or called runtime.Goexit part-way through this message.
	// It must be quick, and safe on any goroutine.
	Fail(err error)
}

// A Route tells the mailbox how to treat a message.
type Route struct {
	// Lane orders messages: first in, first out within a lane, and lanes take
	// turns, so that one sender's backlog does not starve another.
	Lane uint64
	// Short marks built-in work of a few microseconds that never blocks. It
	// may run on a sender. Everything else runs on the actor's worker.
	Short bool
	// Exempt lets the message into a full mailbox. It is for cancels and
	// completions, whose number is bounded by the work already admitted.
	Exempt bool
	// Paused marks the rest of work that stopped to let other lanes in. It goes
	// first in its lane, and its lane takes the last turn.
	Paused bool
}
