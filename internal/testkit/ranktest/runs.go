package ranktest

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

var runs = topic{
	name: "runs",
	everywhere: []func(*fixture){
		aRunHasRoundsOfItsOwn, aRanksErrorFailsTheOthersRounds, aRankThatReturnsEarlyFailsWhatNeedsIt,
		aCrashFailsOnlyItsRun, aCrashInStartFailsOnlyThatCall, aRunsDeadlineEndsItsRounds, aRankIsNoUseAfterItsRun,
		aNilPointerAsAnErrorFailsOnlyItsRun,
	},
	oneProcess: []func(*fixture){runCancelsWaitsAndReturnsTheFirstCause, manyRunsShareAGroup},
}

var crashes = map[string]func(){
	"panic: boom":    func() { panic("boom") },
	"runtime.Goexit": runtime.Goexit,
}

func aRunHasRoundsOfItsOwn(f *fixture) {
	w := f.world(3)
	outside := w.start(f.ctx, 0, sum)
	for _, c := range everyCollective {
		f.ok(w.Run(f.ctx, func(ctx context.Context, r *rank) error {
			if err := c.call(ctx, r); err != nil || r.ID() > 0 {
				return err
			}
			return collectives.Abort(r, errCause) // a count that must end with the run
		}))
	}
	f.ok(append(f.on(w.Ranks[1:], sum), f.wait(outside))...)
}

func aRanksErrorFailsTheOthersRounds(f *fixture) {
	w := f.world(3)
	for culprit := range 3 {
		f.hasCause(w.Run(f.ctx, except(culprit,
			func(ctx context.Context, r *rank) error {
				f.ok(sum(ctx, r))
				return errCause
			},
			func(_ context.Context, r *rank) error {
				f.ok(sum(f.ctx, r))
				err := sum(f.ctx, r)
				f.hasCause(err)
				return err
			})))
		f.ok(w.Run(f.ctx, sum))
	}
}

func aRankThatReturnsEarlyFailsWhatNeedsIt(f *fixture) {
	w := f.world(2)
	idle := func(context.Context, *rank) error { return nil }
	for _, call := range []rankFunc{sum, sends(1, 1), receives(1, 1)} {
		err := w.Run(f.ctx, except(1, idle, call))
		f.fails(err, troupe.ErrFailedPrecondition, "no more calls")
		f.blames(err, 1)
	}
	f.ok(w.Run(f.ctx, sum))
}

func aCrashFailsOnlyItsRun(f *fixture) {
	w := f.world(3)
	for says, crash := range crashes {
		err := w.Run(f.ctx, except(1, func(context.Context, *rank) error { crash(); return nil }, sum))
		f.fails(err, troupe.ErrInternal, says, "aCrashFailsOnlyItsRun")
		f.ok(w.Run(f.ctx, sum))
	}
}

func aNilPointerAsAnErrorFailsOnlyItsRun(f *fixture) {
	w := f.world(2)
	for _, none := range []error{(*fs.PathError)(nil), (*collectives.RoundError)(nil)} {
		err := w.Run(f.ctx, except(1, func(context.Context, *rank) error { return none }, sum))
		f.fails(err, troupe.ErrInternal, "nil pointer")
		f.ok(w.Run(f.ctx, sum))
	}
}

func aCrashInStartFailsOnlyThatCall(f *fixture) {
	w := f.world(2)
	for says, crash := range crashes {
		f.fails(f.wait(w.start(f.ctx, 0, func(context.Context, *rank) error { crash(); return nil })), troupe.ErrInternal, says)
		w.works()
	}
}

func aRunsDeadlineEndsItsRounds(f *fixture) {
	w := f.world(2)
	deadlock := func(ctx context.Context, r *rank) error { return receives(0, 1-r.ID())(ctx, r) }
	f.fails(w.Run(f.within(brief), deadlock), context.DeadlineExceeded)
	f.ok(w.Run(f.ctx, sum))
}

func aRankIsNoUseAfterItsRun(f *fixture) {
	w := f.world(2)
	kept := make([]*rank, 4)
	f.ok(w.Run(f.ctx, func(ctx context.Context, r *rank) (err error) {
		kept[r.ID()] = r
		kept[2+r.ID()], err = collectives.Split(ctx, r, 0, 0)
		return err
	}))
	f.among(kept).allFail(sum, troupe.ErrFailedPrecondition)
	f.ok(w.Run(f.ctx, sum))
}

func runCancelsWaitsAndReturnsTheFirstCause(f *fixture) {
	w := f.world(4)
	var returned atomic.Int32
	err := w.Run(f.ctx, except(2,
		func(context.Context, *rank) error { return errCause },
		func(ctx context.Context, r *rank) error {
			defer returned.Add(1)
			f.hasCause(f.ended(ctx))
			<-f.within(brief).Done()
			return errors.New("an echo")
		}))
	if err != errCause || returned.Load() != 3 {
		f.Errorf("Run returned %v after %d of the other 3 ranks", err, returned.Load())
	}
	f.hasCause(w.Run(f.cancelled(), func(context.Context, *rank) error {
		f.Error("a run began after its context had ended")
		return nil
	}))
}

func manyRunsShareAGroup(f *fixture) {
	w := f.world(3)
	var users sync.WaitGroup
	for user := range 32 {
		users.Go(func() {
			err := w.Run(f.ctx, func(ctx context.Context, r *rank) (err error) {
				for k := 0; k < 20 && err == nil; k++ {
					if user%2 == 1 && k == user/2 && r.ID() == user%3 {
						return errCause
					}
					err = sumTo(ctx, r, user*100+k, 3*(user*100+k))
				}
				return err
			})
			if user%2 == 1 {
				f.hasCause(err)
			} else {
				f.ok(err)
			}
		})
	}
	users.Wait()
}
