package scenarios

import (
	"context"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// What Close may do to a call: cancel it, or refuse it.
var closed = []error{context.Canceled, troupe.ErrFailedPrecondition}

func closeAnyMoment(t *trial.Trial) {
	s := newStage(t)
	t.Injected(1)
	t.Each(4, func(i int, d *trial.Dice) {
		if i < 2 {
			d.Linger()
			t.OK(s.engine.Close(), "Close")
			return
		}
		var err error
		for err == nil {
			sum, want := s.sumOfSquares(s.stream(t.Context(), d), d, nil)
			err = s.holds(sum, want, "an all-reduce during Close")
		}
		t.Caused(err, "an all-reduce during Close", closed...)
	})
}
