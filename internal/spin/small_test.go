package spin

import (
	"context"
	"testing"
	"time"
)

// restingShare plays slow yields that each come a gap after polling has begun again.
func restingShare(took, gap time.Duration) float64 {
	var b backoff
	var now, rested time.Duration
	for range 1000 {
		now += gap + took
		b.Note(now, took)
		b.Note(now+1, took) // another waiter has lost the same time
		rest := max(time.Duration(b.until.Load())-now, 0)
		now, rested = now+rest, rested+rest
	}
	return float64(rested) / float64(now)
}

func TestSmallWaitsRestAmongBusyGoroutinesAndHardlyAfterAHiccup(t *testing.T) {
	for _, c := range []struct {
		name        string
		took, gap   time.Duration
		least, most float64
	}{
		{"short tasks", 200 * time.Microsecond, 10 * time.Microsecond, 0.99, 0.999},
		{"whole time slices", 20 * time.Millisecond, 10 * time.Microsecond, 0.97, 0.99},
		{"hiccups", time.Millisecond, 100 * time.Millisecond, 0, 0.01},
		{"quick yields", Budget, 0, 0, 0},
	} {
		if share := restingShare(c.took, c.gap); share < c.least || share > c.most {
			t.Errorf("%s: it rests for %.3f of the time, want %v to %v", c.name, share, c.least, c.most)
		}
	}
}

// pollWatcher counts the looks at it that come before each yield.
type pollWatcher struct {
	context.Context
	looks int
}

func (w *pollWatcher) Err() error { w.looks++; return context.Canceled }

func TestSmallWaitsPollAgainAfterARest(t *testing.T) {
	defer smallWaits.until.Store(0)
	var s Signal
	ctx := &pollWatcher{Context: t.Context()}
	smallWaits.until.Store(int64(Now() + time.Hour))
	for range 3*waitsPerClockRead + 1 {
		s.PollSmall(ctx, true)
	}
	if ctx.looks > 0 {
		t.Errorf("it was about to yield %d times during the rest", ctx.looks)
	}
	smallWaits.until.Store(0)
	for range waitsPerClockRead {
		s.PollSmall(ctx, true)
	}
	if s.unpolled > 0 {
		t.Errorf("%d more waits are not to poll", s.unpolled)
	}
}
