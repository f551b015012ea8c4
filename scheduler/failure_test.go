package scheduler_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
)

func TestAFailureReachesOnlyItsDependentsAndIsReportedOnce(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		v := counter(f, "CPU:0")
		a := broken(f.S)
		b := ops.Add(f.S, a, a)
		assignment := v.Assign(f.S, a)
		f.Reads(ops.MatMul(f.S, m(f.S), m(f.S)), enginetest.PrintedMM)
		f.Holds(v.Read(f.S), "0")
		f.OK(f.Stream(f.Context()).Sync(f.Context()))

		reported := f.S.Sync(f.Context())
		f.OK(f.S.Sync(f.Context()))
		for _, h := range []ops.Handle{a, b, assignment} {
			if err := f.Fails(h, errBroken, "Hook on CPU:0"); err != reported {
				f.Errorf("the handle has %q, but Sync reported %q", err, reported)
			}
		}
	})
}

func TestAStreamThatUsesAFailedHandleReportsItsOwnOp(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		other := f.Stream(f.Context())
		ops.Neg(other, broken(f.S))
		f.Is(other.Sync(f.Context()), errBroken)
		f.Is(f.S.Sync(f.Context()), errBroken)
	})
}

func TestSyncKeepsEightFailuresAndCountsTheRest(t *testing.T) {
	f := enginetest.New(t)
	for range 20 {
		broken(f.S)
	}
	err := f.S.Sync(t.Context())
	if f.Is(err, errBroken, "12 more"); strings.Count(err.Error(), "broken") != 8 {
		t.Error(err)
	}
}

func TestSyncReportsARefusalThatNobodyRead(t *testing.T) {
	f := enginetest.New(t)
	ops.Neg(f.S, ops.Copy(f.S, m(f.S), "GPU:0"))
	f.Is(f.S.Sync(t.Context()), troupe.ErrInvalidArgument, "GPU:0")
	f.OK(f.S.Sync(t.Context()))
}

func TestAKernelThatCrashesFailsOnlyItsOp(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		for _, device := range []string{"CPU:0", f.P} {
			s, v := f.S.On(device), counter(f, device)
			for text, crash := range map[string]func(){"boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
				h := enginetest.Through(s, m(s), func(*ops.KernelContext) error { crash(); return nil })
				f.Fails(h, troupe.ErrInternal, "Hook", "CPU:", text)
				f.Reads(ops.MatMul(s, m(s), m(s)), enginetest.PrintedMM)
				f.Reads(v.Read(s), "float32 0")
			}
		}
	})
}

func TestAKernelsOwnCancelIsNotTheStreams(t *testing.T) {
	f := enginetest.New(t)
	err := f.Fails(enginetest.Through(f.S, m(f.S), func(*ops.KernelContext) error { return context.Canceled }), context.Canceled, "Hook")
	if errors.Is(err, troupe.ErrInternal) {
		t.Error(err)
	}
	f.Holds(ops.Neg(f.S, num(f.S, 1)), "-1")
}
