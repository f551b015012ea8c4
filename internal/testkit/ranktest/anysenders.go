package ranktest

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var anySenders = topic{
	name: "any sender",
	everywhere: []func(*fixture){
		receiveAnyGetsEachSendOnceAndInOrder, receiveAnyTakesTheOldestSend, receiveAnyKeepsToItsKeyAndScope,
		aReceiveThatNamesTheSenderComesFirst, receiveAnyGivesUpAtNoCost, receiveAnyReportsAFailedSend,
		receiveAnyReportsEachFailedRankOnce, receiveAnyEndsWithItsRankOrGroup,
	},
}

func receivesAny(want, wantFrom int, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error {
		got, from, err := collectives.ReceiveAny[int](ctx, r, opts...)
		return errors.Join(expect(err, got, []int{want}), expect(nil, from, wantFrom))
	}
}

// failsToReceive returns the error of a ReceiveAny that must name rank wantFrom.
func (f *fixture) failsToReceive(wantFrom int, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error {
		_, from, err := collectives.ReceiveAny[int](ctx, r, opts...)
		f.equal(from, wantFrom)
		return err
	}
}

func receiveAnyGetsEachSendOnceAndInOrder(f *fixture) {
	lengths := slices.Concat(transferLengths, counting(testenv.Size(300, 60)))
	f.ok(f.world(4).Run(f.ctx, func(ctx context.Context, r *rank) (err error) {
		if r.ID() != 2 {
			for _, n := range lengths {
				err = errors.Join(err, collectives.Send(ctx, r, message(r.ID(), n), 2))
			}
			return err
		}
		counts := make([]int, r.Size())
		for {
			got, from, err := collectives.ReceiveAny[int](ctx, r)
			if err != nil {
				f.equal(counts, []int{len(lengths), len(lengths), 0, len(lengths)})
				f.equal(from, -1)
				return matches(err, troupe.ErrFailedPrecondition, "receive from any rank", "every other rank")
			}
			f.equal(slices.Equal(got, message(from, lengths[counts[from]])), true)
			counts[from]++
		}
	}))
}

func receiveAnyTakesTheOldestSend(f *fixture) {
	w, k := f.world(3), collectives.Key("k")
	var pending []*collectives.Pending
	senders := []int{2, 0, 1, 2, 1}
	for i, from := range senders {
		// Once a later send of that rank has been received, this one has surely come.
		pending = append(pending, w.start(f.ctx, from, sends(i, 0)), w.start(f.ctx, from, sends(i, 0, k)))
		f.ok(receives(i, from, k)(f.ctx, w.Ranks[0]))
	}
	for i, from := range senders {
		f.ok(receivesAny(i, from)(f.ctx, w.Ranks[0]))
	}
	f.ok(convert(pending, f.wait)...)
}

func receiveAnyKeepsToItsKeyAndScope(f *fixture) {
	w, k := f.world(3), collectives.Key("k")
	reversed := make([]*rank, 3)
	w.all(func(ctx context.Context, r *rank) (err error) {
		reversed[r.ID()], err = collectives.Split(ctx, r, 0, -r.ID())
		return err
	})
	pending := []*collectives.Pending{
		w.start(f.ctx, 0, receivesAny(1, 2, k)), collectives.Start(f.ctx, reversed[0], receivesAny(2, 0)),
		w.start(f.ctx, 1, receivesAny(3, 2)), w.start(f.ctx, 0, receivesAny(4, 2)), w.start(f.ctx, 0, receivesAny(5, 1)),
	}
	f.ok(sends(4, 0)(f.ctx, w.Ranks[2]), sends(3, 1)(f.ctx, w.Ranks[2]), sends(2, 2)(f.ctx, reversed[2]))
	f.ok(sends(5, 0)(f.ctx, w.Ranks[1]), sends(1, 0, k)(f.ctx, w.Ranks[2]))
	f.ok(convert(pending, f.wait)...)
}

func aReceiveThatNamesTheSenderComesFirst(f *fixture) {
	w := f.world(2)
	unnamed, named := w.start(f.ctx, 0, receivesAny(2, 1)), w.start(f.ctx, 0, receives(1, 1))
	f.ok(sends(1, 0)(f.ctx, w.Ranks[1]), sends(2, 0)(f.ctx, w.Ranks[1]), f.wait(unnamed), f.wait(named))
}

func receiveAnyGivesUpAtNoCost(f *fixture) {
	w := f.worldWith(2, Options{RoundTimeout: brief / 10})
	f.fails(f.failsToReceive(-1)(f.within(brief), w.Ranks[0]), context.DeadlineExceeded, "receive from any rank failed")
	waiting := w.start(f.ctx, 0, receivesAny(1, 1))
	f.fails(waiting.Wait(f.within(brief)), context.DeadlineExceeded) // and the group's timeout has passed
	f.ok(sends(1, 0)(f.within(patience), w.Ranks[1]), f.wait(waiting))

	sent := w.start(f.within(patience), 1, sends(2, 0))
	f.hasCause(f.failsToReceive(-1)(f.cancelled(), w.Ranks[0]))
	f.fails(f.failsToReceive(-1, collectives.Quorum(1, 0, nil))(f.ctx, w.Ranks[0]), troupe.ErrInvalidArgument)
	f.ok(receivesAny(2, 1)(f.ctx, w.Ranks[0]), f.wait(sent))
}

func receiveAnyReportsAFailedSend(f *fixture) {
	w := f.world(3)
	f.hasCause(sends(1, 0)(f.cancelled(), w.Ranks[2]))
	err := f.failsToReceive(2)(f.ctx, w.Ranks[0])
	f.hasCause(err)
	f.fails(err, context.Canceled, "receive from rank 2 failed")

	waiting := w.start(f.ctx, 0, f.failsToReceive(1))
	f.fails(collectives.Send(f.ctx, w.Ranks[1], []float32{1}, 0), collectives.ErrMismatch)
	f.fails(f.wait(waiting), collectives.ErrMismatch, "float32", "int")

	waiting = w.start(f.ctx, 0, receivesAny(3, 2))
	f.ok(sends(3, 0)(f.ctx, w.Ranks[2]), f.wait(waiting))
}

func receiveAnyReportsEachFailedRankOnce(f *fixture) {
	w := f.ownWorld(4)
	waiting := w.start(f.ctx, 0, f.failsToReceive(2))
	w.Ranks[1].Leave(nil)
	w.Ranks[2].Leave(errCause)
	f.hasCause(f.wait(waiting))
	f.hasCause(f.failsToReceive(2, collectives.Key("k"))(f.ctx, w.Ranks[0]))

	waiting = w.start(f.ctx, 0, receivesAny(1, 3))
	f.ok(sends(1, 0)(f.ctx, w.Ranks[3]), f.wait(waiting))
	waiting = w.start(f.ctx, 0, f.failsToReceive(-1))
	w.Ranks[3].Leave(nil)
	f.fails(f.wait(waiting), troupe.ErrFailedPrecondition, "every other rank")
}

func receiveAnyEndsWithItsRankOrGroup(f *fixture) {
	w := f.ownWorld(3)
	waiting := w.start(f.ctx, 0, f.failsToReceive(-1))
	w.Ranks[0].Leave(nil)
	f.fails(f.wait(waiting), troupe.ErrFailedPrecondition)

	waiting = w.start(f.ctx, 1, receivesAny(0, 0))
	f.ok(w.Close())
	if err := f.wait(waiting); !errors.Is(err, collectives.ErrPeerLost) { // another process may close first
		f.fails(err, context.Canceled)
	}
}
