package ranktest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var laggards = topic{
	name: "laggards",
	everywhere: []func(*fixture){
		stuckRanksHoldUpNoRequest, aRankFarBehindItsQuorumsCatchesUp, aBurstOfTimeoutsCostsOnlyThoseRounds,
		aRequestThatTimesOutNamesTheAbsentRank, aTimeoutAfterARefusalNamesTheAbsentRank,
	},
	// The simulation has these across processes, where it can make the limits small.
	oneProcess: []func(*fixture){allThatIsAdmittedMayTimeOut, aRankBehindOnTooManyKeysIsOutOfStep},
}

// limitedWorld returns a world and its limits, which are small where it is slow to reach them.
func (f *fixture) limitedWorld(size int) (world, round.Limits) {
	if f.OneProcess || !testenv.Quick() {
		return f.ownWorld(size), round.LimitsFor(scopeLimit)
	}
	small := round.Limits{Scopes: 16, Abandoned: 128, Unattended: round.MaxPending, Remembered: 32}
	return f.worldWith(size, Options{ScopeLimit: small.Scopes, Limits: small}), small
}

// answer is a rank's part in a request, whose payload is a number.
func answer(s *collectives.Scope, k int, cutoff time.Duration) ([][]int, error) {
	n, err := strconv.Atoi(string(s.Payload()))
	if err != nil {
		return nil, err
	}
	return collectives.Gather(s.Context(), s.Rank(), []int{n + s.Rank().ID()}, s.Opener(), collectives.Quorum(k, cutoff, nil))
}

// Rank 1 answers, rank 2 accepts and never leaves, and rank 3 does not even accept.
func stuckRanksHoldUpNoRequest(f *fixture) {
	w, limits := f.limitedWorld(4)
	request := func(n, k int, cause error, shards func()) [][]int {
		opened, err := collectives.Open(f.ctx, w.Ranks[0], []byte(strconv.Itoa(n)))
		if err != nil {
			f.Fatalf("request %d: %v", n, err)
		}
		defer opened.Leave(cause)
		var parts [][]int
		root := collectives.Start(f.ctx, opened.Rank(), func(ctx context.Context, r *rank) (err error) {
			parts, err = collectives.Gather(ctx, r, []int{n}, 0, collectives.Quorum(k, 0, nil))
			return err
		})
		shards()
		f.ok(f.wait(root))
		return parts
	}
	accept := func(i int) *collectives.Scope {
		s, err := collectives.Accept(f.ctx, w.Ranks[i], 0)
		if err != nil {
			f.Fatal(err)
		}
		return s
	}
	withdrawn := limits.Scopes + 44
	var stuck []*collectives.Scope
	served := func(n int, cause error) {
		f.equal(request(n, 2, cause, func() {
			stuck = append(stuck, accept(2))
			s := accept(1)
			s.Leave(second(answer(s, 2, 0)))
		}), [][]int{{n}, {n + 1}, nil, nil})
	}
	for n := range withdrawn {
		served(n, errCause)
	}
	served(withdrawn, nil)

	// A long scope of the healthy rank outlasts all of that, and still hears its opener's cancel.
	lasting, cancel := context.WithCancelCause(f.ctx)
	defer cancel(nil)
	opened, err := collectives.OpenAmong(lasting, w.Ranks[0], []int{0, 1}, nil)
	f.ok(err)
	long := accept(1)
	defer long.Leave(nil)
	opened.Leave(nil)

	for range limits.Abandoned {
		s, err := collectives.OpenAmong(f.ctx, w.Ranks[0], []int{0, 2, 3}, nil)
		f.ok(err)
		s.Leave(nil)
	}
	for range limits.Abandoned {
		stuck = append(stuck, accept(2))
	}
	served(withdrawn+1, nil)
	w.works() // by which all have heard of every request
	f.hasCause(f.ended(stuck[0].Context()))
	f.fails(f.ended(stuck[withdrawn].Context()), troupe.ErrUnavailable, "fell behind")
	f.ok(stuck[len(stuck)-1].Context().Err())
	leaveAll(stuck)
	f.ok(long.Context().Err())
	cancel(errCause)
	f.hasCause(f.ended(long.Context()))

	// Rank 3 finds only the latest, and is then counted again.
	f.equal(request(-1, 4, nil, func() {
		late := 0
		s := accept(3)
		for ; string(s.Payload()) != "-1"; s = accept(3) {
			s.Leave(nil)
			late++
		}
		if late < limits.Abandoned || late > limits.Abandoned+1 {
			f.Errorf("%d scopes were kept", late)
		}
		sides := []*collectives.Scope{accept(1), accept(2), s}
		defer leaveAll(sides)
		f.inside(sides).all(func(_ context.Context, r *rank) error { return second(answer(sides[r.ID()-1], 4, 0)) })
	}), [][]int{{-1}, {0}, {1}, {2}})
}

