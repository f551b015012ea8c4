package ranktest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var failures = topic{
	name: "failures",
	everywhere: []func(*fixture){
		aMismatchSaysWhoBroughtWhat, anyTwoCollectivesMismatch, rootsMustAgree, partsMustAddUp,
		manyBuffersMustAgreeOneByOne, aLateRankEntersNoOtherRound, aDeadlineNamesWhoIsMissing,
		aCancelFailsTheRoundForAll, abortStandsInForACall, aFailureSparesOtherKeys, theGroupTimeoutApplies,
		receiveAndAcceptOutlastTheGroupTimeout, leaveFailsWhatNeedsTheRank, atomicLeavesDstUntouched,
		aCancelAtAnyMomentGivesNoWrongAnswer,
	},
	oneProcess: []func(*fixture){aMismatchIsFoundBeforeAllHaveCome, theFirstCauseIsKept, eachRankOwnsItsError},
}

func reducing[T collectives.Element](n int, op collectives.Op, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error {
		return collectives.AllReduce(ctx, r, make([]T, n), make([]T, n), op, opts...)
	}
}

// except is usual on every rank but one.
func except(id int, odd, usual rankFunc) rankFunc {
	return func(ctx context.Context, r *rank) error {
		if r.ID() == id {
			return odd(ctx, r)
		}
		return usual(ctx, r)
	}
}

func aMismatchSaysWhoBroughtWhat(f *fixture) {
	w := f.world(3)
	for says, odd := range map[string]rankFunc{
		"all-reduce of 102 float32":                reducing[float32](102, collectives.Sum),
		"all-reduce of 0 float32":                  reducing[float32](0, collectives.Sum),
		"all-reduce of 2000000 float32":            reducing[float32](2_000_000, collectives.Sum),
		"all-reduce of 98 int32":                   reducing[int32](98, collectives.Sum),
		"all-reduce of 49 float64":                 reducing[float64](49, collectives.Sum),
		"all-reduce of 98 float32, op Max":         reducing[float32](98, collectives.Max),
		"all-reduce of 98 float32, op Sum, atomic": reducing[float32](98, collectives.Sum, collectives.Atomic()),
		"barrier": everyCollective[0].with(),
	} {
		for id := range w.Ranks {
			for _, err := range w.each(except(id, odd, reducing[float32](98, collectives.Sum))) {
				f.fails(err, collectives.ErrMismatch, fmt.Sprintf("rank %d brought %s", id, says), "all-reduce of 98 float32, op Sum")
				f.fails(err, troupe.ErrInvalidArgument)
				f.blames(err, -1)
			}
			w.works()
		}
	}
	w.allFail(except(1, reducing[int](1, collectives.Sum), reducing[int64](1, collectives.Sum)), collectives.ErrMismatch)
	w.allFail(func(ctx context.Context, r *rank) error {
		if r.ID() == 0 {
			return second(collectives.AllGather(ctx, r, []int32{}))
		}
		return second(collectives.AllGather(ctx, r, []uint32{}))
	}, collectives.ErrMismatch, "(int32)", "(uint32)")
}

func second[T any](_ T, err error) error { return err }

func anyTwoCollectivesMismatch(f *fixture) {
	w := f.world(3)
	for i, usual := range everyCollective {
		for j, odd := range everyCollective {
			if i != j {
				w.allFail(except((i+j)%3, odd.with(), usual.with()), collectives.ErrMismatch, "brought "+usual.name, "brought "+odd.name)
			}
		}
		w.all(usual.with())
	}
}

func rootsMustAgree(f *fixture) {
	w := f.world(2)
	for _, roots := range [][]int{{1, 0}, {0, 1}} {
		w.allFail(func(ctx context.Context, r *rank) error {
			return collectives.Broadcast(ctx, r, own(r), roots[r.ID()])
		}, collectives.ErrMismatch,
			fmt.Sprint("rank 0 brought broadcast of 1 int, root ", roots[0]), fmt.Sprint("rank 1 brought broadcast of 1 int, root ", roots[1]))
		w.works()
	}
}

