package scheduler_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe/cancellation"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
)

func neverRuns(f *enginetest.Fixture) func(*ops.KernelContext) error {
	return func(*ops.KernelContext) error {
		f.Error("a cancelled op ran")
		return nil
	}
}

func TestAnOpIssuedAfterACancelNeverRuns(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		scope := cancellation.New(f.Context())
		s := f.Stream(scope)
		before := ops.MatMul(s, m(s), m(s))
		f.OK(before.Wait(f.Context()))
		scope.Cancel(errBroken)
		f.Is(f.Fails(enginetest.Through(s, before, neverRuns(f)), context.Canceled), errBroken)
		f.Reads(before, enginetest.PrintedMM)
	})
}

func TestACancelOrDeadlineEndsQueuedOpsAndTheirDependents(t *testing.T) {
	for _, kind := range []error{context.Canceled, context.DeadlineExceeded} {
		inBubble(t, func(f *enginetest.Fixture) {
			v, release := counter(f, "CPU:0"), f.Hold("CPU:0")
			ctx, cancel := context.WithTimeout(f.Context(), time.Second)
			defer cancel()
			s := f.Stream(ctx)
			queued, unrelated := enginetest.Through(s, m(s), neverRuns(f)), ops.MatMul(f.S, m(f.S), m(f.S))
			doomed := []ops.Handle{
				queued, ops.Neg(s, queued), ops.Neg(f.S, queued), ops.Neg(s, unrelated), v.Assign(s, num(s, 5)), v.Read(s),
			}
			if kind == context.Canceled {
				cancel()
			}
			for _, h := range doomed {
				f.Fails(h, kind)
			}
			release()
			f.Reads(unrelated, enginetest.PrintedMM)
			f.Holds(v.AssignAdd(f.S, num(f.S, 1)), "1")
		})
	}
}

func TestAQueuedOpDoesNotRunEvenIfItsDeviceIsFreedRightAfterTheCancel(t *testing.T) {
	f := enginetest.New(t)
	for range 200 {
		release := f.Hold("CPU:0")
		ctx, cancel := context.WithCancel(t.Context())
		queued := enginetest.Through(f.Stream(ctx), m(f.S), neverRuns(f))
		cancel()
		release()
		f.Fails(queued, context.Canceled)
	}
}

func TestACancelSignalsEveryReplicaAndFreesTheCaller(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		ctx, cancel := context.WithCancelCause(f.Context())
		s := f.Stream(ctx).On(f.Parallel(f.P, "CPU:2"))
		var entered sync.WaitGroup
		entered.Add(3)
		go func() {
			entered.Wait()
			cancel(errBroken)
		}()
		causes := make(chan error) // the kernels cannot end before the caller is free
		h := enginetest.Through(s, m(s), func(k *ops.KernelContext) error {
			entered.Done()
			<-k.Context().Done()
			causes <- context.Cause(k.Context())
			return nil
		})
		f.Is(f.Fails(h, context.Canceled, "CPU:0, CPU:1, CPU:2"), errBroken)
		for range 3 {
			if cause := <-causes; !errors.Is(cause, errBroken) {
				f.Errorf("a kernel saw the cause %v", cause)
			}
		}
	})
}

// A watchedContext counts the functions that wait for it to end.
type watchedContext struct {
	context.Context
	done     chan struct{}
	watchers atomic.Int32
}

func (c *watchedContext) Done() <-chan struct{} { return c.done }

func (c *watchedContext) AfterFunc(func()) func() bool {
	c.watchers.Add(1)
	return func() bool { return c.watchers.Add(-1) >= 0 }
}

func TestAnIdleStreamHoldsNoRegistration(t *testing.T) {
	inBubble(t, func(f *enginetest.Fixture) {
		ctx := &watchedContext{Context: context.Background(), done: make(chan struct{})}
		s, gate := f.Stream(ctx), make(chan struct{})
		watchers := func() int32 { synctest.Wait(); return ctx.watchers.Load() }
		fresh := watchers()
		gated(s, m(s), gate)
		busy := watchers()
		close(gate)
		if idle := watchers(); fresh != 0 || busy == 0 || idle != 0 {
			f.Errorf("the context had %d watchers at first, %d while an op ran and %d after", fresh, busy, idle)
		}
	})
}
