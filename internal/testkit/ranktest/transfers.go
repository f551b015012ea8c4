package ranktest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var transfers = topic{
	name: "transfers",
	everywhere: []func(*fixture){
		transfersCountByKeySenderAndReceiver, aRankMaySendToItself, aFailedTransferCostsOnlyItself,
		receiveIntoFillsTheStartOfItsBuffer, aBufferThatIsTooShortFailsBothEnds, ringsExchangeAtOnce,
		sendReceiveMeetsPlainCallsInOrder, halfOfASendReceiveMayFailAlone, aSendReceiveGivesUpOnBothHalves,
		sendReceiveChecksItsArguments,
	},
	oneProcess: []func(*fixture){sendWaitsForTheReceiver},
}

func sends(value, to int, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error { return collectives.Send(ctx, r, []int{value}, to, opts...) }
}

func receives(want, from int, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error {
		got, err := collectives.Receive[int](ctx, r, from, opts...)
		return expect(err, got, []int{want})
	}
}

func transfersCountByKeySenderAndReceiver(f *fixture) {
	w, k := f.world(3), collectives.Key("k")
	pending := []*collectives.Pending{
		w.start(f.ctx, 0, sends(1, 2)), w.start(f.ctx, 0, sends(2, 2)), w.start(f.ctx, 0, sends(3, 2, k)),
		w.start(f.ctx, 0, sends(4, 1)), w.start(f.ctx, 1, sends(5, 2)), w.start(f.ctx, 2, sends(6, 0)),
	}
	w.works() // collectives count apart from transfers
	for _, receive := range []rankFunc{receives(5, 1), receives(3, 0, k), receives(1, 0), receives(2, 0)} {
		f.ok(receive(f.ctx, w.Ranks[2]))
	}
	f.ok(receives(4, 0)(f.ctx, w.Ranks[1]), receives(6, 2)(f.ctx, w.Ranks[0]))
	f.ok(convert(pending, f.wait)...)
}

func aRankMaySendToItself(f *fixture) {
	f.world(2).all(func(ctx context.Context, r *rank) error {
		sent := collectives.Start(ctx, r, sends(7+r.ID(), r.ID()))
		return errors.Join(receives(7+r.ID(), r.ID())(ctx, r), f.wait(sent))
	})
}

func aFailedTransferCostsOnlyItself(f *fixture) {
	w := f.world(3)
	sender, receiver := w.Ranks[2], w.Ranks[1]

	err := sends(1, 1)(f.cancelled(), sender)
	f.hasCause(err)
	f.fails(err, context.Canceled, "send to rank 1 failed")
	err = receives(0, 2)(f.ctx, receiver)
	f.hasCause(err)
	f.fails(err, context.Canceled, "receive from rank 2 failed")
	f.blames(err, 2)

	err = w.expires(receiver.ID(), receives(0, 2))
	f.fails(err, context.DeadlineExceeded)
	f.equal(f.blames(err, 1).Missing, []int{2})
	f.fails(sends(2, 1)(f.ctx, sender), context.DeadlineExceeded)

	sent := w.start(f.ctx, 2, sends(3, 1))
	_, err = collectives.Receive[float32](f.ctx, receiver, 2)
	f.fails(err, collectives.ErrMismatch, "rank 1", "float32", "rank 2", "int")
	f.fails(f.wait(sent), collectives.ErrMismatch)

	sent = w.start(f.ctx, 2, sends(4, 1))
	f.ok(receives(4, 2)(f.ctx, receiver), f.wait(sent))
}

func sendWaitsForTheReceiver(f *fixture) {
	w := f.world(2)
	sent := w.start(f.ctx, 0, sends(1, 1))
	f.stillWaits(sent)
	f.ok(receives(1, 0)(f.ctx, w.Ranks[1]), f.wait(sent))
}

// transferLengths are of ints: none, inline, and past the window between two processes.
var transferLengths = []int{0, 3, 300_001}

var plainAndAtomic = []collectives.Option{{}, collectives.Atomic()}

// message differs by sender and by position.
//
//go:norace
func message(from, n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = (i+1)*100 + from
	}
	return values
}

func receiveIntoFillsTheStartOfItsBuffer(f *fixture) {
	w := f.world(2)
	for _, opt := range plainAndAtomic {
		for _, n := range transferLengths {
			for _, spare := range []int{0, 2} {
				sent := w.start(f.ctx, 1, func(ctx context.Context, r *rank) error { return collectives.Send(ctx, r, message(1, n), 0, opt) })
				dst := filled(n+spare, -1)
				got, err := collectives.ReceiveInto(f.ctx, w.Ranks[0], dst, 1, opt)
				f.ok(expect(err, got, n), f.wait(sent))
				f.equal(slices.Equal(dst, append(message(1, n), filled(spare, -1)...)), true)
			}
		}
	}
}

func aBufferThatIsTooShortFailsBothEnds(f *fixture) {
	w := f.world(2)
	for _, n := range transferLengths[1:] {
		for _, dst := range [][]int{nil, filled(n-1, -1)} {
			sent := w.start(f.ctx, 1, func(ctx context.Context, r *rank) error { return collectives.Send(ctx, r, message(1, n), 0) })
			_, err := collectives.ReceiveInto(f.ctx, w.Ranks[0], dst, 1)
			f.fails(err, collectives.ErrMismatch, "receive from rank 1", fmt.Sprintf("rank 1 sent %d elements; rank 0 has room for %d", n, len(dst)))
			f.fails(f.wait(sent), collectives.ErrMismatch, "send to rank 0", "has room for")
			f.equal(slices.Equal(dst, filled(len(dst), -1)), true)
		}
	}
	sent := w.start(f.ctx, 1, sends(4, 0))
	f.ok(receives(4, 1)(f.ctx, w.Ranks[0]), f.wait(sent))
}

