package collectives

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Send gives a copy of src to rank to, and returns once that rank has come to
// receive it. The n-th Send to a rank with a key meets that rank's n-th receive
// from r with the key. To skip either, call it with a cancelled context.
//
// Ranks that all Send before they receive wait for each other. In a ring, use
// [SendReceive].
func Send[T Element](ctx context.Context, r *Rank, src []T, to int, opts ...Option) error {
	c, err := beginSend(r, src, to, opts)
	if err != nil {
		return err
	}
	return withPeer(r.do(ctx, c), "send", "to", to)
}

// Receive returns what rank from gives to Send. The group's timeout does not
// apply, so that a server can wait for work. A Receive that gives up still takes
// its turn, and fails the Send that it stood for: to poll, [Start] one and call
// [Pending.Wait] as often as you like.
func Receive[T Element](ctx context.Context, r *Rank, from int, opts ...Option) ([]T, error) {
	c, err := beginReceiveFrom[T](r, from, opts)
	if err != nil {
		return nil, err
	}
	got, err := onlyPart[T](r.fetch(ctx, c))
	return got, withPeer(err, "receive", "from", from)
}

// ReceiveInto is [Receive] without the allocation. It puts what was sent at the
// start of dst, and returns how many elements that was. If dst is too short, both
// ends fail with ErrMismatch.
func ReceiveInto[T Element](ctx context.Context, r *Rank, dst []T, from int, opts ...Option) (int, error) {
	c, err := beginReceiveFrom[T](r, from, opts)
	if err != nil {
		return 0, err
	}
	defer r.group.recycle(c, r.cache)
	c.setRoom(elem.Bytes(dst))
	return c.received(r.perform(ctx, c))
}

// ReceiveAny is [Receive] from whichever rank sends to r with the key, and also
// returns that rank. Of the sends that wait, it takes the one that came first. It
// takes a turn only then, so a ReceiveAny that gives up earlier fails no Send.
// Several goroutines may wait in it with one key.
//
// If the Send has failed, ReceiveAny returns that error and the sender. If no send
// waits, it reports each rank that was lost or left with a cause in the same way,
// once for each key, and then waits for the others. Once every other rank has left,
// it fails with a failed precondition. Where there is no rank to name, from is -1.
//
// In a job, the end of ctx also fails a large message that is still arriving, even if
// its Send has returned nil. So a deadline means that nothing came only if from is -1.
// To poll and lose nothing, [Start] the call and put the deadline on [Pending.Wait].
func ReceiveAny[T Element](ctx context.Context, r *Rank, opts ...Option) (data []T, from int, err error) {
	c, err := beginReceive[T](r, round.AnySender, opts)
	if err != nil {
		return nil, round.Nobody, err
	}
	defer r.group.recycle(c, r.cache)
	c.Blocking = false
	switch err = r.perform(ctx, c); {
	case err == nil:
		return typedPart[T](c.Got[round.SenderSeat]), c.From, nil
	case c.From != round.AnySender:
		return nil, c.From, withPeer(err, "receive", "from", c.From)
	case c.failure.Rank != r.id:
		return nil, c.failure.Rank, withPeer(err, "receive", "from", round.AnySender)
	}
	return nil, round.Nobody, withPeer(err, "receive", "from", round.AnySender)
}

func beginSend[T Element](r *Rank, src []T, to int, opts []Option) (*call, error) {
	c, err := beginWith(r, round.Transfer, src, opts)
	if err != nil {
		return nil, err
	}
	if err := checkPeer("receiver", to, r.size); err != nil {
		r.group.recycle(c, r.cache)
		return nil, fmt.Errorf("send: %w", err)
	}
	c.From, c.To, c.Part = r.id, to, round.SenderSeat
	return c, nil
}

func beginReceive[T Element](r *Rank, from int, opts []Option) (*call, error) {
	c, err := beginWith[T](r, round.Transfer, nil, opts)
	if err != nil {
		return nil, err
	}
	c.From, c.To, c.Part, c.At, c.Timed = from, r.id, round.ReceiverSeat, round.Apart, false
	return c, nil
}

// beginReceiveFrom is beginReceive for a sender that the caller has named.
func beginReceiveFrom[T Element](r *Rank, from int, opts []Option) (*call, error) {
	c, err := beginReceive[T](r, from, opts)
	if err != nil {
		return nil, err
	}
	if err := checkPeer("sender", from, r.size); err != nil {
		r.group.recycle(c, r.cache)
		return nil, fmt.Errorf("receive: %w", err)
	}
	return c, nil
}

// setRoom makes a receive put its data in dst.
func (c *call) setRoom(dst []byte) { c.Dst, c.At = dst, len(dst) }

// received returns the results of a receive into a buffer that has ended with err.
func (c *call) received(err error) (int, error) {
	if err != nil {
		return 0, withPeer(err, "receive", "from", c.From)
	}
	return c.Filled / c.Elem.Size(), nil
}

var _ = define(round.Transfer, definition{Collective: transferMoves, commit: commitTransfer})

var transferMoves = moves.Collective{
	Collect: func(p *moves.Pass, seat int) ([][]byte, []int) {
		if seat != round.ReceiverSeat {
			return nil, nil
		}
		return [][]byte{p.Srcs[round.SenderSeat]}, nil
	},

	Inline: moves.InlineFromOne,
	Unpack: func(c *round.Call, p moves.Payload) {
		switch {
		case p.Seat == round.SenderSeat:
		case c.At == round.Apart:
			moves.UnpackParts(c, p)
		default:
			c.Filled = copy(c.Dst, p.Data)
		}
	},
	Stages: func(j *moves.Job) {
		c := j.Call
		if j.Seat == round.SenderSeat || c.At == round.Apart {
			gatherAt(j, round.ReceiverSeat)
			return
		}
		c.Filled = j.Records[round.SenderSeat].Bytes
		j.Receive(round.SenderSeat, c.Dst[:c.Filled])
	},
}

// copyMoves is a transfer into the receiver's buffer, in one process.
var copyMoves = moves.Collective{Pass: func(p *moves.Pass, lo, hi int) {
	size := p.Elem.Size()
	copy(p.Dsts[round.ReceiverSeat][lo*size:], p.Srcs[round.SenderSeat][lo*size:hi*size])
}}

func commitTransfer(a *groupActor, calls []*round.Call, last *round.Call) {
	sender, receiver := calls[round.SenderSeat], calls[round.ReceiverSeat]
	switch bytes := len(sender.Src); {
	case receiver.At == round.Apart:
		a.Pass(&transferMoves, calls, last)
	case 2*bytes <= maxActorBytes:
		receiver.Filled = copy(receiver.Dst, sender.Src)
		a.Finish(sender, nil)
		a.Finish(receiver, nil)
	default:
		receiver.Filled, sender.Len = bytes, bytes/sender.Elem.Size() // a pass goes by its first call's Len
		a.Pass(&copyMoves, calls, last)
	}
}

// withPeer makes the error of a transfer say which end this was, and name the other.
func withPeer(err error, call, preposition string, peer int) error {
	failed, ok := err.(*RoundError)
	if !ok {
		return err
	}
	own := *failed // the flight recorder may hold the original
	if own.Collective, own.peer = call, fmt.Sprintf(" %s rank %d", preposition, peer); peer == round.AnySender {
		own.peer = " from any rank"
	}
	return &own
}
