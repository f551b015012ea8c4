package mesh

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/spin"
)

// A sender's call ends when its data is in the channel, which may be long before the
// data arrives. So readers send receipts, and Close waits as long as they give it reason to.
const (
	// receiptDelay is how long a reader waits to send a receipt, so that one covers much.
	receiptDelay = 100 * time.Millisecond
	// receiptBytes is how much of messages is worth a receipt. Any bulk data is.
	receiptBytes = 16 << 10
)

// Patience says how long Close waits for a peer from which no receipt comes.
type Patience struct {
	Owed  time.Duration // while it lacks the bulk data of a round that has ended here
	Other time.Duration
}

// A delivery counts the bulk data on a link, in bytes since the connection was made.
type delivery struct {
	sent      atomic.Uint64
	owed      atomic.Uint64 // sent, when a job that used the link last succeeded
	confirmed atomic.Uint64 // by the peer's last receipt
	heardAt   atomic.Int64  // when that came

	received   atomic.Uint64 // in whole chunks
	receiptDue atomic.Bool
}

// owe says that a call has succeeded, and that its peer must get all that was sent.
func (d *delivery) owe() {
	for {
		if owed := d.owed.Load(); d.owed.CompareAndSwap(owed, d.sent.Load()) {
			return
		}
	}
}

func (d *delivery) confirm(bytes uint64, now time.Duration) {
	d.confirmed.Store(bytes)
	d.heardAt.Store(int64(now))
}

// giveUpAt returns when a Close that began at the given time stops waiting, if no
// more receipts come.
func (d *delivery) giveUpAt(began time.Duration, p Patience) time.Duration {
	wait := p.Other
	if d.confirmed.Load() < d.owed.Load() {
		wait = max(wait, p.Owed)
	}
	return max(began, time.Duration(d.heardAt.Load())) + wait
}

// sendReceiptSoon tells the peer that its bytes are arriving.
func (l *link) sendReceiptSoon() {
	if d := &l.delivery; !d.receiptDue.Load() && !d.receiptDue.Swap(true) {
		l.mesh.after(receiptDelay, func() {
			d.receiptDue.Store(false)
			l.signal(header{kind: receiptFrame, serial: d.received.Load()})
		})
	}
}

// awaitEnd waits for the peer to answer the goodbye by closing the connection. The
// link also ends if the peer is lost.
func (l *link) awaitEnd(ctx context.Context, began time.Duration) {
	for {
		left := l.delivery.giveUpAt(began, l.mesh.cfg.Patience) - spin.Now()
		if left <= 0 {
			return
		}
		select {
		case <-l.ended:
			return
		case <-ctx.Done():
			return
		case <-time.After(min(left, receiptDelay)): // a receipt may also shorten the wait
		}
	}
}
