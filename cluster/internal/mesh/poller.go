package mesh

import (
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/spin"
)

const (
	// A yield that takes slowYield went to a thread that does not yield back. A
	// sleeper would have been woken ahead of that thread, so polling then costs
	// more than it saves, and rests for restFactor times as long.
	slowYield  = time.Millisecond
	restFactor = 16
	maxRest    = time.Second
)

var clockStart = time.Now()

// A poller waits briefly without sleeping.
type poller struct{ restUntil atomic.Int64 }

// poll calls read until ready, for spin.Budget at most.
func (p *poller) poll(ready func() bool, read func()) bool {
	start := time.Since(clockStart)
	for now := start; ; {
		if read(); ready() {
			return true
		}
		if now-start >= spin.Budget || int64(now) < p.restUntil.Load() {
			return false
		}
		before := time.Since(clockStart)
		yield()
		if now = time.Since(clockStart); now-before > slowYield {
			p.restUntil.Store(int64(now + min((now-before)*restFactor, maxRest)))
		}
	}
}
