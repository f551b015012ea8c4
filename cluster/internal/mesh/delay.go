package mesh

import (
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/spin"
)

// fullSpeed is the rate, in bytes a nanosecond, at which a window should fill a link.
// The real rate is not measured. On a slower link the sender is held back by its
// channel, so a window that is too wide does no harm.
const fullSpeed = 4

// A delay is what pings have shown of a link's round trip. They pass through all
// that lies between the processes, where TCP's own estimate would stop at a proxy.
type delay struct {
	least   atomic.Int64 // a time.Duration, or 0; a longer trip only waited in some queue
	sentAt  atomic.Int64 // of the ping that is under way, or 0
	guessed atomic.Bool  // a round has taken the link for a long one
}

// begin reports whether to send a ping now. Once a link has proved short it needs no more.
func (d *delay) begin(now time.Duration) bool {
	return d.window() > minWindow && d.sentAt.CompareAndSwap(0, max(int64(now), 1))
}

// end takes the answer to the ping. Only the link's reader calls it.
func (d *delay) end(now time.Duration) {
	if sentAt := d.sentAt.Swap(0); sentAt != 0 {
		if trip, least := max(int64(now)-sentAt, 1), d.least.Load(); least == 0 || trip < least {
			d.least.Store(trip)
		}
	}
}

// window returns the size that fills the link, which is the largest until it is measured.
func (d *delay) window() int {
	least, size := d.least.Load(), minWindow
	for size < maxWindow && (least == 0 || int64(size/fullSpeed) < least) {
		size *= 2
	}
	return size
}

// segment returns the length of segment that suits the link. Each stage of a segment
// leaves the link idle for half a round trip, so it should be well above the window.
//
// A link that is not measured counts as long for one round, which measures it if it
// uses it. So the first round is fast too, and links that no round needs do not count.
func (d *delay) segment() int {
	if window := d.window(); window > minWindow && (d.least.Load() != 0 || !d.guessed.Swap(true)) {
		return min(2*window, moves.MaxSegmentBytes)
	}
	return moves.SegmentBytes
}

// ping measures the link's delay, if that is of use. It makes no connection.
func (l *link) ping() {
	if l.open.Load() != nil && l.delay.begin(spin.Now()) {
		l.signal(header{kind: pingFrame})
	}
}

// Segment implements netround.World.
func (w *world) Segment(ranks []int) int {
	longest := moves.SegmentBytes
	for _, rank := range ranks {
		if l := w.mesh.linkTo(rank); l != nil {
			longest = max(longest, l.delay.segment())
			l.ping()
		}
	}
	return longest
}
