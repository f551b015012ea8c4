package ranktest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

var quorums = topic{
	name: "quorums",
	everywhere: []func(*fixture){
		aFullQuorumNeedsNoCutOff, aLateRankIsLeftOut, aQuorumWaitsPastTheCutOffForK, aRankThatDropsOutIsOnlyLeftOut,
		aQuorumFailsBelowK, aQuorumFailsWithoutItsRoot, quorumsMustAgree, runDoesNotCancelForARankLeftOut,
		beingLeftOutHidesNoOtherError,
	},
	oneProcess: []func(*fixture){aQuorumWaitsForAllUntilTheRootsCutOff, anotherRanksLeftOutIsAnErrorToRun},
}

// never is a cut-off that no test waits for.
const never = time.Hour

// A poll is a quorum round on every rank of a scope. want is who must contribute.
type poll struct {
	k      int
	cutoff time.Duration
	root   int
	want   []int
}

// calls gives the poll as each collective that takes a quorum.
func (p poll) calls() []rankFunc {
	var gathered [5][]int
	mean, names := 0.0, convert(p.want, func(i int) string { return fmt.Sprint(i) })
	for _, i := range p.want {
		gathered[i] = make([]int, i)
		mean += float64(i * i)
	}
	averaging := func(n int) rankFunc {
		return p.call(func(ctx context.Context, r *rank, quorum collectives.Option) (got, want any, err error) {
			buf := filled(n, float64(r.ID()*r.ID()))
			err = collectives.Reduce(ctx, r, buf, buf, collectives.Mean, p.root, quorum)
			return sameBits(buf, filled(n, mean/float64(len(p.want)))), nil, err
		})
	}
	return []rankFunc{
		averaging(3),
		p.call(func(ctx context.Context, r *rank, quorum collectives.Option) (got, want any, err error) {
			got, err = collectives.Gather(ctx, r, make([]int, r.ID()), p.root, quorum)
			return got, gathered[:r.Size()], err
		}),
		p.call(func(ctx context.Context, r *rank, quorum collectives.Option) (got, want any, err error) {
			if got, err = collectives.ReduceValue(ctx, r, fmt.Sprint(r.ID()), bracketer, p.root, quorum); len(names) == 0 {
				return got, "no result", err
			}
			return got, tree(names, bracket), err
		}),
		averaging(140_000), // shared out in one process, and too long to be sent with an offer between two
	}
}

func (p poll) call(do func(context.Context, *rank, collectives.Option) (got, want any, err error)) rankFunc {
	return func(ctx context.Context, r *rank) error {
		var contributors []int
		got, want, err := do(ctx, r, collectives.Quorum(p.k, p.cutoff, &contributors))
		if err != nil || r.ID() != p.root {
			return errors.Join(err, expect(nil, contributors, []int(nil)))
		}
		return expect(nil, []any{got, contributors}, []any{want, p.want})
	}
}

func (w world) only(ids ...int) world {
	return w.f.among(convert(ids, func(i int) *rank { return w.Ranks[i] }))
}

func (f *fixture) isLeftOut(err error, id int) {
	f.Helper()
	f.fails(err, collectives.ErrLeftOut)
	f.fails(err, troupe.ErrUnavailable)
	f.blames(err, id)
}

func aFullQuorumNeedsNoCutOff(f *fixture) {
	w := f.world(4)
	for _, call := range (poll{k: 2, cutoff: never, root: 2, want: []int{0, 1, 2, 3}}).calls() {
		w.all(call)
	}
	w.all(gathering(collectives.Quorum(4, 0, nil)))
}

func aLateRankIsLeftOut(f *fixture) {
	w := f.world(5)
	// The tree is over the contributors: ((0+2)+3), and not (0+(2+3)).
	for _, call := range (poll{k: 3, cutoff: brief, root: 3, want: []int{0, 2, 3}}).calls() {
		w.only(0, 2, 3).all(call)
		f.isLeftOut(call(f.ctx, w.Ranks[1]), 1)
		f.isLeftOut(call(f.ctx, w.Ranks[4]), 4)
		w.works()
	}
	for _, call := range (poll{k: 1, root: 4, want: []int{4}}).calls() {
		w.only(4).all(call)
		w.only(0, 1, 2, 3).allFail(call, collectives.ErrLeftOut, "after the cut-off")
	}
	w.works()
}

func aQuorumWaitsPastTheCutOffForK(f *fixture) {
	w := f.world(3)
	for _, call := range (poll{k: 2, root: 0, want: []int{0, 2}}).calls() {
		root := w.start(f.ctx, 0, call)
		f.fails(root.Wait(f.within(brief)), context.DeadlineExceeded)
		f.ok(call(f.ctx, w.Ranks[2]), f.wait(root))
		f.isLeftOut(call(f.ctx, w.Ranks[1]), 1)
	}
}

