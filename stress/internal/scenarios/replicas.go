package scenarios

import (
	"context"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func replicaLoop(t *trial.Trial) {
	s := newStage(t)
	for range 10 {
		ctx, cancel := context.WithCancelCause(t.Context())
		on := s.stream(ctx, t.Dice)
		switch t.IntN(3) {
		case 0:
			fault, d := t.Fault(), t.Fork()
			sum, _ := s.sumOfSquares(on, t.Dice, onReplica(t.IntN(t.Replicas), func() error {
				d.Dawdle()
				return fault
			}))
			t.Caused(sum.Wait(t.Context()), "an all-reduce whose replica failed", fault)
			t.Caused(on.Sync(t.Context()), "the first Sync", fault)
			t.OK(on.Sync(t.Context()), "the second Sync")
		case 1:
			fault, d := t.Fault(), t.Fork()
			cancelled := t.Go(func() {
				d.Linger()
				cancel(fault)
			})
			sum, want := s.sumOfSquares(on, t.Dice, nil)
			t.Caused(s.holds(sum, want, "a cancelled all-reduce"), "a cancelled all-reduce", nil, fault)
			cancelled()
		}
		cancel(nil)
		s.goodJob(t.Dice, "a fault")
	}
}
