package ranktest

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var closing = topic{
	name:       "closing",
	everywhere: []func(*fixture){closeFailsWhatWaitsAndRefusesTheRest, closeAtAnyMomentGivesNoWrongAnswer},
	oneProcess: []func(*fixture){closeWaitsForACommittedRound, closeCancelsARun},
}

// closed checks the error of a call that Close overtook. Processes close one
// after another, so a call may hear first that its peer has gone.
func (f *fixture) closed(err error) {
	f.Helper()
	kinds := []error{context.Canceled, troupe.ErrFailedPrecondition}
	if !f.OneProcess {
		kinds = append(kinds, collectives.ErrPeerLost)
	}
	if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		f.Errorf("got %v, want one of %q", err, kinds)
	}
}

func closeFailsWhatWaitsAndRefusesTheRest(f *fixture) {
	w := f.ownWorld(3)
	sides, subs := w.open(f.ctx, 0, nil), w.split(make([]int, 3), make([]int, 3))
	accept := func(ctx context.Context, r *rank) error { return second(collectives.Accept(ctx, r, 2)) }
	calls := []rankFunc{sends(1, 1), receives(1, 1), accept, collectives.Resync, gathering(collectives.Quorum(2, never, nil))}
	for _, c := range everyCollective {
		calls = append(calls, c.with())
	}
	ranks := []*rank{w.Ranks[0], sides[0].Rank(), subs[0]}
	var pending []*collectives.Pending
	for _, r := range ranks {
		for _, call := range calls {
			pending = append(pending, collectives.Start(f.ctx, r, call))
		}
	}

	f.ok(w.Close(), w.Close())
	for _, err := range convert(pending, f.wait) {
		if f.closed(err); f.OneProcess {
			f.fails(err, context.Canceled, "closed")
		}
	}
	for _, s := range sides {
		f.closed(f.ended(s.Context()))
	}
	for _, r := range ranks {
		for _, call := range calls {
			f.fails(call(f.ctx, r), troupe.ErrFailedPrecondition)
			f.fails(f.wait(collectives.Start(f.ctx, r, call)), troupe.ErrFailedPrecondition)
		}
		f.fails(second(collectives.Open(f.ctx, r, nil)), troupe.ErrFailedPrecondition)
		f.fails(collectives.Abort(r, nil), troupe.ErrFailedPrecondition)
		r.Leave(nil)
	}
	f.fails(w.Run(f.ctx, sum), troupe.ErrFailedPrecondition)
}

func closeAtAnyMomentGivesNoWrongAnswer(f *fixture) {
	tries := testenv.Size(12, 4)
	if f.OneProcess {
		tries = testenv.Size(150, 30)
	}
	for try := range tries {
		w := f.ownWorld(3)
		moment, reached := context.WithCancel(f.ctx)
		closed := make(chan error)
		go func() {
			<-moment.Done()
			_, yield := cancelAfterYields(f.ctx, try)
			yield()
			closed <- w.Close()
		}()
		finished := make([]int, 3)
		for _, err := range w.each(func(ctx context.Context, r *rank) (err error) {
			defer reached()
			for k := &finished[r.ID()]; ; *k++ {
				if *k == try%4 {
					reached()
				}
				runtime.Gosched() // on one core, each of the closer's yields would cost it a time slice
				if err := mixedRound(ctx, r, try+*k); err != nil {
					return err
				}
			}
		}) {
			f.closed(err)
		}
		f.ok(<-closed)
		if f.OneProcess {
			f.equal(finished, filled(3, finished[0]))
		}
	}
}

// mixedRound is the k-th of a series that has every collective, and large sums between.
func mixedRound(ctx context.Context, r *rank, k int) error {
	if k%2 == 0 {
		return everyCollective[k/2%len(everyCollective)].call(ctx, r)
	}
	const n = 20_000
	buf := filled(n, k+r.ID()+1)
	defer clear(buf) // the race detector reports any later use by the engine
	if err := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum); err != nil {
		return err
	}
	return sameBits(buf, filled(n, k*r.Size()+triangle(r.Size())))
}

func closeWaitsForACommittedRound(f *fixture) {
	w := f.ownWorld(2)
	pending, release := w.heldMerge(f.ctx)
	closed := make(chan error, 1)
	go func() { closed <- w.Close() }()
	f.stillWaits(pending[0])
	if len(closed) > 0 {
		f.Error("Close returned while a reducer was running")
	}
	release()
	f.ok(append(convert(pending, f.wait), <-closed)...)
}

func closeCancelsARun(f *fixture) {
	w := f.ownWorld(3)
	f.fails(w.Run(f.ctx, except(0,
		func(context.Context, *rank) error { return w.Close() },
		func(ctx context.Context, _ *rank) error { return f.ended(ctx) },
	)), context.Canceled, "closed")
}