// shift passes a message of n elements one rank on round the ring, in place or not.
func shift(ctx context.Context, r *rank, n int, inPlace bool, opts ...collectives.Option) error {
	from, src, dst := (r.ID()+last(r))%r.Size(), message(r.ID(), n), make([]int, n)
	if inPlace {
		dst = src
	}
	got, err := collectives.SendReceive(ctx, r, src, (r.ID()+1)%r.Size(), dst, from, opts...)
	return errors.Join(expect(err, got, n), expect(nil, slices.Equal(dst, message(from, n)), true))
}

func ringsExchangeAtOnce(f *fixture) {
	for _, size := range []int{1, 2, 3} {
		lengths := transferLengths
		if testenv.Quick() && !f.OneProcess && size != 2 {
			lengths = lengths[:2]
		}
		f.world(size).all(func(ctx context.Context, r *rank) error {
			reversed, err := collectives.Split(ctx, r, 0, -r.ID())
			for _, n := range lengths {
				err = errors.Join(err, shift(ctx, r, n, false), shift(ctx, reversed, n, true, collectives.Key("k")), shift(ctx, r, n, false, collectives.Atomic()))
			}
			return err
		})
	}
}

// swaps gives value to rank to, and must get want from rank from.
func swaps(value, to, want, from int, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error {
		dst := []int{0, 0}
		n, err := collectives.SendReceive(ctx, r, []int{value}, to, dst, from, opts...)
		return expect(err, dst[:n], []int{want})
	}
}

func sendReceiveMeetsPlainCallsInOrder(f *fixture) {
	w := f.world(3)
	for _, opt := range plainAndAtomic {
		first, second := w.start(f.ctx, 0, swaps(1, 1, 3, 2, opt)), w.start(f.ctx, 0, swaps(2, 1, 4, 2, opt))
		f.ok(receives(1, 0, opt)(f.ctx, w.Ranks[1]), receivesAny(2, 0, opt)(f.ctx, w.Ranks[1]))
		f.ok(sends(3, 0, opt)(f.ctx, w.Ranks[2]), sends(4, 0, opt)(f.ctx, w.Ranks[2]), f.wait(first), f.wait(second))
	}
}

func halfOfASendReceiveMayFailAlone(f *fixture) {
	w := f.world(3)
	f.hasCause(receives(0, 0)(f.cancelled(), w.Ranks[1]))
	sent, dst := w.start(f.ctx, 2, sends(7, 0)), []int{0}
	n, err := collectives.SendReceive(f.ctx, w.Ranks[0], []int{1}, 1, dst, 2)
	f.hasCause(err)
	f.fails(err, context.Canceled, "send to rank 1 failed")
	f.equal(dst[:n], []int{7})
	f.ok(f.wait(sent))

	swapped := w.start(f.ctx, 0, swaps(2, 1, 0, 2))
	f.fails(collectives.Send(f.ctx, w.Ranks[2], []float32{1}, 0), collectives.ErrMismatch)
	f.ok(receives(2, 0)(f.ctx, w.Ranks[1]))
	f.fails(f.wait(swapped), collectives.ErrMismatch, "receive from rank 2 failed")
}

func aSendReceiveGivesUpOnBothHalves(f *fixture) {
	swap, patient, hasty := swaps(1, 1, 0, 2), f.world(3), f.worldWith(3, Options{RoundTimeout: brief})
	for _, c := range []struct {
		w   world
		err error
	}{{patient, patient.expires(0, swap)}, {hasty, swap(f.ctx, hasty.Ranks[0])}} {
		ranks := c.w.Ranks
		f.fails(c.err, context.DeadlineExceeded,
			"send to rank 1 failed while waiting for ranks [1]", "receive from rank 2 failed while waiting for ranks [2]")
		f.fails(receives(0, 0)(f.ctx, ranks[1]), context.DeadlineExceeded)
		f.fails(sends(2, 0)(f.within(patience), ranks[2]), context.DeadlineExceeded)
		f.ok(f.on(ranks, func(_ context.Context, r *rank) error { return shift(f.within(patience), r, 1, false) })...)
	}
}

func sendReceiveChecksItsArguments(f *fixture) {
	w, buf := f.world(2), make([]int, 3)
	f.fails(swaps(1, 2, 0, 1)(f.ctx, w.Ranks[0]), troupe.ErrInvalidArgument, "the receiver is 2")
	for _, from := range []int{-2, -1, 2} {
		f.fails(swaps(1, 1, 0, from)(f.ctx, w.Ranks[0]), troupe.ErrInvalidArgument, "the sender is")
		_, err := collectives.ReceiveInto(f.ctx, w.Ranks[0], buf, from)
		f.fails(err, troupe.ErrInvalidArgument, "the sender is")
	}
	_, err := collectives.SendReceive(f.ctx, w.Ranks[0], buf[:2], 1, buf[1:], 1)
	f.fails(err, troupe.ErrInvalidArgument, "overlap")
	f.fails(swaps(1, 0, 0, 0)(f.ctx, w.Ranks[1]), troupe.ErrInvalidArgument, "send to rank 0", "receive from rank 0", "overlap")
	w.all(func(ctx context.Context, r *rank) error { return shift(ctx, r, 1, false) })
}
