package collectives

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/internal/round"
)

// Send gives a copy of src to rank to, and returns once that rank has called
// Receive. The n-th Send to a rank with a key meets that rank's n-th Receive
// from r with the key. To skip either, call it with a cancelled context.
func Send[T Element](ctx context.Context, r *Rank, src []T, to int, opts ...Option) error {
	c, err := beginWith(r, round.Transfer, src, opts)
	if err != nil {
		return err
	}
	if err := r.checkPeer("receiver", to); err != nil {
		return fmt.Errorf("send: %w", err)
	}
	c.From, c.To, c.Part = r.id, to, round.SenderSeat
	return r.do(ctx, c)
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
	if err := r.checkPeer("sender", from); err != nil {
		return nil, fmt.Errorf("receive: %w", err)
	}
	c.From, c.To, c.Part, c.Timed = from, r.id, round.ReceiverSeat, false
	return onlyPart[T](r.fetch(ctx, c))
}
