package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A requestKind says what happens in a request.
type requestKind string

const (
	faultless  requestKind = "a request"
	withdrawn  requestKind = "a request that its opener cancels"
	leftEarly  requestKind = "a request that a rank leaves"
	unanswered requestKind = "a request in which ranks wait to receive from one that leaves"
	stuck      requestKind = "a request with a stuck rank"
	collected  requestKind = "a request whose answers come in any order"
)

// A request is an opened scope, and one round in it.
type request struct {
	*trial.Trial
	kind    requestKind
	remote  bool // its ranks are those of a job
	members []int
	round   *model.Round // whose root is the opener
	culprit int          // numbered as in the scope
	fault   error
	over    chan struct{} // the opener has left
}

func drawRequest(t *trial.Trial, d *trial.Dice, opener, size int, kind requestKind) *request {
	q := &request{Trial: t, kind: kind, members: model.UpTo(size), over: make(chan struct{})}
	if kind != faultless && size > 2 && d.OneIn(2) {
		others := slices.DeleteFunc(d.Perm(size), func(rank int) bool { return rank == opener })[:d.Between(1, size-1)]
		q.members = slices.Insert(others, d.IntN(len(others)+1), opener)
	}
	n, collective := len(q.members), trial.Pick(d, round.AllReduce, round.AllGather, round.Reduce)
	if kind == stuck {
		collective = trial.Pick(d, round.Reduce, round.Gather)
	}
	q.round = model.Draw(d, collective, n, model.Length(d))
	if q.round.Root = slices.Index(q.members, opener); n == 1 {
		q.kind = faultless
	} else if kind != faultless && kind != collected {
		q.culprit, q.fault = (q.round.Root+d.Between(1, n-1))%n, t.Fault()
	}
	return q
}

// requests has up to three ranks open one scope after another, which the others accept in loops.
func requests(t *trial.Trial, d *trial.Dice, ranks []*collectives.Rank, remote bool) {
	openers := d.Perm(len(ranks))[:min(len(ranks), 3)]
	t.EachWith(d, len(openers), func(i int, d *trial.Dice) {
		var script []*request
		for range 8 {
			q := drawRequest(t, d, openers[i], len(ranks), trial.Pick(d, faultless, withdrawn, leftEarly, unanswered, stuck, stuck, collected))
			q.remote, script = remote, append(script, q)
		}
		script = append(script, drawRequest(t, d, openers[i], len(ranks), faultless)) // which ends every loop
		t.EachWith(d, len(ranks), func(rank int, d *trial.Dice) {
			if rank != openers[i] {
				acceptAll(t, d, ranks[rank], openers[i], script)
				return
			}
			var waits []func()
			for number, q := range script {
				if waits = append(waits, q.open(d, ranks[rank], number)); d.OneIn(2) {
					waits[number]()
				}
			}
			for _, wait := range waits {
				wait()
			}
		})
	})
}

func (q *request) open(d *trial.Dice, r *collectives.Rank, number int) (wait func()) {
	ctx, cancel := context.WithCancelCause(q.Context())
	q.Cleanup(func() { cancel(nil) }) // no sooner, or ranks that are behind would never see it
	scope, payload := (*collectives.Scope)(nil), strconv.AppendInt(nil, int64(number), 10)
	if slices.Equal(q.members, model.UpTo(r.Size())) {
		scope = must(collectives.Open(ctx, r, payload))
	} else {
		scope = must(collectives.OpenAmong(ctx, r, q.members, payload))
	}
	if q.kind == withdrawn {
		d := d.Fork()
		q.Go(func() {
			d.Linger()
			cancel(q.fault)
		})
	}
	d = d.Fork()
	return q.Go(func() {
		defer close(q.over)
		q.takePart(d, scope)
	})
}

