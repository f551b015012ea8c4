package spin

import (
	"context"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestUntilEndsEvenWhenTheClockStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if Until(t.Context(), func() bool { return false }) {
			t.Error("Until reported what never happened")
		}
	})
}

func TestUntilDoesNotYieldOnceItsContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	looks := 0
	if Until(ctx, func() bool { looks++; cancel(); return false }); looks != checksPerYield {
		t.Errorf("it looked %d times, want %d", looks, checksPerYield)
	}
}

func TestNoEventIsLostWhenAPostRacesWithGivingUp(t *testing.T) {
	var s Signal
	s.Init()
	gaveUp := make(chan struct{})
	close(gaveUp)
	for i := range testenv.Size(20000, 4000) {
		go s.Post(1)
		go s.Post(2)
		if i%2 == 0 {
			s.Poll(t.Context(), i%4 == 0)
		}
		got := s.Take() | s.Park(gaveUp)
		for got != 3 {
			if got |= s.Park(nil); got > 3 {
				t.Fatalf("events %#x", got)
			}
		}
	}
}
