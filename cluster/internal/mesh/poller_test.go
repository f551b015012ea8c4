package mesh

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/internal/spin"
)

func TestPatienceGrowsWithTheCallUpToItsLimit(t *testing.T) {
	for bytes, want := range map[int]time.Duration{0: spin.Budget, 100_000: spin.Budget + 100*time.Microsecond, 1 << 30: maxPatience} {
		if got := patience(bytes); got != want {
			t.Errorf("a call of %d bytes polls for %v, want %v", bytes, got, want)
		}
	}
}

func TestPollingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var p poller
	reads := 0
	p.poll(ctx, 1<<30, func() bool { return false }, func() {
		if reads++; reads == 2 {
			cancel()
		}
	})
	if reads != 2 {
		t.Errorf("it read %d times, and its context ended in the second", reads)
	}
}

func TestPollingRestsOnlyWhenSlowYieldsOutweighTheOthers(t *testing.T) {
	const slow, quick = 2 * slowYield, slowYield / 2
	for _, c := range []struct {
		quickPerSlow int
		rests        bool
	}{{0, true}, {2, true}, {4, false}, {20, false}} {
		var p poller
		now := time.Duration(0)
		for turn := range 1000 {
			took := quick
			if turn%(c.quickPerSlow+1) == 0 {
				took = slow
			}
			now += took
			p.noteTurn(now, took)
		}
		if rests := p.restUntil.Load() > 0; rests != c.rests {
			t.Errorf("with %d quick yields for each slow one, it rests: %v", c.quickPerSlow, rests)
		}
	}
}