func aRankThatDropsOutIsOnlyLeftOut(f *fixture) {
	w := f.ownWorld(4)
	calls := (poll{k: 2, cutoff: never, root: 0, want: []int{0, 2}}).calls()
	for _, call := range calls {
		f.ok(collectives.Abort(w.Ranks[1], errCause))
		err := call(f.within(brief), w.Ranks[3])
		f.isLeftOut(err, 3)
		f.fails(err, context.DeadlineExceeded)
		w.only(0, 2).all(call)
		w.works()
	}
	w.Ranks[1].Leave(errCause)
	for _, call := range calls {
		root := w.start(f.ctx, 0, call)
		err := call(f.cancelled(), w.Ranks[3])
		f.isLeftOut(err, 3)
		f.hasCause(err)
		f.ok(call(f.ctx, w.Ranks[2]), f.wait(root))
	}
}

func aQuorumFailsBelowK(f *fixture) {
	w := f.world(4)
	for _, call := range (poll{k: 3, cutoff: never, root: 0}).calls() {
		root := w.start(f.ctx, 0, call)
		f.ok(collectives.Abort(w.Ranks[1], errCause), collectives.Abort(w.Ranks[2], errCause))
		for _, err := range []error{f.wait(root), call(f.ctx, w.Ranks[3])} {
			if f.hasCause(err); errors.Is(err, collectives.ErrLeftOut) {
				f.Errorf("%q hides that the round failed", err)
			}
		}
		w.works()
	}
}

func aQuorumFailsWithoutItsRoot(f *fixture) {
	w := f.world(4)
	for _, call := range (poll{k: 3, root: 1}).calls() {
		waiting := w.start(f.ctx, 0, call)
		for _, err := range []error{w.expires(1, call), f.wait(waiting)} {
			f.fails(err, context.DeadlineExceeded)
			f.equal(f.blames(err, 1).Missing, []int{2, 3})
		}
		w.only(2, 3).allFail(call, context.DeadlineExceeded)
		w.works()
	}
}

func quorumsMustAgree(f *fixture) {
	w, usual := f.world(3), gathering(collectives.Quorum(2, never, nil))
	w.allFail(except(1, gathering(collectives.Quorum(3, never, nil)), usual), collectives.ErrMismatch, "quorum 2", "quorum 3")
	w.allFail(except(2, gathering(), usual), collectives.ErrMismatch, "quorum 2")
	w.works()
}

func runDoesNotCancelForARankLeftOut(f *fixture) {
	w := f.world(3)
	for _, renumber := range []bool{false, true} {
		f.ok(w.Run(f.ctx, func(ctx context.Context, r *rank) (err error) {
			if renumber {
				if r, err = collectives.Split(ctx, r, 0, -r.ID()); err != nil {
					return err
				}
			}
			call := poll{k: 2, cutoff: never, root: 1, want: []int{1, 2}}.calls()[1]
			if r.ID() == 0 {
				return fmt.Errorf("shard 0: %w", call(f.cancelled(), r))
			}
			// This fails only once rank 0's function has ended.
			f.fails(receives(0, 0)(ctx, r), troupe.ErrFailedPrecondition)
			return call(ctx, r)
		}))
	}
}

func beingLeftOutHidesNoOtherError(f *fixture) {
	call := gathering(collectives.Quorum(1, never, nil))
	f.hasCause(f.world(2).Run(f.ctx, except(1, func(_ context.Context, r *rank) error {
		return errors.Join(call(f.within(0), r), errCause)
	}, func(_ context.Context, r *rank) error { return call(f.ctx, r) })))
}

func aQuorumWaitsForAllUntilTheRootsCutOff(f *fixture) {
	w := f.world(4)
	calls := func(cutoff time.Duration) rankFunc {
		return poll{k: 2, cutoff: cutoff, root: 0, want: []int{0, 1, 2}}.calls()[0]
	}
	early := w.start(f.ctx, 1, calls(0))
	time.Sleep(5 * time.Second)
	began := time.Now()
	root := w.start(f.ctx, 0, calls(time.Second))
	time.Sleep(time.Second - 1)
	f.ok(calls(never)(f.ctx, w.Ranks[2]), f.wait(early), f.wait(root))
	f.equal(time.Since(began), time.Second)
}

func anotherRanksLeftOutIsAnErrorToRun(f *fixture) {
	w := f.world(2)
	f.fails(w.Run(f.ctx, except(0,
		func(_ context.Context, r *rank) error { return collectives.Abort(r, collectives.ErrLeftOut) },
		sum,
	)), collectives.ErrLeftOut)
}