func aRankFarBehindItsQuorumsCatchesUp(f *fixture) {
	w, limits := f.limitedWorld(2)
	call, rounds := gathering(collectives.Quorum(1, 0, nil)), limits.Remembered+100
	for range rounds {
		f.ok(call(f.ctx, w.Ranks[0]))
	}
	w.works(collectives.Key("meanwhile"))
	for range rounds {
		f.isLeftOut(call(f.ctx, w.Ranks[1]), 1)
	}
	w.works()
}

// timeOut has rank 0 wait in so many rounds at once, until their deadline. Rank 1 then makes the same calls.
func (w world) timeOut(rounds int, key func(i int) string) {
	f, call := w.f, func(i int) rankFunc {
		return func(ctx context.Context, r *rank) error { return sumRanks(ctx, r, collectives.Key(key(i))) }
	}
	ctx := expiring{context.WithoutCancel(f.ctx), make(chan struct{})}
	var pending []*collectives.Pending
	for i := range rounds {
		pending = append(pending, w.start(ctx, 0, call(i)))
	}
	close(ctx.done)
	for _, p := range pending {
		f.fails(p.Wait(f.ctx), context.DeadlineExceeded)
	}
	for i := 0; i < rounds && !f.Failed(); i++ {
		f.fails(call(i)(f.ctx, w.Ranks[1]), context.DeadlineExceeded)
	}
	w.works()
	w.works(collectives.Key(key(0)))
}

func aBurstOfTimeoutsCostsOnlyThoseRounds(f *fixture) {
	w, limits := f.limitedWorld(2)
	w.timeOut(limits.Remembered+76, strconv.Itoa)
	w.timeOut(limits.Remembered+76, func(int) string { return "one key" })
}

func allThatIsAdmittedMayTimeOut(f *fixture) {
	if light() {
		f.Skip("it needs too many goroutines for the race detector")
	}
	f.world(2).timeOut(round.MaxPending, strconv.Itoa)
}

func aRankBehindOnTooManyKeysIsOutOfStep(f *fixture) {
	w, limits := f.limitedWorld(3)
	waiting := w.start(f.ctx, 0, f.failsToReceive(2))
	for i, cancelled := 0, f.cancelled(); i <= limits.Unattended; i++ {
		if err := collectives.Send(cancelled, w.Ranks[1], []int{i}, 2, collectives.Key(strconv.Itoa(i))); !errors.Is(err, errCause) {
			f.Fatal(err)
		}
	}
	f.fails(f.wait(waiting), collectives.ErrOutOfStep)
	for _, r := range w.Ranks {
		err := sum(f.ctx, r)
		f.fails(err, collectives.ErrOutOfStep, "Resync")
		f.fails(err, troupe.ErrFailedPrecondition)
		f.blames(err, 2)
	}
	f.ok(w.Run(f.ctx, sum)) // the record is the scope's own

	w.all(collectives.Resync)
	w.works()
	w.works(collectives.Key("0"))
}

// The deadline reaches the calls and the opener in any order, and rank 2 may have accepted or not.
func aRequestThatTimesOutNamesTheAbsentRank(f *fixture) {
	const opener = 2
	for acceptors := 1; acceptors <= 2; acceptors++ {
		w := f.ownWorld(3)
		for _, order := range [][]int{{0, 1, opener}, {1, 0, opener}, {opener, 0, 1}, {1, opener, 0}} {
			var deadlines [3]expiring
			for i := range deadlines {
				deadlines[i] = expiring{context.WithoutCancel(f.ctx), make(chan struct{})}
			}
			sides := w.only([]int{0, 1, 2}[:1+acceptors]...).open(deadlines[opener], 0, nil)
			inside, call := f.inside(sides), gathering(collectives.Quorum(3, 0, nil))
			pending := []*collectives.Pending{inside.start(deadlines[0], 0, call), inside.start(deadlines[1], 1, call)}
			w.works() // by which rank 1's data has reached the root
			for _, i := range order {
				if close(deadlines[i].done); i != opener && i == order[0] {
					<-pending[i].Done()
				}
			}
			for _, p := range pending {
				err := f.wait(p)
				failed, ok := errors.AsType[*collectives.RoundError](err)
				if f.fails(err, context.DeadlineExceeded); !ok || !slices.Equal(failed.Missing, []int{2}) || failed.Rank == 1 {
					f.Errorf("in the order %v, with %d acceptors: %v", order, acceptors, err)
				}
			}
		}
	}
}

func aTimeoutAfterARefusalNamesTheAbsentRank(f *fixture) {
	w, deadline := f.ownWorld(4), expiring{context.WithoutCancel(f.ctx), make(chan struct{})}
	sides := w.only(0, 1, 2).open(f.ctx, 0, nil)
	inside, call := f.inside(sides), gathering(collectives.Quorum(3, 0, nil))
	sides[2].Leave(errCause)
	root := inside.start(f.ctx, 0, call)
	w.works()
	shard := inside.start(deadline, 1, call)
	w.works()
	close(deadline.done)
	<-shard.Done()
	if failed, ok := errors.AsType[*collectives.RoundError](f.wait(root)); !ok || !slices.Contains(failed.Missing, 3) {
		f.Errorf("got %v", failed)
	}
}