func partsMustAddUp(f *fixture) {
	w := f.world(3)
	for _, whole := range []int{5, 7} {
		w.allFail(func(ctx context.Context, r *rank) error {
			return collectives.AllGatherInto(ctx, r, make([]int, whole), make([]int, r.ID()+1))
		}, collectives.ErrMismatch, "[1 2 3]", fmt.Sprint(whole))
		w.allFail(func(ctx context.Context, r *rank) error {
			return collectives.ReduceScatter(ctx, r, make([]int, r.ID()+1), make([]int, whole), collectives.Sum)
		}, collectives.ErrMismatch, "[1 2 3]", fmt.Sprint(whole))
	}
	w.works()
}

func manyBuffersMustAgreeOneByOne(f *fixture) {
	w := f.world(2)
	for _, alike := range []int{0, 40} { // a long list is described by a digest
		w.allFail(func(ctx context.Context, r *rank) error {
			bufs := append(make([][]int, alike), make([]int, 1+r.ID()), make([]int, 2-r.ID()))
			return collectives.AllReduceMany(ctx, r, bufs, bufs, collectives.Sum)
		}, collectives.ErrMismatch, "lengths")
	}
	w.works()
}

func aLateRankEntersNoOtherRound(f *fixture) {
	w := f.world(2)
	f.fails(w.expires(0, adds(1, 0)), context.DeadlineExceeded)
	next := w.start(f.ctx, 0, adds(5, 10))

	err := sumTo(f.ctx, w.Ranks[1], 2, 0)
	f.fails(err, context.DeadlineExceeded)
	f.blames(err, 0)
	f.ok(sumTo(f.ctx, w.Ranks[1], 5, 10), f.wait(next))
}

func aDeadlineNamesWhoIsMissing(f *fixture) {
	w, key := f.world(4), collectives.Key("loss\n")
	call := adds(1, 0, key)
	patient := w.start(f.ctx, 2, call)
	for _, err := range []error{w.expires(0, call), f.wait(patient)} {
		f.fails(err, context.DeadlineExceeded, `all-reduce "loss\n"`, "[1 3]")
		failed := f.blames(err, 0)
		f.equal([]any{failed.Collective, failed.Key, failed.Missing}, []any{"all-reduce", "loss\n", []int{1, 3}})
	}
	for _, i := range []int{3, 1} {
		f.fails(call(f.ctx, w.Ranks[i]), context.DeadlineExceeded)
	}
	w.works(key)
}

func aCancelFailsTheRoundForAll(f *fixture) {
	w := f.world(3)
	for i, c := range everyCollective {
		culprit, waiter, late := i%3, (i+1)%3, (i+2)%3
		for _, beforeTheCall := range []bool{false, true} {
			ctx, cancel := context.WithCancelCause(f.ctx)
			if beforeTheCall {
				cancel(errCause)
			}
			waiting, cancelled := w.start(f.ctx, waiter, c.with()), w.start(ctx, culprit, c.with())
			cancel(errCause)
			for _, err := range []error{f.wait(cancelled), f.wait(waiting), c.call(f.ctx, w.Ranks[late])} {
				f.fails(err, context.Canceled)
				f.hasCause(err)
				f.equal(f.blames(err, culprit).Collective, c.name)
			}
			w.all(c.with())
		}
	}
}

func abortStandsInForACall(f *fixture) {
	w, key := f.world(3), collectives.Key("k")
	for _, c := range everyCollective {
		waiting := w.start(f.ctx, 0, c.with(key))
		f.ok(collectives.Abort(w.Ranks[1], errCause, key))
		for _, err := range []error{f.wait(waiting), c.call(f.ctx, w.Ranks[2], key)} {
			f.hasCause(err)
			f.blames(err, 1)
		}
		w.all(c.with(key))
	}

	f.ok(collectives.Abort(w.Ranks[0], nil))
	f.fails(sum(f.ctx, w.Ranks[1]), context.Canceled, "rank 0", "aborted")
	f.ok(collectives.Abort(w.Ranks[2], nil)) // a round that has failed can still be skipped
	w.all(func(_ context.Context, r *rank) error { return collectives.Abort(r, nil) })
	w.works()
}

