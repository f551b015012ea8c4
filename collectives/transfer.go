package collectives

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Send gives a copy of src to rank to, and returns once that rank has called
// Receive. The n-th Send to a rank with a key meets that rank's n-th Receive
// from r with the key. To skip either, call it with a cancelled context.
//
// Ranks that all Send before they Receive wait for each other. In a ring, [Start]
// the Send.
func Send[T Element](ctx context.Context, r *Rank, src []T, to int, opts ...Option) error {
	c, err := beginWith(r, round.Transfer, src, opts)
	if err != nil {
		return err
	}
	if err := checkPeer("receiver", to, r.size); err != nil {
		return fmt.Errorf("send: %w", err)
	}
	c.From, c.To, c.Part = r.id, to, round.SenderSeat
	return withPeer(r.do(ctx, c), "send", "to", to)
}

// Receive returns what rank from gives to Send. The group's timeout does not
// apply, so that a server can wait for work. A Receive that gives up still takes
// its turn, and fails the Send that it stood for: to poll, [Start] one and call
// [Pending.Wait] as often as you like.
func Receive[T Element](ctx context.Context, r *Rank, from int, opts ...Option) ([]T, error) {
	c, err := beginWith[T](r, round.Transfer, nil, opts)
	if err != nil {
		return nil, err
	}
	if err := checkPeer("sender", from, r.size); err != nil {
		return nil, fmt.Errorf("receive: %w", err)
	}
	c.From, c.To, c.Part, c.Timed = from, r.id, round.ReceiverSeat, false
	got, err := onlyPart[T](r.fetch(ctx, c))
	return got, withPeer(err, "receive", "from", from)
}

var _ = define(round.Transfer, definition{Collective: moves.Collective{
	Collect: func(p *moves.Pass, seat int) ([][]byte, []int) {
		if seat != round.ReceiverSeat {
			return nil, nil
		}
		return [][]byte{p.Srcs[round.SenderSeat]}, nil
	},

	Inline: moves.InlineFromOne,
	Unpack: func(c *round.Call, p moves.Payload) {
		if p.Seat == round.ReceiverSeat {
			moves.UnpackParts(c, p)
		}
	},
	Stages: func(j *moves.Job) { gatherAt(j, round.ReceiverSeat) },
}})

// withPeer makes the error of a transfer say which end this was, and name the other.
func withPeer(err error, call, preposition string, peer int) error {
	failed, ok := err.(*RoundError)
	if !ok {
		return err
	}
	own := *failed // the flight recorder may hold the original
	own.Collective, own.peer = call, fmt.Sprintf(" %s rank %d", preposition, peer)
	return &own
}
