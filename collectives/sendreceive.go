package collectives

import (
	"bytes"
	"context"
	"errors"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// SendReceive makes a [Send] of src to rank to and a [ReceiveInto] of dst from rank
// from at once, so ranks that all call it do not wait for each other. It returns
// when both have ended, with the number of elements received. dst may be src.
//
// The two are separate rounds, which any kind of receive and send can meet. If one
// fails the other goes on, and the error says which failed. The options and the
// group's timeout apply to both.
func SendReceive[T Element](ctx context.Context, r *Rank, src []T, to int, dst []T, from int, opts ...Option) (int, error) {
	receive, err := beginReceiveFrom[T](r, from, opts)
	if err != nil {
		return 0, err
	}
	defer r.group.recycle(receive, r.cache)
	send, err := beginSend(r, src, to, opts)
	if err != nil {
		return 0, err
	}
	defer r.group.recycle(send, nil)
	receive.setRoom(elem.Bytes(dst))
	receive.Timed = send.Timed
	switch {
	case !overlap(receive.Dst, send.Src):
	case address(receive.Dst) == address(send.Src):
		send.Src = bytes.Clone(send.Src) // the receive may end first
	default:
		send.refuse(errOverlap)
		receive.refuse(errOverlap)
	}

	sendErr, receiveErr := r.performBoth(ctx, send, receive)
	n, receiveErr := receive.received(receiveErr)
	if sendErr = withPeer(sendErr, "send", "to", to); sendErr == nil {
		return n, receiveErr
	}
	if receiveErr == nil {
		return n, sendErr
	}
	return n, errors.Join(sendErr, receiveErr)
}

// performBoth is perform for the two calls of a SendReceive.
func (r *Rank) performBoth(ctx context.Context, send, receive *call) (sendErr, receiveErr error) {
	send.bind(ctx)
	ctx = receive.bind(ctx)
	if send.Atomic && r.group.network != nil {
		return r.performBothAtomically(ctx, send, receive)
	}
	if observer := r.group.observer; observer != nil {
		send.began = observer.Now()
		receive.began = send.began
	}
	receive.send, send.unwatched = send, true
	r.post(receive)
	r.await(ctx, receive)
	r.await(ctx, send)
	if sendErr, receiveErr = send.err(), receive.err(); send.began != 0 {
		send.observe(ctx, r.size, sendErr)
		receive.observe(ctx, r.size, receiveErr)
	}
	return sendErr, receiveErr
}

// performBothAtomically gives the send a goroutine, since each call has a verdict to ask for.
func (r *Rank) performBothAtomically(ctx context.Context, send, receive *call) (sendErr, receiveErr error) {
	sender := *r
	sender.starter = nil // an outer Start is to return only after the receive's turn
	sent := Start(ctx, &sender, func(ctx context.Context, r *Rank) error { return r.perform(ctx, send) })
	receiveErr = r.perform(ctx, receive)
	<-sent.done
	return sent.err, receiveErr
}