func aFailureSparesOtherKeys(f *fixture) {
	w, spared := f.world(2), collectives.Key("spared")
	waiting := w.start(f.ctx, 0, adds(1, 3, spared))
	w.allFail(except(0, reducing[int](2, collectives.Sum), reducing[int](3, collectives.Sum)), collectives.ErrMismatch, "2 int", "3 int")
	f.ok(sumTo(f.ctx, w.Ranks[1], 2, 3, spared), f.wait(waiting))
}

func theGroupTimeoutApplies(f *fixture) {
	const timeout = 80 * time.Millisecond
	w := f.worldWith(2, Options{RoundTimeout: timeout})
	unhurried := w.start(f.within(patience), 0, adds(1, 3, collectives.Key("own deadline")))
	for _, call := range []rankFunc{sum, sends(1, 1), collectives.Resync} {
		began := time.Now()
		err := call(f.ctx, w.Ranks[0])
		if took := time.Since(began); took < timeout || f.OneProcess && took > timeout*9/8 {
			f.Errorf("a timeout of %v came after %v", timeout, took)
		}
		f.fails(err, context.DeadlineExceeded, "the group's timeout")
		f.equal(f.blames(err, 0).Missing, []int{1})
	}
	f.ok(sumTo(f.within(patience), w.Ranks[1], 2, 3, collectives.Key("own deadline")), f.wait(unhurried))
	f.fails(sum(f.ctx, w.Ranks[1]), context.DeadlineExceeded)
	w.all(func(_ context.Context, r *rank) error { return sum(f.within(patience), r) })
}

func receiveAndAcceptOutlastTheGroupTimeout(f *fixture) {
	w := f.worldWith(2, Options{RoundTimeout: brief})
	receiving := w.start(f.ctx, 1, receives(7, 0))
	accepting := w.start(f.ctx, 1, func(ctx context.Context, r *rank) error {
		s, err := collectives.Accept(ctx, r, 0)
		s.Leave(nil)
		return err
	})
	for range 2 {
		f.fails(sum(f.ctx, w.Ranks[1]), context.DeadlineExceeded)
	}
	s, err := collectives.Open(f.ctx, w.Ranks[0], nil)
	f.ok(err, sends(7, 1)(f.within(patience), w.Ranks[0]), f.wait(receiving), f.wait(accepting))
	s.Leave(nil)
}

func leaveFailsWhatNeedsTheRank(f *fixture) {
	for _, cause := range []error{errCause, nil} {
		w := f.ownWorld(3)
		w.works()
		open := []*collectives.Pending{
			w.start(f.ctx, 0, sum), w.start(f.ctx, 0, receives(0, 1)), w.start(f.ctx, 2, sends(0, 1)),
			w.start(f.ctx, 2, func(ctx context.Context, r *rank) error { return second(collectives.Accept(ctx, r, 1)) }),
		}
		spared := w.start(f.ctx, 0, sends(7, 2))
		w.Ranks[1].Leave(cause)
		w.Ranks[1].Leave(errors.New("a second cause"))

		told := append(convert(open, f.wait), sum(f.ctx, w.Ranks[2]), sum(f.ctx, w.Ranks[1]), collectives.Resync(f.ctx, w.Ranks[0]))
		for _, c := range everyCollective {
			told = append(told, c.call(f.ctx, w.Ranks[0]))
		}
		for _, err := range told {
			f.blames(err, 1)
			if cause != nil {
				f.hasCause(err)
			} else {
				f.fails(err, troupe.ErrFailedPrecondition, "no more calls")
			}
		}
		f.ok(receives(7, 0)(f.ctx, w.Ranks[2]), f.wait(spared))
	}
}

