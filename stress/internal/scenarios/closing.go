package scenarios

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// What Close may do to a call: cancel it, or refuse it.
var closed = []error{context.Canceled, troupe.ErrFailedPrecondition}

func closeAnyMoment(t *trial.Trial) {
	s := newStage(t)
	g := s.group()
	t.Injected(1)
	var kernels atomic.Int32
	stuck := func(k *ops.KernelContext) error {
		kernels.Add(1)
		defer kernels.Add(-1)
		<-k.Context().Done()
		runtime.Gosched()
		return context.Cause(k.Context())
	}
	loads := []func(d *trial.Dice) error{
		func(d *trial.Dice) error {
			sum, want := s.sumOfSquares(s.stream(t.Context(), d), d, nil)
			return s.holds(sum, want, "an all-reduce during Close")
		},
		func(d *trial.Dice) error {
			d.Linger()
			sum, _ := s.sumOfSquares(s.stream(t.Context(), d), d, stuck)
			return sum.Wait(t.Context())
		},
		func(d *trial.Dice) error { return s.goodRun(g, d) },
		func(d *trial.Dice) error {
			g, err := s.engine.NewGroup(t.Replicas)
			if err != nil {
				return err
			}
			defer g.Close()
			return s.goodRun(g, d)
		},
	}
	t.Each(len(loads)+2, func(i int, d *trial.Dice) {
		if i >= len(loads) {
			d.Linger()
			d.Linger()
			if t.OK(s.engine.Close(), "Close"); kernels.Load() > 0 {
				t.Failf("Close returned while a kernel was running")
			}
			return
		}
		var err error
		for ; err == nil; d.Dawdle() {
			err = loads[i](d)
		}
		t.Caused(err, "work during Close", closed...)
	})
	for _, load := range loads {
		t.Caused(load(t.Dice), "work after Close", troupe.ErrFailedPrecondition)
	}
}

// engineLoop closes each engine and group with work pending, which must not
// disturb the others.
func engineLoop(t *trial.Trial) {
	t.Each(3, func(_ int, d *trial.Dice) {
		s := newStage(t)
		s.goodJob(d, "New")
		for range 3 {
			g := s.group()
			running := make(chan error, 1)
			runDice := d.Fork()
			t.Go(func() { running <- s.goodRun(g, runDice) })
			d.Linger()
			t.Injected(1)
			t.OK(g.Close(), "a group's Close")
			t.Caused(<-running, "a Run whose group closed", append(closed, nil)...)
		}
		s.goodJob(d, "groups closed")
		sum, want := s.sumOfSquares(s.stream(t.Context(), d), d, nil)
		t.OK(s.engine.Close(), "Close")
		t.Caused(s.holds(sum, want, "an all-reduce pending at Close"), "an all-reduce pending at Close", append(closed, nil)...)
	})
}
