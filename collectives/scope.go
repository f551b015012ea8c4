package collectives

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

const maxPayloadBytes = 1 << 20

// A Scope is a set of rounds of its own, which one rank opens and the others
// accept. It is how a request spreads from one rank to all. Each rank must
// Leave its Scope. It counts against the engine's limit until the opener has.
//
// A slow rank holds nobody up. Once it has yet to leave 4,096 scopes that their
// opener has left, it is put out of the oldest, whether it has accepted that or not.
type Scope struct {
	ctx          context.Context
	cancel       context.CancelCauseFunc
	rank         *Rank
	opener       int
	payload      []byte
	leaving      sync.Once
	stopWatching func() bool // as in openedScope
}

// An openedScope is what the group's actor needs of a call that leads into a scope.
type openedScope struct {
	cancel       context.CancelCauseFunc
	deadline     time.Time
	stopWatching func() bool // the opener's context; nil for other calls
}

// beginScopeCall prepares a Run, an Open or an Accept.
func (r *Rank) beginScopeCall(kind round.Kind, cancel context.CancelCauseFunc) *call {
	c := r.group.newCall(nil)
	c.Kind, c.Scope, c.Rank, c.members = kind, r.scope, r.id, r.members
	c.Holder, c.retained = &openedScope{cancel: cancel}, kind != round.Accept
	return c
}

func checkScopeCall(ctx context.Context, r *Rank) error {
	if ctx == nil {
		return errNoContext
	}
	return r.check()
}

// Open opens a scope, and does not wait for the others to Accept it. They get a
// copy of payload, which has at most 1 MiB, and ctx's deadline and cancel. Once
// ctx has ended, ranks that have not accepted the scope never see it.
func Open(ctx context.Context, r *Rank, payload []byte) (*Scope, error) {
	if err := checkScopeCall(ctx, r); err != nil {
		return nil, err
	}
	return open(ctx, r, nil, payload)
}

// OpenAmong is [Open] for some of the ranks. The others hear nothing of it. The ranks
// are numbered anew in the scope, as they are listed, and must include the caller.
func OpenAmong(ctx context.Context, r *Rank, ranks []int, payload []byte) (*Scope, error) {
	if err := checkScopeCall(ctx, r); err != nil {
		return nil, err
	}
	sorted := slices.Sorted(slices.Values(ranks))
	for i, rank := range sorted {
		if err := checkPeer("listed rank", rank, r.size); err != nil {
			return nil, fmt.Errorf("open: %w", err)
		}
		if i > 0 && rank == sorted[i-1] {
			return nil, errs.Invalid("open: rank %d is listed twice", rank)
		}
	}
	if !slices.Contains(ranks, r.id) {
		return nil, errs.Invalid("open: the caller, rank %d, must be among the ranks", r.id)
	}
	return open(ctx, r, append(sorted[:0], ranks...), payload)
}

func open(ctx context.Context, r *Rank, among []int, payload []byte) (*Scope, error) {
	if len(payload) > maxPayloadBytes {
		return nil, errs.Invalid("open: the payload has %d bytes, and the limit is %d", len(payload), maxPayloadBytes)
	}
	scopeCtx, cancel := context.WithCancelCause(ctx)
	c := r.beginScopeCall(round.Open, cancel)
	c.Among, c.Payload, c.Withdrawn = among, bytes.Clone(payload), errs.FromContext(ctx)
	c.Deadline, _ = ctx.Deadline()
	opened := c.Holder.(*openedScope)
	opened.stopWatching = context.AfterFunc(ctx, func() { r.group.cancel(c, errs.FromContext(ctx)) })
	r.post(c)
	r.await(ctx, c)
	if err := c.err(); err != nil {
		opened.stopWatching()
		cancel(err)
		return nil, err
	}
	return &Scope{ctx: scopeCtx, cancel: cancel, rank: r.admitted(&c.Admission), opener: c.Opener, payload: bytes.Clone(payload), stopWatching: opened.stopWatching}, nil
}

// Accept waits for the next scope that rank opener opens. ctx bounds the wait
// and lends the scope its values, but does not end it. The group's timeout does
// not apply. If the opener leaves with no cause, as when its function in a Run
// returns nil, the wait ends with a failed precondition.
func Accept(ctx context.Context, r *Rank, opener int) (*Scope, error) {
	if err := checkScopeCall(ctx, r); err != nil {
		return nil, err
	}
	scopeCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	c := r.beginScopeCall(round.Accept, cancel)
	defer r.group.recycle(c, nil)
	c.From = opener
	c.refuse(checkPeer("opener", opener, r.size))
	if opener == r.id {
		c.refuse(errs.Invalid("rank %d cannot accept its own scope", opener))
	}
	if err := r.perform(ctx, c); err != nil {
		cancel(err)
		return nil, err
	}
	s := &Scope{ctx: scopeCtx, cancel: cancel, rank: r.admitted(&c.Admission), opener: c.Opener, payload: c.Payload}
	if r.group.network == nil { // where the ranks share the opener's
		s.payload = bytes.Clone(c.Payload)
	}
	if !c.Deadline.IsZero() {
		var stop context.CancelFunc
		scopeCtx, stop = context.WithDeadline(scopeCtx, c.Deadline)
		s.ctx = openersDeadline{scopeCtx}
		s.cancel = func(cause error) { cancel(cause); stop() }
	}
	return s, nil
}

// openersDeadline names the deadline also when word of it comes from another
// process, a moment before this one's timer.
type openersDeadline struct{ context.Context }

func (c openersDeadline) Err() error {
	err := c.Context.Err()
	if err != nil && round.IsDeadline(context.Cause(c.Context)) {
		return context.DeadlineExceeded
	}
	return err
}

// Context ends at the opener's deadline or cancel, when this rank leaves s, and
// when the group closes.
func (s *Scope) Context() context.Context {
	if s == nil || s.ctx == nil {
		return context.Background()
	}
	return s.ctx
}

// Rank returns the caller's rank in the scope. Its ID is the same as outside, unless
// the scope is from [OpenAmong].
func (s *Scope) Rank() *Rank {
	if s == nil {
		return nil
	}
	return s.rank
}

// Opener returns the number that the opener has in the scope.
func (s *Scope) Opener() int {
	if s.Rank() == nil {
		return round.Nobody
	}
	return s.opener
}

// Payload returns this rank's copy of what the opener sent.
func (s *Scope) Payload() []byte {
	if s == nil {
		return nil
	}
	return s.payload
}

// Leave ends this rank's part, as [Rank.Leave] does, and its context. If the opener
// gives a cause, that also cancels the others' contexts. Only the first Leave counts.
func (s *Scope) Leave(cause error) {
	if s.Rank() != nil {
		s.leaving.Do(func() {
			if s.rank.Leave(cause); cause != nil && s.stopWatching != nil {
				s.stopWatching() // the end of the context, which often follows, has nothing to add
			}
			s.cancel(cause)
		})
	}
}
