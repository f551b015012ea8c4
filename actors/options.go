package actors

import (
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

const maxMailboxLimit = 1 << 16

// An Option configures an actor, or each member of a mesh. Spawning refuses a bad one.
// The zero value changes nothing.
type Option struct{ apply func(*settings) }

// settings travel to the processes of a mesh.
type settings struct {
	Mailbox         int
	Restarts        int
	Within, Backoff time.Duration
	Escalate        bool
	Device          string
}

var defaults = settings{Mailbox: 1024, Restarts: 10, Within: time.Minute, Backoff: time.Millisecond}

// MailboxLimit sets how many messages each process may have waiting for the actor, from
// 1 to 65,536. The default is 1,024. At the limit a sender waits, until its context ends.
func MailboxLimit(n int) Option { return Option{func(s *settings) { s.Mailbox = n }} }

// Restarts says what follows a panic. The actor is restarted, unless it has then failed
// more than limit times within the given time: that stops it. So a limit of 0 stops it at
// once. A time of 0 counts all its failures.
//
// The first restart in that time waits for backoff, and each later one twice as long as
// the one before, until they pass 30 s. The default is Restarts(10, time.Minute, time.Millisecond).
func Restarts(limit int, within, backoff time.Duration) Option {
	return Option{func(s *settings) { s.Restarts, s.Within, s.Backoff = limit, within, backoff }}
}

// Escalate makes a child that has used up its [Restarts] fail its parent too, as a panic
// in the parent would.
func Escalate() Option { return Option{func(s *settings) { s.Escalate = true }} }

// OnDevice places the actor's [Context.Stream] on a device. A child is on its parent's by
// default. The members of a mesh have theirs from its [Placement].
func OnDevice(name string) Option { return Option{func(s *settings) { s.Device = name }} }

func newSettings(opts []Option, isChild bool) (settings, error) {
	s := defaults
	for _, o := range opts {
		if o.apply != nil {
			o.apply(&s)
		}
	}
	switch {
	case s.Mailbox < 1 || s.Mailbox > maxMailboxLimit:
		return s, errs.Invalid("the mailbox limit must be from 1 to %d, not %d", maxMailboxLimit, s.Mailbox)
	case s.Restarts < 0 || s.Within < 0 || s.Backoff < 0:
		return s, errs.Invalid("Restarts(%d, %v, %v) has a negative argument", s.Restarts, s.Within, s.Backoff)
	case s.Escalate && !isChild:
		return s, errs.Invalid("only a child can Escalate")
	}
	return s, nil
}
