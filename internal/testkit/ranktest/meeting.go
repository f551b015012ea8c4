package ranktest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing/synctest"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var meeting = topic{
	name: "meeting",
	everywhere: []func(*fixture){
		keysMayComeInAnyOrder, goroutinesShareARank, startedRoundsKeepTheirOrder, aBusyKeyIsRefused,
		aKeyMayBeUsedAgainAfterManyOthers, stepCatchesDrift, resyncRealigns, aFailedResyncCostsOnlyItself,
		waitGivesUpAndTheRoundGoesOn, nestedStartsReturn,
	},
	oneProcess: []func(*fixture){nobodyPassesABarrierEarly},
}

// adds is a call that brings value to a sum that must come to want.
func adds(value, want int, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error { return sumTo(ctx, r, value, want, opts...) }
}

func keysMayComeInAnyOrder(f *fixture) {
	w, a, b := f.world(2), collectives.Key("a"), collectives.Key("b")
	f.ok(convert([]*collectives.Pending{
		w.start(f.ctx, 0, adds(1, 3, a)), w.start(f.ctx, 0, adds(10, 30, b)),
		w.start(f.ctx, 1, adds(20, 30, b)), w.start(f.ctx, 1, adds(2, 3, a)),
	}, f.wait)...)

	// No key is the empty key.
	keyless := w.start(f.ctx, 0, adds(1, 3))
	f.ok(sumTo(f.ctx, w.Ranks[1], 2, 3, collectives.Key("")), f.wait(keyless))
}

func goroutinesShareARank(f *fixture) {
	w := f.world(3)
	rounds := testenv.Size(100, 20)
	var users sync.WaitGroup
	for user := range 8 {
		users.Go(func() {
			key := collectives.Key(fmt.Sprint("user ", user))
			w.all(func(ctx context.Context, r *rank) (err error) {
				for k := user * 1000; k < user*1000+rounds && err == nil; k++ {
					err = sumTo(ctx, r, k*(r.ID()+1), k*6, key)
				}
				return err
			})
		})
	}
	users.Wait()
}

func startedRoundsKeepTheirOrder(f *fixture) {
	w := f.world(3)
	var pending []*collectives.Pending
	for i := range w.Ranks {
		for k := range 50 {
			pending = append(pending, w.start(f.ctx, i, adds(k*(i+1), k*6)))
		}
	}
	f.ok(convert(pending, f.wait)...)
}

func aBusyKeyIsRefused(f *fixture) {
	w := f.world(2)
	outcomes := make(chan error, 2)
	for range 2 {
		go func() { outcomes <- sum(f.ctx, w.Ranks[0]) }()
	}
	f.fails(<-outcomes, troupe.ErrFailedPrecondition, "same key")
	// The refused call took no turn, and did the other no harm.
	f.ok(sum(f.ctx, w.Ranks[1]), <-outcomes)
	w.works()
}

func aKeyMayBeUsedAgainAfterManyOthers(f *fixture) {
	w := f.world(3)
	// Only rank 0 has used this key, so its count must outlast all the others.
	held := collectives.Key("held")
	f.ok(collectives.Abort(w.Ranks[0], errCause, held))
	keys := testenv.Size(2500, 300) // more than are retired in one batch
	w.all(func(ctx context.Context, r *rank) (err error) {
		for k := 0; k < keys+keys/5 && err == nil; k++ {
			err = sumTo(ctx, r, k, 3*k, collectives.Key(fmt.Sprint(k%keys)))
		}
		return err
	})
	for _, err := range f.on(w.Ranks[1:], adds(1, 0, held)) {
		f.hasCause(err)
	}
	w.works(held)
}

func stepCatchesDrift(f *fixture) {
	w := f.world(3)
	for _, c := range everyCollective {
		w.allFail(func(ctx context.Context, r *rank) error {
			return c.call(ctx, r, collectives.Step(7+r.ID()/2))
		}, collectives.ErrMismatch, "step 7", "step 8")
	}
	// Step 0 is not the same as none.
	w.allFail(func(ctx context.Context, r *rank) error {
		return sumRanks(ctx, r, atRoot(r, collectives.Step(0)))
	}, collectives.ErrMismatch, "step 0")
	w.works(collectives.Step(-1))
}

func resyncRealigns(f *fixture) {
	w, other := f.world(3), collectives.Key("other")
	for range 3 {
		f.ok(collectives.Abort(w.Ranks[0], nil))
	}
	f.ok(collectives.Abort(w.Ranks[1], nil))
	open := w.start(f.ctx, 2, adds(100, 0, other))

	w.all(collectives.Resync)
	f.fails(f.wait(open), troupe.ErrFailedPrecondition, "resync")
	w.works()
	w.works(other)
}

func aFailedResyncCostsOnlyItself(f *fixture) {
	w := f.world(2)
	open := w.start(f.ctx, 0, sum)
	f.fails(collectives.Resync(f.within(brief), w.Ranks[0]), context.DeadlineExceeded, "resync")
	f.fails(collectives.Resync(f.ctx, w.Ranks[1]), context.DeadlineExceeded)
	f.ok(sum(f.ctx, w.Ranks[1]), f.wait(open))
	w.all(collectives.Resync)
	w.works()
}

func waitGivesUpAndTheRoundGoesOn(f *fixture) {
	const n = 100_000 // shared out, so that it needs workers and has no waiter
	w := f.world(2)
	large := func(ctx context.Context, r *rank) error {
		buf := filled(n, r.ID()+1)
		return errors.Join(collectives.AllReduce(ctx, r, buf, buf, collectives.Sum), sameBits(buf, filled(n, 3)))
	}
	first := w.start(f.ctx, 0, large)
	f.fails(first.Wait(f.within(brief)), context.DeadlineExceeded)
	second := w.start(f.ctx, 1, large)
	<-first.Done()
	<-second.Done()
	// Once there is an outcome, it is given however often and whatever the context.
	f.ok(first.Wait(f.cancelled()), first.Wait(f.ctx), second.Wait(f.ctx))
}

func nestedStartsReturn(f *fixture) {
	w := f.world(2)
	outer := w.start(f.ctx, 0, func(ctx context.Context, r *rank) error {
		return errors.Join(f.wait(collectives.Start(ctx, r, adds(1, 3))), sumTo(ctx, r, 10, 30))
	})
	f.ok(sumTo(f.ctx, w.Ranks[1], 2, 3), sumTo(f.ctx, w.Ranks[1], 20, 30), f.wait(outer))
	f.hasCause(f.wait(w.start(f.ctx, 0, func(context.Context, *rank) error { return errCause })))
}

// stillWaits checks that p has not ended, though every goroutine is at rest.
func (f *fixture) stillWaits(p *collectives.Pending) {
	f.Helper()
	synctest.Wait()
	select {
	case <-p.Done():
		f.Errorf("the call has returned: %v", f.wait(p))
	default:
	}
}

func nobodyPassesABarrierEarly(f *fixture) {
	w := f.world(3)
	for _, c := range everyCollective {
		second, root := w.start(f.ctx, 1, c.with()), w.start(f.ctx, 2, c.with())
		f.stillWaits(second)
		f.stillWaits(root)
		f.ok(c.call(f.ctx, w.Ranks[0]), f.wait(second), f.wait(root))
	}
}
