package cancellation_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe/cancellation"
)

var errFirst, errSecond = errors.New("first"), errors.New("second")

// watchedOrNot runs test on a scope that is still lazy, and on one that is not.
func watchedOrNot(t *testing.T, test func(t *testing.T, s *cancellation.Scope, cancelParent func(error))) {
	for name, watched := range map[string]bool{"lazy": false, "watched": true} {
		t.Run(name, func(t *testing.T) {
			parent, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			s := cancellation.New(parent)
			if watched {
				s.Done()
			}
			if s.Err() != nil || context.Cause(s) != nil {
				t.Fatalf("a new scope has ended: %v", s.Err())
			}
			test(t, s, cancel)

			child, stop := context.WithCancel(s)
			defer stop()
			for _, ctx := range []context.Context{s, child} {
				if ctx.Err() != context.Canceled || context.Cause(ctx) != errFirst {
					t.Errorf("got %v with the cause %v, want the first", ctx.Err(), context.Cause(ctx))
				}
				<-ctx.Done()
			}
		})
	}
}

func TestTheFirstCancelIsKept(t *testing.T) {
	watchedOrNot(t, func(_ *testing.T, s *cancellation.Scope, cancelParent func(error)) {
		s.Cancel(errFirst)
		s.Cancel(errSecond)
		cancelParent(errSecond)
	})
}

func TestTheParentsCauseIsKeptIfItCameFirst(t *testing.T) {
	watchedOrNot(t, func(_ *testing.T, s *cancellation.Scope, cancelParent func(error)) {
		cancelParent(errFirst)
		s.Cancel(errSecond)
	})
}

func TestRacingCancelsAgreeOnOneCause(t *testing.T) {
	for range 500 {
		var s cancellation.Scope
		var causes [2]error
		var all sync.WaitGroup
		all.Go(func() { <-s.Done() })
		for i, cause := range []error{errFirst, errSecond} {
			all.Go(func() {
				s.Cancel(cause)
				causes[i] = context.Cause(&s)
			})
		}
		all.Wait()
		if causes[0] == nil || causes[0] != causes[1] {
			t.Fatalf("the causes are %v", causes)
		}
	}
}

func TestDeadlineAndValuesComeFromTheParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		parent, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, 7), time.Second)
		defer cancel()
		s := cancellation.New(parent)
		<-s.Done()
		if deadline, _ := s.Deadline(); !deadline.Equal(time.Now()) || s.Value(key{}) != 7 || s.Err() != context.DeadlineExceeded {
			t.Errorf("got the deadline %v, the value %v and the error %v", deadline, s.Value(key{}), s.Err())
		}
	})
}

func TestAScopeThatNobodyWatchesAllocatesNothing(t *testing.T) {
	scopes := make([]cancellation.Scope, 101)
	allocations := testing.AllocsPerRun(100, func() {
		s := &scopes[0]
		scopes = scopes[1:]
		*s = *cancellation.New(t.Context())
		if s.Cancel(nil); s.Err() == nil {
			t.Error("the scope is live after Cancel")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
