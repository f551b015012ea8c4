package scenarios

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A collision is a few goroutines that do one short thing at the same moment, while the context of
// the first is cancelled. Some bugs are open for a few instructions only, so it is repeated many times.
// All wait for each other in between, so that no later message can make up for one that was lost.
type collision struct {
	goroutines, times int
	// together says that the cancel may fail them all, as it does the ranks of a round.
	together bool
	act      func(ctx context.Context, d *trial.Dice, who, turn int) error
}

func (c collision) run(t *trial.Trial) {
	fault := t.Fault()
	contexts, cancels := make([]context.Context, c.times), make([]context.CancelCauseFunc, c.times)
	for i := range contexts {
		contexts[i], cancels[i] = context.WithCancelCause(t.Context())
	}
	var arrivals, usual atomic.Int64 // usual is how long the first goroutine took, when it last succeeded
	t.Each(c.goroutines+1, func(who int, d *trial.Dice) {
		for turn := 0; turn < c.times && t.Context().Err() == nil; turn++ {
			arrivals.Add(1)
			meet(t, func() bool { return arrivals.Load() >= int64((turn+1)*(c.goroutines+1)) })
			if who == c.goroutines {
				if span := usual.Load(); span > 0 && !d.OneIn(4) {
					pollFor(time.Duration(d.Int64N(min(span, int64(time.Millisecond)*5))))
					cancels[turn](fault)
					t.Injected(1)
				}
				continue
			}
			ctx, causes := t.Context(), []error{nil}
			if who == 0 {
				ctx = contexts[turn]
			}
			if who == 0 || c.together {
				causes = append(causes, fault)
			}
			for range d.IntN(1 << d.IntN(10)) { // up to a few hundred nanoseconds
				arrivals.Load()
			}
			began := time.Now()
			if err := c.act(ctx, d, who, turn); err != nil {
				causedAnywhere(t, err, fmt.Sprintf("goroutine %d in collision %d", who, turn), causes...)
			} else if who == 0 {
				usual.Store(int64(time.Since(began)))
			}
		}
	})
}

// meet polls, so that all go on at the same moment, but falls idle if one of them has hung.
func meet(t *trial.Trial, all func() bool) {
	for range 2000 {
		if all() {
			return
		}
		runtime.Gosched()
	}
	t.Await(all)
}

// pollFor waits for less time than a sleep can.
func pollFor(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
		runtime.Gosched()
	}
}
