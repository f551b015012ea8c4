package spin

import (
	"sync/atomic"
	"time"
)

const (
	// A yield that takes slowYield went to someone who does not yield back. Peers
	// at work take that long now and then too, so a rest waits until maxLoss is lost.
	slowYield  = 2 * time.Millisecond
	maxLoss    = 16 * time.Millisecond
	restFactor = 8 // times the yield that began the rest
	maxRest    = time.Second
)

var clockStart = time.Now()

// Now reads the clock that a Rest goes by. In a synctest bubble it is far below
// zero, so that nobody polls where time stands still.
func Now() time.Duration { return time.Since(clockStart) }

// A Rest says when to stop yielding. A sleeper is woken ahead of busy threads and
// goroutines, where one that yields waits out their time slices.
type Rest struct {
	loss  atomic.Int64 // the time in slow yields, less that in others since
	until atomic.Int64
}

// Due reports whether a waiter is to sleep at once.
func (r *Rest) Due(now time.Duration) bool { return int64(now) < r.until.Load() }

// Note takes how long a yield that has just ended took.
func (r *Rest) Note(now, took time.Duration) {
	switch loss := time.Duration(r.loss.Load()); {
	case took > slowYield:
		if r.loss.Store(int64(min(loss+took, maxLoss))); loss+took >= maxLoss {
			r.until.Store(int64(now + min(took*restFactor, maxRest)))
		}
	case loss > 0:
		r.loss.Store(int64(loss - took))
	}
}
