package cancellation

import (
	"context"
	"sync"
	"time"
)

// A Scope is a context that ends when it is cancelled or its parent ends, and
// keeps the first cause for [context.Cause].
//
// Unlike a context from package context, it can be a field of another struct,
// and it neither allocates nor registers with its parent until somebody calls
// Done. From then on, Cancel is what frees it. The zero Scope is live and has
// no parent. A Scope is safe for concurrent use, and must not be copied after its
// first use.
type Scope struct {
	_      [0]func() // not comparable
	parent context.Context

	mu     sync.Mutex
	cause  error // set only if Cancel came before the parent's end
	real   context.Context
	cancel context.CancelCauseFunc
}

// New returns a live scope under parent. A nil parent never ends.
func New(parent context.Context) *Scope { return &Scope{parent: parent} }

// Cancel ends the scope with cause, or with context.Canceled if that is nil.
// It changes nothing once the scope has ended.
func (s *Scope) Cancel(cause error) {
	if cause == nil {
		cause = context.Canceled
	}
	s.mu.Lock()
	cancel := s.cancel
	if cancel == nil && s.cause == nil && s.above().Err() == nil {
		s.cause = cause
	}
	s.mu.Unlock()
	if cancel != nil {
		cancel(cause)
	}
}

// Err is nil while the scope is live. Then it is context.Canceled, or the
// parent's error if the parent ended first.
func (s *Scope) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.real != nil:
		return s.real.Err()
	case s.cause != nil:
		return context.Canceled
	}
	return s.above().Err()
}

// Done returns a channel that is closed when the scope has ended.
func (s *Scope) Done() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.realize().Done()
}

// Deadline returns the parent's deadline.
func (s *Scope) Deadline() (time.Time, bool) { return s.above().Deadline() }

// Value returns the parent's value for key.
func (s *Scope) Value(key any) any {
	// Package context looks for the cause, and for a context to attach a child
	// to, through Value. Once the scope differs from its parent, it must find ours.
	s.mu.Lock()
	from := s.above()
	if s.real != nil || s.cause != nil {
		from = s.realize()
	}
	s.mu.Unlock()
	return from.Value(key)
}

func (s *Scope) above() context.Context {
	if s.parent == nil {
		return context.Background()
	}
	return s.parent
}

// realize returns the ordinary context that stands for s from now on.
func (s *Scope) realize() context.Context {
	switch {
	case s.real != nil:
	case s.cause != nil:
		// The parent may have ended since, but its cause came second.
		s.real, s.cancel = context.WithCancelCause(context.WithoutCancel(s.above()))
		s.cancel(s.cause)
	default:
		s.real, s.cancel = context.WithCancelCause(s.above())
	}
	return s.real
}
