package ranktest

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

var scopes = topic{
	name: "scopes",
	everywhere: []func(*fixture){
		aScopeCarriesItsPayload, scopesAreAcceptedInOrderAndKeptApart, theOpenersCancelSpreads,
		theOpenersDeadlineSpreads, theOpenersCauseSpreads, anAcceptorsLeavingFailsOnlyItsRounds,
		aSecondLeaveChangesNothing, acceptsContextOnlyBoundsTheWait, openScopesAreLimited, scopesNest,
		aScopeMayBeAmongSomeRanks, theRanksOfAScopeAreChecked, membersHearOfALeaveWithoutTheOpener,
	},
	oneProcess: []func(*fixture){aWithdrawnScopeIsNeverAccepted},
}

// open gives every rank its side of a new scope, which ends with the test.
func (w world) open(ctx context.Context, opener int, payload []byte) []*collectives.Scope {
	w.f.Helper()
	sides := make([]*collectives.Scope, len(w.Ranks))
	w.all(func(acceptCtx context.Context, r *rank) (err error) {
		if r.ID() == opener {
			sides[r.ID()], err = collectives.Open(ctx, r, payload)
		} else {
			sides[r.ID()], err = collectives.Accept(acceptCtx, r, opener)
		}
		return err
	})
	w.f.Cleanup(func() { leaveAll(sides) })
	return sides
}

func leaveAll(sides []*collectives.Scope) {
	for _, s := range sides {
		s.Leave(nil)
	}
}

// among is a world of other ranks, such as those of a scope or a subgroup.
func (f *fixture) among(ranks []*rank) world { return world{&World{Ranks: ranks}, f} }

func (f *fixture) inside(sides []*collectives.Scope) world {
	return f.among(convert(sides, (*collectives.Scope).Rank))
}

func aScopeCarriesItsPayload(f *fixture) {
	w := f.world(3)
	for opener, payload := range [][]byte{nil, []byte("request"), bytes.Repeat([]byte("1 MiB..."), 1<<17)} {
		want := string(payload)
		sides := w.open(f.ctx, opener, payload)
		clear(payload)
		for i, s := range sides {
			f.equal([]any{string(s.Payload()) == want, s.Rank().ID(), s.Rank().Size(), s.Context().Err()}, []any{true, i, 3, nil})
			clear(s.Payload())
		}
		for _, c := range everyCollective {
			f.inside(sides).all(c.with())
		}
		leaveAll(sides)
		f.fails(f.ended(sides[0].Context()), context.Canceled)
		f.inside(sides).allFail(sum, troupe.ErrFailedPrecondition)
	}
	w.works()
}

func scopesAreAcceptedInOrderAndKeptApart(f *fixture) {
	w := f.world(2)
	pending := []*collectives.Pending{w.start(f.ctx, 0, adds(100, 300))}
	for k := range 5 {
		s, err := collectives.Open(f.ctx, w.Ranks[0], []byte{byte(k)}) // with nobody accepting yet
		f.ok(err)
		defer s.Leave(nil)
		pending = append(pending, collectives.Start(f.ctx, s.Rank(), adds(k, 3*k)))
	}
	var accepted []*collectives.Scope
	for k := range 5 {
		s, err := collectives.Accept(f.ctx, w.Ranks[1], 0)
		f.ok(expect(err, s.Payload(), []byte{byte(k)}))
		accepted = append(accepted, s)
	}
	defer leaveAll(accepted)
	for k := 4; k >= 0; k-- {
		f.ok(sumTo(f.ctx, accepted[k].Rank(), 2*k, 3*k))
	}
	f.ok(sumTo(f.ctx, w.Ranks[1], 200, 300))
	f.ok(convert(pending, f.wait)...)
}

func theOpenersCancelSpreads(f *fixture) {
	w := f.world(3)
	ctx, cancel := context.WithCancelCause(f.ctx)
	sides, other := w.open(ctx, 1, nil), w.open(f.ctx, 1, nil)
	waiting := collectives.Start(sides[2].Context(), sides[2].Rank(), sum)
	cancel(errCause)
	for _, s := range sides {
		f.hasCause(f.ended(s.Context()))
	}
	f.hasCause(f.wait(waiting))
	f.ok(other[0].Context().Err())
	f.inside(other).works()
	w.works()
}

