package collectives_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func barrier(ctx context.Context, r *collectives.Rank) error { return collectives.Barrier(ctx, r) }

func wantError(t *testing.T, err, kind error, says string) {
	t.Helper()
	if !errors.Is(err, kind) || err != nil && !strings.Contains(err.Error(), says) {
		t.Errorf("got error %v, want %v that says %q", err, kind, says)
	}
}

func TestStartAnswersWhileARankIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine, g := newGroup(t, 3)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var returned atomic.Bool
		began := time.Now()
		stuck := g.Start(ctx, func(ctx context.Context, r *collectives.Rank) error {
			if r.ID() == 1 {
				time.Sleep(time.Hour)
				defer returned.Store(true)
			}
			return barrier(ctx, r)
		})
		wantError(t, stuck.Wait(ctx), context.DeadlineExceeded, "")
		wantError(t, g.Start(t.Context(), barrier).Wait(t.Context()), nil, "")
		if took := time.Since(began); took != time.Second {
			t.Errorf("the answer took %v", took)
		}

		synctest.Wait() // until the deadline has reached the ranks
		wantError(t, engine.Close(), nil, "")
		if !returned.Load() {
			t.Error("the engine's Close did not wait for the run")
		}
		wantError(t, stuck.Wait(ctx), context.DeadlineExceeded, "waiting for ranks [1]")
	})
}

func TestTheRoundTimeoutIsFiveMinutesUnlessTurnedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, usual := newGroup(t, 2)
		_, untimed := newGroup(t, 2, troupe.WithRoundTimeout(0))
		waiting, began := collectives.Start(t.Context(), untimed.Rank(0), barrier), time.Now()

		wantError(t, barrier(t.Context(), usual.Rank(0)), context.DeadlineExceeded, "timeout")
		if took := time.Since(began); took < 5*time.Minute || took > 5*time.Minute*9/8 {
			t.Errorf("the timeout came after %v", took)
		}
		time.Sleep(24 * time.Hour)
		wantError(t, errors.Join(barrier(t.Context(), untimed.Rank(1)), waiting.Wait(t.Context())), nil, "")
	})
}

func TestClosingAGroupSparesTheOthers(t *testing.T) {
	engine, closed := newGroup(t, 2)
	other, err := engine.NewGroup(2)
	wantError(t, errors.Join(err, closed.Close()), nil, "")
	wantError(t, closed.Start(t.Context(), barrier).Wait(t.Context()), troupe.ErrFailedPrecondition, "the group is closed")
	wantError(t, other.Run(t.Context(), barrier), nil, "")

	waiting := collectives.Start(t.Context(), other.Rank(0), barrier)
	wantError(t, engine.Close(), nil, "")
	wantError(t, waiting.Wait(t.Context()), context.Canceled, "the engine closed")
	wantError(t, other.Run(t.Context(), barrier), troupe.ErrFailedPrecondition, "closed")
	wantError(t, collectives.Start(t.Context(), other.Rank(0), barrier).Wait(t.Context()), troupe.ErrFailedPrecondition, "closed")
	wantError(t, other.Close(), nil, "")
}

func TestTheEngineMayCloseWhileRunsStart(t *testing.T) {
	for try := range testenv.Size[int32](100, 20) {
		engine, g := newGroup(t, 2, troupe.WithCPUs(1))
		var users sync.WaitGroup
		var runs atomic.Int32
		for range 3 {
			users.Go(func() {
				var err error
				for err == nil {
					if runs.Add(1) == try%10+1 {
						users.Go(func() { wantError(t, engine.Close(), nil, "") })
						users.Go(func() { wantError(t, g.Close(), nil, "") })
					}
					err = g.Start(t.Context(), func(ctx context.Context, r *collectives.Rank) error {
						buf := make([]float32, 10_000)
						return collectives.AllReduce(ctx, r, buf, buf, collectives.Sum)
					}).Wait(t.Context())
				}
				if !errors.Is(err, context.Canceled) {
					wantError(t, err, troupe.ErrFailedPrecondition, "closed")
				}
			})
		}
		users.Wait()
	}
}

func TestAGroupMayHaveFarMoreRanksThanCores(t *testing.T) {
	const size = 1000
	_, g := newGroup(t, size)
	wantError(t, g.Run(t.Context(), func(ctx context.Context, r *collectives.Rank) error {
		buf := []int{r.ID(), 1, 99: 0}
		err := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum)
		if buf[0] != size*(size-1)/2 || buf[1] != g.Size() {
			t.Errorf("rank %d got %v", r.ID(), buf[:2])
		}
		return err
	}), nil, "")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := barrier(ctx, g.Rank(0))
	wantError(t, err, context.Canceled, "31 32] and 967 more")
	if failed, ok := errors.AsType[*collectives.RoundError](err); !ok || len(failed.Missing) != size-1 {
		t.Errorf("%#v does not list every missing rank", err)
	}
}

func TestMisuseIsAnInvalidArgument(t *testing.T) {
	engine, g := newGroup(t, 2)
	ctx, invalid := t.Context(), troupe.ErrInvalidArgument
	var noContext context.Context
	for _, size := range []int{-1, 0, 1<<16 + 1} {
		_, err := engine.NewGroup(size)
		wantError(t, err, invalid, "between 1 and 65536")
	}
	wantError(t, barrier(ctx, g.Rank(2)), invalid, "no rank 2")
	wantError(t, barrier(ctx, g.Rank(-1)), invalid, "no rank -1")
	wantError(t, g.Run(noContext, barrier), invalid, "context is nil")
	wantError(t, g.Run(ctx, nil), invalid, "function is nil")
	wantError(t, g.Start(ctx, nil).Wait(ctx), invalid, "function is nil")
	wantError(t, g.Start(ctx, barrier).Wait(noContext), invalid, "context is nil")

	for _, none := range []*collectives.Group{nil, {}} {
		for _, err := range []error{none.Run(ctx, barrier), none.Start(ctx, barrier).Wait(ctx), barrier(ctx, none.Rank(none.Size())), none.Close()} {
			wantError(t, err, invalid, "group is nil")
		}
	}
	for _, none := range []*collectives.Pending{nil, {}} {
		wantError(t, none.Wait(ctx), invalid, "Pending is nil")
	}
	for _, none := range []*collectives.Scope{nil, {}} {
		none.Leave(nil)
		wantError(t, collectives.Send(none.Context(), none.Rank(), none.Payload(), 0), invalid, "rank is nil")
	}
	wantError(t, g.Run(ctx, barrier), nil, "")
}

// Each rank's error lists nearly all the others, which must not take memory by the square.
func TestARoundThatFailsAmongManyRanksTakesLinearMemory(t *testing.T) {
	const size = 4000
	_, g := newGroup(t, size)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var pending []*collectives.Pending
	for i := range size / 2 {
		pending = append(pending, collectives.Start(ctx, g.Rank(i), barrier))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cancel()
	for _, p := range pending {
		if failed, ok := errors.AsType[*collectives.RoundError](p.Wait(t.Context())); !ok || len(failed.Missing) != size/2 {
			t.Fatalf("got %v", failed)
		}
	}
	runtime.ReadMemStats(&after)
	if perRank := (after.TotalAlloc - before.TotalAlloc) / size; perRank > 1<<10 {
		t.Errorf("the failure took %d bytes a rank", perRank)
	}
}
