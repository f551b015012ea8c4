package mesh

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/internal/spin"
)

func TestPollingLastsLongerForALargerCallUpToALimit(t *testing.T) {
	for bytes, want := range map[int]time.Duration{0: spin.Budget, 100_000: spin.Budget + 100*time.Microsecond, 1 << 30: maxPollLimit} {
		if got := pollLimit(bytes); got != want {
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