func theOpenersDeadlineSpreads(f *fixture) {
	w := f.world(3)
	distant := f.within(time.Hour)
	want, _ := distant.Deadline()
	for _, s := range w.open(distant, 0, nil) {
		got, _ := s.Context().Deadline()
		if off := got.Sub(want).Abs(); off > patience || f.OneProcess && off != 0 {
			f.Errorf("rank %d has the deadline %v, want %v", s.Rank().ID(), got, want)
		}
	}
	// It must be long enough for the others to accept.
	for _, s := range w.open(f.within(time.Second), 0, nil) {
		f.fails(f.ended(s.Context()), context.DeadlineExceeded)
		f.fails(s.Context().Err(), context.DeadlineExceeded)
	}
	w.works()
}

func theOpenersCauseSpreads(f *fixture) {
	w := f.world(3)
	sides := w.open(f.ctx, 0, nil)
	sides[0].Leave(errCause)
	for _, s := range sides {
		f.hasCause(f.ended(s.Context()))
	}
	f.hasCause(sum(f.ctx, sides[1].Rank()))

	// With no cause, the others carry on among themselves.
	sides = w.open(f.ctx, 0, nil)
	sides[0].Leave(nil)
	f.fails(sum(f.ctx, sides[1].Rank()), troupe.ErrFailedPrecondition, "rank 0")
	sent := collectives.Start(sides[1].Context(), sides[1].Rank(), sends(7, 2))
	f.ok(receives(7, 1)(sides[2].Context(), sides[2].Rank()), f.wait(sent))
}

func anAcceptorsLeavingFailsOnlyItsRounds(f *fixture) {
	w := f.world(3)
	sides := w.open(f.ctx, 0, nil)
	waiting := collectives.Start(f.ctx, sides[0].Rank(), sum)
	sides[2].Leave(errCause)
	for _, err := range []error{f.wait(waiting), sum(f.ctx, sides[1].Rank())} {
		f.hasCause(err)
		f.blames(err, 2)
	}
	f.ok(sides[0].Context().Err(), sides[1].Context().Err())
	w.works()
}

func aSecondLeaveChangesNothing(f *fixture) {
	w := f.ownWorld(2)
	opened, err := collectives.Open(f.ctx, w.Ranks[0], []byte("first"))
	f.ok(err)
	opened.Leave(nil)
	opened.Leave(errCause) // as a deferred one would
	w.works()

	accepted := w.open(f.ctx, 0, []byte("second"))[1]
	f.equal(string(accepted.Payload()), "first")
	f.ok(accepted.Context().Err())
}

func acceptsContextOnlyBoundsTheWait(f *fixture) {
	w := f.world(2)
	f.fails(second(collectives.Accept(f.within(brief), w.Ranks[1], 0)), context.DeadlineExceeded)
	f.hasCause(second(collectives.Accept(f.cancelled(), w.Ranks[1], 0)))
	f.hasCause(second(collectives.Open(f.cancelled(), w.Ranks[0], []byte("never"))))

	// None of those took a turn.
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(f.ctx, key{}, "kept"))
	opened, openErr := collectives.Open(f.ctx, w.Ranks[0], []byte("next"))
	accepted, err := collectives.Accept(ctx, w.Ranks[1], 0)
	cancel()
	sides := []*collectives.Scope{opened, accepted}
	defer leaveAll(sides)
	f.ok(openErr, err, accepted.Context().Err())
	f.equal([]any{string(accepted.Payload()), accepted.Context().Value(key{})}, []any{"next", "kept"})
	f.inside(sides).works()
}

func openScopesAreLimited(f *fixture) {
	w := f.worldWith(2, Options{ScopeLimit: 2})
	first, _ := w.open(f.ctx, 0, nil), w.open(f.ctx, 0, nil)
	f.fails(second(collectives.Open(f.ctx, w.Ranks[0], nil)), troupe.ErrResourceExhausted, "2 scopes")
	if f.OneProcess { // the limit is the group's, and a Run counts too
		f.fails(second(collectives.Open(f.ctx, w.Ranks[1], nil)), troupe.ErrResourceExhausted)
		f.fails(w.Run(f.ctx, sum), troupe.ErrResourceExhausted)
	}
	w.works()
	first[0].Leave(nil) // and it counts no more, though rank 1 is still in it

	for range 20 {
		s, err := collectives.Open(f.ctx, w.Ranks[0], nil)
		f.ok(err)
		s.Leave(errCause)
	}
}