func atomicLeavesDstUntouched(f *fixture) {
	w := f.world(3)
	for _, n := range []int{3, 100_000} {
		for _, opt := range f.allOrNone() {
			call := func(ctx context.Context, r *rank) error {
				buf := filled(n, 7)
				err := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum, opt)
				f.ok(sameBits(buf, filled(n, 7)))
				return err
			}
			w.allFail(except(1, reducing[int](n+1, collectives.Sum, opt), call), collectives.ErrMismatch)
			w.allFail(except(2, func(_ context.Context, r *rank) error { return call(f.cancelled(), r) }, call), context.Canceled)
		}
	}
	w.works(collectives.Atomic())
}

// allOrNone lists the options under which a round has one outcome for all ranks.
func (f *fixture) allOrNone() []collectives.Option {
	if f.OneProcess {
		return []collectives.Option{collectives.Atomic(), {}}
	}
	return []collectives.Option{collectives.Atomic()}
}

func aCancelAtAnyMomentGivesNoWrongAnswer(f *fixture) {
	w := f.world(3)
	stride := testenv.Size(1, 11) // prime to 4 and 3, so every rank cancels every kind of round
	for k := 0; k < 400; k += stride {
		n, atomic := []int{2, 40_000}[k%2], k%4 >= 2
		opts := []collectives.Option{collectives.Step(k)}
		if atomic {
			opts = append(opts, collectives.Atomic())
		}
		outcomes := w.each(func(ctx context.Context, r *rank) error {
			buf := filled(n, k+r.ID())
			if r.ID() == k%3 {
				var stop func()
				ctx, stop = cancelAfterYields(ctx, k/4*k/4%200)
				defer stop()
			}
			err := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum, opts...)
			if err == nil {
				f.ok(sameBits(buf, filled(n, 3*k+3)))
			} else if f.fails(err, context.Canceled); atomic || f.OneProcess {
				f.ok(sameBits(buf, filled(n, k+r.ID())))
			}
			clear(buf) // the race detector reports any later use by the engine
			return err
		})
		if (atomic || f.OneProcess) && ((outcomes[0] == nil) != (outcomes[1] == nil) || (outcomes[1] == nil) != (outcomes[2] == nil)) {
			f.Errorf("round %d ended in %v", k, outcomes)
		}
	}
	w.works()
}

// cancelAfterYields returns a context that ends a varying, very short time from
// now, and a function that waits for that. Timers are too coarse for it.
func cancelAfterYields(ctx context.Context, yields int) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for range yields {
			runtime.Gosched()
		}
	}()
	return ctx, func() { <-ctx.Done() }
}

func aMismatchIsFoundBeforeAllHaveCome(f *fixture) {
	w := f.world(4)
	early := f.on(w.Ranks[:2], except(0, sum, everyCollective[0].with()))
	for _, err := range append(early, f.on(w.Ranks[2:], sum)...) {
		f.fails(err, collectives.ErrMismatch, "rank 0 brought all-reduce", "rank 1 brought barrier")
		f.equal(f.blames(err, -1).Missing, []int{2, 3})
	}
	w.works()
}

func theFirstCauseIsKept(f *fixture) {
	w := f.world(4)
	for _, err := range []error{
		sum(f.cancelled(), w.Ranks[3]),
		sum(f.within(0), w.Ranks[0]),
		reducing[int](1, collectives.Mean)(f.ctx, w.Ranks[1]),
		collectives.Barrier(f.ctx, w.Ranks[2]),
	} {
		f.hasCause(err)
		f.blames(err, 3)
	}
	w.works()
}

func eachRankOwnsItsError(f *fixture) {
	w := f.world(3)
	first := f.blames(w.expires(0, sum), 0)
	clear(first.Missing)
	first.Rank = 9
	f.equal(f.blames(sum(f.ctx, w.Ranks[1]), 0).Missing, []int{1, 2})
}
