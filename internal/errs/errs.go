// Package errs holds the error kinds that every package reports. The root
// package exports them.
package errs

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

//lint:file-ignore ST1012 The package's name is the prefix: errs.NotFound.

// The kinds, matched with errors.Is.
var (
	InvalidArgument    = errors.New("invalid argument")
	NotFound           = errors.New("not found")
	AlreadyExists      = errors.New("already exists")
	FailedPrecondition = errors.New("failed precondition")
	Unavailable        = errors.New("unavailable")
	ResourceExhausted  = errors.New("resource exhausted")
	Internal           = errors.New("internal error")
)

var (
	// Closed refuses work that comes after Close.
	Closed = New(FailedPrecondition, "the engine is closed")
	// Interrupted ends work that was pending at Close.
	Interrupted = New(context.Canceled, "cancelled because the engine closed")
)

// IsClose reports whether err matches Closed or Interrupted.
func IsClose(err error) bool {
	defer func() { _ = recover() }() // a user's Unwrap or Is must not take down an actor
	return errors.Is(err, Closed) || errors.Is(err, Interrupted)
}

type kinded struct {
	kind error
	text error
}

func (e *kinded) Error() string   { return e.text.Error() }
func (e *kinded) Unwrap() []error { return []error{e.kind, e.text} }

// New returns an error that reads as fmt.Errorf's and also matches kind.
func New(kind error, format string, args ...any) error {
	return &kinded{kind, fmt.Errorf(format, args...)}
}

// Invalid is New for the commonest kind.
func Invalid(format string, args ...any) error {
	return New(InvalidArgument, format, args...)
}

// FromContext returns nil while ctx is live, and then an error that matches
// both ctx.Err() and the cause.
func FromContext(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return New(err, "%v: %w", err, cause)
}

// Crashed describes a function that did not return. Call it from a deferred
// function with recover's result, which is nil after runtime.Goexit.
func Crashed(recovered any) error {
	switch v := recovered.(type) {
	case nil:
		return New(Internal, "called runtime.Goexit\n%s", debug.Stack())
	case error:
		return New(Internal, "panic: %w\n%s", v, debug.Stack())
	default:
		return New(Internal, "panic: %v\n%s", v, debug.Stack())
	}
}

// Guard runs f and hands its error to done, also when f panics or calls
// runtime.Goexit. After a Goexit the goroutine still ends, so give f its own.
func Guard(f func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = Crashed(recover())
		}
		done(err)
	}()
	err = f()
	returned = true
}

// Isolate calls a user's function on a goroutine that it is free to end, and
// waits for it. The error of a panic or a runtime.Goexit begins with what.
func Isolate(what string, f func() error) (err error) {
	var running sync.WaitGroup
	running.Go(func() {
		Guard(func() error { err = f(); return nil }, func(crash error) {
			if crash != nil {
				err = fmt.Errorf("%s: %w", what, crash)
			}
		})
	})
	running.Wait()
	return err
}