func scopesNest(f *fixture) {
	w := f.world(3)
	outer := w.open(f.ctx, 0, nil)
	inner := f.inside(f.inside(outer).open(f.ctx, 2, nil))
	inner.works()
	waiting := inner.start(f.ctx, 0, sum)
	outer[1].Leave(errCause)
	f.hasCause(f.wait(waiting))
	w.works()
}

func aWithdrawnScopeIsNeverAccepted(f *fixture) {
	w := f.world(2)
	ctx, cancel := context.WithCancelCause(f.ctx)
	withdrawn, err := collectives.Open(ctx, w.Ranks[0], []byte("withdrawn"))
	f.ok(err)
	defer withdrawn.Leave(nil)
	waiting := collectives.Start(f.ctx, withdrawn.Rank(), sum)
	cancel(errCause)
	f.hasCause(f.wait(waiting))

	f.equal(string(w.open(f.ctx, 0, []byte("live"))[1].Payload()), "live")
	f.fails(second(collectives.Accept(f.within(brief), w.Ranks[1], 0)), context.DeadlineExceeded)
}

func aScopeMayBeAmongSomeRanks(f *fixture) {
	w := f.world(4)
	for _, among := range [][]int{{3, 1, 0}, {1, 2}, {1}} {
		sides, listed := make([]*collectives.Scope, len(among)), slices.Clone(among)
		opened, err := collectives.OpenAmong(f.ctx, w.Ranks[1], listed, []byte("some"))
		f.ok(err)
		clear(listed)
		for i, id := range among {
			if sides[i] = opened; id != 1 {
				sides[i], err = collectives.Accept(f.ctx, w.Ranks[id], 1)
			}
			s := sides[i]
			f.ok(expect(err, []any{string(s.Payload()), s.Rank().ID(), s.Rank().Size(), s.Opener()}, []any{"some", i, len(among), slices.Index(among, 1)}))
		}
		for _, c := range everyCollective {
			f.inside(sides).all(c.with())
		}
		f.inside(f.inside(sides).open(f.ctx, 0, nil)).works()
		leaveAll(sides)
	}
	for _, s := range w.open(f.ctx, 1, []byte("all")) { // the others have heard of none of those
		f.equal([]any{string(s.Payload()), s.Opener()}, []any{"all", 1})
	}
}

func theRanksOfAScopeAreChecked(f *fixture) {
	w := f.world(3)
	for says, among := range map[string][]int{"is 3": {0, 3}, "is -1": {-1, 0}, "listed twice": {1, 0, 1}, "the caller": {1, 2}, "must be among": nil} {
		f.fails(second(collectives.OpenAmong(f.ctx, w.Ranks[0], among, nil)), troupe.ErrInvalidArgument, says)
	}
	f.equal(string(w.open(f.ctx, 0, []byte("next"))[1].Payload()), "next")
}

// Across processes a rank tells only the opener that it leaves, and the rest have to ask.
func membersHearOfALeaveWithoutTheOpener(f *fixture) {
	w := f.world(4)
	for _, call := range []rankFunc{
		sum, receives(0, 3), sends(0, 3),
		func(ctx context.Context, r *rank) error { return second(collectives.Accept(ctx, r, 3)) },
		func(ctx context.Context, r *rank) error {
			_, _, err := collectives.ReceiveAny[int](ctx, r)
			return err
		},
		func(ctx context.Context, r *rank) error {
			return second(collectives.Gather(ctx, r, []int{1}, 1, collectives.Quorum(4, never, nil)))
		},
		func(ctx context.Context, r *rank) error {
			return second(collectives.Gather(ctx, r, []int{1}, 3, collectives.Quorum(2, never, nil)))
		},
	} {
		for _, leavesFirst := range []bool{false, true} {
			sides := w.open(f.ctx, 0, nil)
			if leavesFirst {
				sides[3].Leave(errCause)
			}
			waiting := f.inside(sides).start(f.ctx, 1, call)
			sides[3].Leave(errCause)
			err := f.wait(waiting)
			f.hasCause(err)
			f.blames(err, 3)
		}
	}
}
