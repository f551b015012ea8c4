package remote

import (
	"context"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	// entryCost is what a tensor counts for besides its elements.
	entryCost = 256
	// slack is how far the memory in use may grow, at least, between collections.
	slack = 64 << 20
	// collectLimit bounds the wait for the clients' collections.
	collectLimit = 5 * time.Second
)

// memory counts the bytes of a worker's tensors.
//
// A client's collector does not feel them, so the worker asks for a collection
// whenever they have doubled, and again before it refuses an op.
type memory struct {
	worker *Worker
	limit  int64

	mu         sync.Mutex
	used       int64
	freed      int64 // ever
	trigger    int64
	collecting bool
}

// An account is one session's share. Closing it gives back all at once.
type account struct {
	*memory
	own    int64
	closed bool
}

func (m *memory) init(w *Worker, limit int64) {
	m.worker, m.limit, m.trigger = w, limit, min(slack, limit/2)
}

func (m *memory) inUse() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// add counts bytes, which may be negative. With checked, it does so only if they fit.
func (a *account) add(bytes int64, checked bool) (fits bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if checked && bytes > a.limit-a.used {
		return false
	}
	if a.closed {
		return true
	}
	a.own, a.used, a.freed = a.own+bytes, a.used+bytes, a.freed-min(bytes, 0)
	if a.used > a.trigger && !a.collecting {
		a.collecting = a.worker.crew.spawn(a.collectAhead)
	}
	a.trigger = min(a.trigger, a.nextTrigger())
	return true
}

func (m *memory) nextTrigger() int64 { return m.used + max(m.used, min(slack, m.limit/2)) }

func (m *memory) collectAhead() {
	m.collect(m.worker.crew.ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.collecting, m.trigger = false, m.nextTrigger()
}

func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.used, a.freed = a.used-a.own, a.freed+a.own
	a.own, a.closed = 0, true
}

// collect has every client release its garbage.
func (m *memory) collect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, collectLimit)
	defer cancel()
	sessions := m.worker.allSessions()
	answers := make([]<-chan struct{}, len(sessions))
	for i, s := range sessions {
		answers[i] = s.askToCollect()
	}
	for i, s := range sessions {
		select {
		case <-answers[i]:
		case <-s.ended:
		case <-ctx.Done():
		}
	}
}

// await counts bytes once they fit. It gives up when two collections running have
// freed nothing: the first may have been asked for before the garbage was made.
func (a *account) await(ctx context.Context, bytes int64) error {
	for fruitless := 0; !a.add(bytes, true); {
		a.mu.Lock()
		used, before := a.used, a.freed
		a.mu.Unlock()
		if bytes > a.limit || fruitless == 2 {
			return errs.New(errs.ResourceExhausted, "the worker has no room for %d more bytes: %d of its limit of %d are in use", bytes, used, a.limit)
		}
		if a.collect(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		}
		a.mu.Lock()
		if fruitless++; a.freed != before {
			fruitless = 0
		}
		a.mu.Unlock()
	}
	return nil
}

// A claim is the memory of an op that has not ended.
type claim struct {
	mu     sync.Mutex
	bytes  int64
	closed bool
}

// keep takes over bytes that have been counted.
func (c *claim) keep(a *account, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		a.add(-bytes, false)
	} else {
		c.bytes += bytes
	}
}

func (c *claim) size() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

// close returns what was kept.
func (c *claim) close() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.bytes
}