// acceptAll may never see a request that was withdrawn, and must see the others in order.
func acceptAll(t *trial.Trial, d *trial.Dice, r *collectives.Rank, opener int, script []*request) {
	for next := 0; next < len(script); next++ {
		d.Dawdle()
		scope := must(collectives.Accept(t.Context(), r, opener))
		number := must(strconv.Atoi(string(scope.Payload())))
		for next < number && (script[next].kind == withdrawn || !slices.Contains(script[next].members, r.ID())) {
			next++
		}
		q, d := script[number], d.Fork()
		if number != next || scope.Rank().ID() != slices.Index(q.members, r.ID()) || scope.Opener() != q.round.Root {
			panic(fmt.Errorf("rank %d awaited request %d, and got %d among %v as its rank %d", r.ID(), next, number, q.members, scope.Rank().ID()))
		}
		defer t.Go(func() { q.takePart(d, scope) })()
	}
}

func (q *request) takePart(d *trial.Dice, scope *collectives.Scope) {
	defer scope.Leave(nil)
	ctx, r := scope.Context(), scope.Rank()
	what := fmt.Sprintf("%s, at rank %d of %v: %v", q.kind, r.ID(), q.members, q.round)
	switch d.Dawdle(); {
	case q.kind == faultless:
		q.OK(checkedCall(ctx, q.round, r), what)
	case q.kind == withdrawn:
		causedAnywhere(q.Trial, checkedCall(ctx, q.round, r), what, nil, q.fault)
		<-ctx.Done()
		causedAnywhere(q.Trial, context.Cause(ctx), "the context of "+what, q.fault)
	case (q.kind == leftEarly || q.kind == unanswered) && r.ID() == q.culprit:
		if q.remote && d.OneIn(6) {
			time.Sleep(60 * time.Millisecond) // the others have asked for news of it by then
		}
		scope.Leave(trial.Pick(d, nil, q.fault))
	case q.kind == leftEarly: // a rank that has failed leaves too, and may be heard first
		causedAnywhere(q.Trial, checkedCall(ctx, q.round, r), what, q.fault, troupe.ErrFailedPrecondition)
	case q.kind == unanswered:
		_, err := collectives.Receive[byte](ctx, r, q.culprit)
		causedAnywhere(q.Trial, err, what, q.fault, troupe.ErrFailedPrecondition)
	case q.kind == stuck && r.ID() == q.culprit:
		if <-q.over; d.OneIn(2) {
			q.Caused(q.contribute(ctx, r), what, collectives.ErrLeftOut, troupe.ErrFailedPrecondition)
		}
	case q.kind == stuck:
		q.OK(q.contribute(ctx, r), what)
	default:
		q.OK(q.collect(ctx, r), what)
	}
}

// contribute makes a call whose quorum is all but the culprit.
func (q *request) contribute(ctx context.Context, r *collectives.Rank) error {
	var contributors []int
	b := q.round.Buffers(r.ID())
	got, err := q.round.Call(ctx, r, b, collectives.Quorum(r.Size()-1, 100*time.Microsecond, &contributors))
	if err != nil {
		return err
	}
	got.Contributors = slices.Delete(model.UpTo(r.Size()), q.culprit, q.culprit+1)
	if r.ID() == q.round.Root && !slices.Equal(contributors, got.Contributors) {
		return fmt.Errorf("the contributors are %v, want %v", contributors, got.Contributors)
	}
	return q.round.Check(r.ID(), b, got)
}

// collect has each rank send two rows, which the opener takes as they come.
func (q *request) collect(ctx context.Context, r *collectives.Rank) (err error) {
	row := func(rank, i int) []float32 { return model.Row(q.Seed+uint64(i), rank, q.round.Len) }
	if r.ID() != q.round.Root {
		for i := 0; i < 2 && err == nil; i++ {
			err = collectives.Send(ctx, r, row(r.ID(), i), q.round.Root)
		}
		return err
	}
	received := make([]int, r.Size())
	for range 2 * (r.Size() - 1) {
		got, from, err := collectives.ReceiveAny[float32](ctx, r)
		if err != nil {
			return err
		}
		if want := row(from, received[from]); !model.Same(got, want) {
			return fmt.Errorf("in message %d from rank %d, %s", received[from], from, model.Difference(got, want))
		}
		received[from]++
	}
	return nil
}

func groupRequests(t *trial.Trial) {
	requests(t, t.Dice, ranksOf(newStage(t).group()), false)
}
