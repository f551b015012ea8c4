package scheduler_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

func TestIssuingReturnsBeforeTheKernelEnds(t *testing.T) {
	inBubble(t, func(f *enginetest.Fixture) {
		gate := make(chan struct{})
		product := ops.MatMul(f.S, gated(f.S, m(f.S), gate), m(f.S))
		impatient, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		f.Is(product.Wait(impatient), context.DeadlineExceeded)
		f.Is(f.S.Sync(impatient), context.DeadlineExceeded)
		f.Holds(ops.Identity(f.S.On("CPU:1"), num(f.S, 1)), "1")
		if got := product.String(); got != "<pending on "+product.Device()+">" {
			f.Errorf("it prints as %q", got)
		}
		close(gate)
		f.Reads(product, enginetest.PrintedMM)
		f.OK(f.S.Sync(f.Context()))
	})
}

func TestOneEngineRunsBothModes(t *testing.T) {
	f := enginetest.New(t)
	for _, mode := range []scheduler.Option{scheduler.Synchronous(), {}, scheduler.Synchronous()} {
		s := f.Engine.Stream(t.Context(), mode)
		f.Reads(ops.Identity(s, ops.Scalar(s, int32(42))), "int32 42")
	}
}

func TestASynchronousOpHasEndedWhenItReturns(t *testing.T) {
	inBubble(t, func(f *enginetest.Fixture) {
		s, start := f.Engine.Stream(f.Context(), scheduler.Synchronous()), time.Now()
		gate := make(chan struct{})
		time.AfterFunc(time.Minute, func() { close(gate) })
		gated(s, m(s), gate)
		if waited := time.Since(start); waited != time.Minute {
			f.Errorf("the call returned after %v", waited)
		}
	})
}

func TestEffectsHappenInTheOrderOfIssue(t *testing.T) {
	for _, device := range []string{"CPU:0", "PARALLEL:0"} {
		f := enginetest.New(t)
		s, gate := f.S.On(device), make(chan struct{})
		v := ops.NewVariable(s, tensor.Float32)
		v.Assign(s, gated(s.On("CPU:2"), num(s, 1), gate)) // the others are ready before it
		v.AssignAdd(s, num(s, 2))
		first := v.Read(s)
		v.Assign(s, num(s, 10))
		second := v.Read(s)
		f.Holds(ops.Neg(s.On("CPU:0"), num(s, 1)), "-1") // a pure op does not wait for them
		close(gate)
		f.Reads(first, "float32 3")
		f.Reads(second, "float32 10")
	}
}

func TestAnOpWaitsForAnInputOfAnotherDeviceAndStream(t *testing.T) {
	f := enginetest.New(t)
	gate, other := make(chan struct{}), f.Stream(t.Context()).On("CPU:1")
	product := ops.MatMul(other, gated(f.S, m(f.S), gate), m(other))
	f.Reads(ops.MatMul(other, m(other), m(other)), enginetest.PrintedMM)
	close(gate)
	f.Reads(product, enginetest.PrintedMM)
}

func TestAnInputIsNeverOverwritten(t *testing.T) {
	f := enginetest.New(t)
	a := enginetest.Vec(f.S, 1, 2, 3, 4)
	squares := ops.Mul(f.S, a, a)
	f.Holds(ops.Add(f.S, squares, enginetest.Vec(f.S, 10, 20, 30, 40)), "[11 24 39 56]")
	f.Holds(squares, "[1 4 9 16]")
}

func TestTheLimitHoldsAnIssueUntilAnOpEnds(t *testing.T) {
	inBubble(t, func(f *enginetest.Fixture) {
		release := f.Hold("CPU:0")
		s := f.Engine.Stream(f.Context(), scheduler.WithInFlightLimit(2))
		var handles [3]ops.Handle
		var issued atomic.Int32
		go func() {
			for i := range handles {
				handles[i] = ops.Neg(s, num(s, float32(i+1)))
				issued.Add(1)
			}
		}()
		if synctest.Wait(); issued.Load() != 2 {
			f.Errorf("%d ops were issued", issued.Load())
		}
		release()
		synctest.Wait()
		for i, want := range []string{"-1", "-2", "-3"} {
			f.Holds(handles[i], want)
		}
	})
}

func TestACancelOrCloseEndsTheWaitAtTheLimit(t *testing.T) {
	inBubble(t, func(f *enginetest.Fixture) {
		f.Hold("CPU:0")
		third := func(ctx context.Context) ops.Handle {
			s := f.Engine.Stream(ctx, scheduler.WithInFlightLimit(2))
			return ops.Neg(s, ops.Neg(s, ops.Neg(s, m(s))))
		}
		ctx, cancel := context.WithCancel(f.Context())
		time.AfterFunc(time.Second, cancel)
		f.Fails(third(ctx), context.Canceled)
		time.AfterFunc(time.Second, func() { f.Engine.Close() })
		f.Fails(third(f.Context()), troupe.ErrFailedPrecondition)
	})
}

func TestALimitOfOneLeavesRoomForImplicitCopies(t *testing.T) {
	f := enginetest.New(t)
	s := f.Engine.Stream(t.Context(), scheduler.WithInFlightLimit(1))
	x := enginetest.Nums(s.On(f.P), 3, 3)
	f.Holds(ops.Add(s.On("CPU:2"), x, x), "6")
}

func TestAFloodDoesNotStarveAnotherStream(t *testing.T) {
	inBubble(t, func(f *enginetest.Fixture) {
		const flood = 1000
		release := f.Hold("CPU:1")
		var ran, ranBefore int // only CPU:1 touches them
		onSecond := func(do func()) func(*ops.KernelContext) error {
			return func(k *ops.KernelContext) error {
				if k.Replica() == 1 {
					do()
				}
				return nil
			}
		}
		for range flood {
			enginetest.Through(f.SP, num(f.S, 0), onSecond(func() { ran++ }))
		}
		other := f.Stream(f.Context()).On(f.P)
		late := enginetest.Through(other, num(other, 0), onSecond(func() { ranBefore = ran }))
		synctest.Wait()
		release()
		f.OK(late.Wait(f.Context()))
		f.OK(f.S.Sync(f.Context()))
		if ran != flood || ranBefore > 1 {
			f.Errorf("%d of the flood's %d ops ran before the other stream's", ranBefore, ran)
		}
	})
}

func TestAMisusedStreamIsAnError(t *testing.T) {
	f := enginetest.New(t)
	var noContext context.Context
	for _, s := range []*scheduler.Stream{
		nil, {}, f.Engine.Stream(noContext),
		f.Engine.Stream(t.Context(), scheduler.WithInFlightLimit(0)),
		f.Engine.Stream(t.Context(), scheduler.WithInFlightLimit(1<<16+1)),
	} {
		f.Fails(ops.Neg(s.On("CPU:0"), m(s)), troupe.ErrInvalidArgument)
		f.Is(s.Sync(t.Context()), troupe.ErrInvalidArgument)
	}
	f.Fails(m(nil), troupe.ErrInvalidArgument)
	f.Fails(ops.Handle{}, troupe.ErrInvalidArgument)
	f.Fails(ops.Apply(f.S, nil, ops.Attrs{})[0], troupe.ErrInvalidArgument)
	f.Is(m(f.S).Wait(noContext), troupe.ErrInvalidArgument)
	f.Is(f.S.Sync(noContext), troupe.ErrInvalidArgument)
}
