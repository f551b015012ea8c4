package mesh

import (
	"context"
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
	// ringSpins is how often a call looks at rings before it first yields, if each rank of
	// the host has a core. That outlasts a small round: once one rank yields, the other
	// waits long enough to yield too.
	ringSpins = 4096 / spin.Slowdown
	// maxPollLimit is the longest that a call polls, however large it is.
	maxPollLimit = time.Millisecond
	// muteCheck is how often connections that nobody polls any more are unmuted.
	// A message that no call waits for can be late by twice this.
	muteCheck = 10 * time.Millisecond
)

// A poller lets waiting calls read the channels themselves. While all of them
// do, it mutes those channels, since each arrival would otherwise wake a thread
// that finds nothing left to read, on a core that a peer needs.
type poller struct {
	mesh       *Mesh
	processors int32        // GOMAXPROCS
	spins      atomic.Int32 // looks before the first yield
	rest       spin.Rest    // from yielding to other threads
	sleepers   atomic.Int32 // calls that count on the connections' own readers

	mu       sync.Mutex
	muted    []*connection
	checking bool
}

// polling counts the calls that poll, in all of the process's meshes.
var polling atomic.Int32

// pollLimit is how long a call that moves so many bytes polls: for large ones, about
// as long as copying them takes, since its peers are that long between messages.
func pollLimit(bytes int) time.Duration {
	return min(spin.Budget+time.Duration(bytes)*time.Nanosecond, maxPollLimit)
}

// poll calls read until ready, for as long as a call of so many bytes may. Its
// turns can take far longer than they count for, so each looks at ctx.
func (p *poller) poll(ctx context.Context, bytes int, ready func() bool, read func()) bool {
	if read(); ready() {
		return true
	}
	polling.Add(1)
	defer polling.Add(-1)
	budget, shared := pollLimit(bytes), false
	for spent, last := time.Duration(0), spin.Now(); spent < budget && !p.rest.Due(last); {
		if ctx.Err() != nil {
			return false
		}
		// While a processor is idle, giving way only wakes a thread for nothing.
		if polling.Load() >= p.processors || !shared && spent >= budget/2 {
			shared = true
			runtime.Gosched()
		}
		yieldCore()
		now := spin.Now()
		p.rest.Note(now, now-last)
		spent, last = spent+min(now-last, maxTurn), now
		if read(); ready() {
			return true
		}
	}
	return false
}

// notePoll mutes c, unless some call is asleep.
func (p *poller) notePoll(c *connection) {
	if !c.polled.Load() {
		c.polled.Store(true)
	}
	if c.muted.Load() || p.sleepers.Load() > 0 || p.rest.Due(spin.Now()) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.checking {
		p.checking = p.mesh.spawn(p.unmuteWhenIdle)
	}
	if p.checking && p.sleepers.Load() == 0 && !c.muted.Swap(true) {
		c.channel.Mute(true)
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
			c.channel.Mute(false)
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
