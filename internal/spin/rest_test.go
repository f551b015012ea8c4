package spin

import (
	"testing"
	"time"
)

func TestPollingRestsOnlyWhenSlowYieldsOutweighTheOthers(t *testing.T) {
	const slow, quick = 2 * slowYield, slowYield / 2
	for _, c := range []struct {
		quickPerSlow int
		rests        bool
	}{{0, true}, {2, true}, {4, false}, {20, false}} {
		var r Rest
		now := time.Duration(0)
		for turn := range 1000 {
			took := quick
			if turn%(c.quickPerSlow+1) == 0 {
				took = slow
			}
			now += took
			r.Note(now, took)
		}
		if rests := r.Due(0); rests != c.rests {
			t.Errorf("with %d quick yields for each slow one, it rests: %v", c.quickPerSlow, rests)
		}
	}
}

func TestNobodyYieldsDuringARest(t *testing.T) {
	defer goroutines.until.Store(0)
	goroutines.until.Store(int64(Now() + time.Hour))
	looks := 0
	if Until(t.Context(), func() bool { looks++; return false }); looks != checksPerYield {
		t.Errorf("it looked %d times, want %d", looks, checksPerYield)
	}
}
