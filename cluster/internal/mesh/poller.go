package mesh

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/spin"
)

const (
	// maxTurn is the most that one turn of polling counts for. Any more went to
	// other threads, and cost nothing.
	maxTurn = time.Microsecond
	// A yield that takes slowYield went to a thread that does not yield back. A
	// sleeper would have been woken ahead of that thread, so polling then costs
	// more than it saves, and rests for restFactor times as long.
	slowYield  = 2 * time.Millisecond
	restFactor = 8
	maxRest    = time.Second
	// muteCheck is how often connections that nobody polls any more are unmuted.
	// A message that no call waits for can be late by twice this.
	muteCheck = 2 * time.Millisecond
)

var clockStart = time.Now()

// A poller lets waiting calls read the sockets themselves. While all of them
// do, it mutes those sockets, since each arrival would otherwise wake a thread
// that finds nothing left to read, on a core that a peer needs.
type poller struct {
	mesh      *Mesh
	restUntil atomic.Int64
	sleepers  atomic.Int32 // calls that count on the connections' own readers

	mu       sync.Mutex
	muted    []*connection
	checking bool
}

// poll calls read until ready, for spin.Budget at most.
func (p *poller) poll(ready func() bool, read func()) bool {
	shared := false
	for spent, last := time.Duration(0), time.Since(clockStart); ; {
		if read(); ready() {
			return true
		}
		if spent >= spin.Budget || int64(last) < p.restUntil.Load() {
			return false
		}
		if !shared && spent >= spin.Budget/2 { // not sooner, since it wakes another thread
			shared = true
			runtime.Gosched()
		}
		yieldCore()
		now := time.Since(clockStart)
		if now-last > slowYield {
			p.restUntil.Store(int64(now + min((now-last)*restFactor, maxRest)))
		}
		spent, last = spent+min(now-last, maxTurn), now
	}
}

// notePoll mutes c, unless some call is asleep.
func (p *poller) notePoll(c *connection) {
	if !c.polled.Load() {
		c.polled.Store(true)
	}
	if c.muted.Load() || p.sleepers.Load() > 0 || int64(time.Since(clockStart)) < p.restUntil.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.checking {
		p.checking = p.mesh.spawn(p.unmuteWhenIdle)
	}
	if p.checking && p.sleepers.Load() == 0 && !c.muted.Swap(true) {
		c.socket.mute(true)
		p.muted = append(p.muted, c)
	}
}

func (p *poller) unmuteWhenIdle() {
	for more := true; more; {
		time.Sleep(muteCheck)
		p.mu.Lock()
		p.unmute(func(c *connection) bool { return !c.polled.Swap(false) })
		more = len(p.muted) > 0
		p.checking = more
		p.mu.Unlock()
	}
}

// unmute needs the lock.
func (p *poller) unmute(which func(*connection) bool) {
	p.muted = slices.DeleteFunc(p.muted, func(c *connection) bool {
		chosen := which(c)
		if chosen {
			c.socket.mute(false)
			c.muted.Store(false)
		}
		return chosen
	})
}

// sleeping says that a call begins, or ends, waiting without polling.
func (p *poller) sleeping(begins bool) {
	if !begins {
		p.sleepers.Add(-1)
		return
	}
	p.sleepers.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unmute(func(*connection) bool { return true })
}
