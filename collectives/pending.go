package collectives

import (
	"context"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A Pending is a round or a Run that has been started. It goes on whether or not
// anyone waits for it, and the engine's Close waits for it to end, so its
// function must not close the engine.
type Pending struct {
	_ [0]func() // not comparable, so that any field can be added

	done chan struct{}
	err  error
}

func newPending() *Pending { return &Pending{done: make(chan struct{})} }

func (p *Pending) end(err error) {
	p.err = err
	close(p.done)
}

// Done returns a channel that is closed when the work has ended.
func (p *Pending) Done() <-chan struct{} {
	if p == nil {
		return nil
	}
	return p.done
}

// Wait returns the work's error, or ctx's if that ends first. In that case the
// work goes on and still owns its buffers; the context given to Start stops it.
func (p *Pending) Wait(ctx context.Context) error {
	switch {
	case p.Done() == nil:
		return errs.Invalid("the Pending is nil or did not come from Start")
	case ctx == nil:
		return errNoContext
	}
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	select {
	case <-p.done:
		return p.err
	default:
		return errs.FromContext(ctx)
	}
}

// Start begins a round without waiting for it. It calls f on a new goroutine,
// and returns once f's first call on the Rank that it is given has taken its
// turn, or f has ended. So rounds started one after another keep their order,
// and may share a key. Leave the buffers alone until the Pending is done.
//
// f must use the Rank that it is given. Start cannot see a call on any other, such
// as r itself, and so would return only when f has ended. To start a round of a
// subgroup or a scope, pass that rank as r.
func Start(ctx context.Context, r *Rank, f func(ctx context.Context, r *Rank) error) *Pending {
	p := newPending()
	err := r.check()
	if err == nil && f == nil {
		err = errNoFunction
	}
	if err != nil {
		p.end(err)
		return p
	}
	started := *r
	started.starter = &starter{posted: make(chan struct{}), outer: r.starter}
	if !r.group.system.Go(func() { errs.Guard(func() error { return f(ctx, &started) }, p.end) }) {
		p.end(errs.Closed)
	}
	select {
	case <-started.starter.posted:
	case <-p.done:
	}
	return p
}

// A starter tells Start that the first call of its function is in the mailbox.
type starter struct {
	claimed atomic.Bool
	posted  chan struct{}
	outer   *starter // of the Start that this one was called in
}

func (s *starter) claim() bool { return !s.claimed.Swap(true) }

func (s *starter) release() {
	close(s.posted)
	if s.outer != nil && s.outer.claim() {
		s.outer.release()
	}
}
