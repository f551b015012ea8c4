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
	// slack is how far a client's tensors may grow, at least, before it is told.
	slack = 64 << 20
	// collectLimit bounds the wait for the clients' collections.
	collectLimit = 5 * time.Second
)

// memory counts the bytes of a worker's tensors.
//
// A client's collector does not feel them. So the worker tells a client whenever
// its own have doubled, and has all that hold any collect before it refuses an op.
type memory struct {
	worker *Worker
	limit  int64

	mu         sync.Mutex // taken before a pipe's
	used       int64
	collecting *collection
}

// A collection is one request to the clients, shared by the ops that wait for room.
type collection struct {
	done   chan struct{}
	lowest int64 // that was in use while it lasted
	wanted int64 // the most bytes that one of those ops needs
}

// An account is one client's share. Closing it gives back all at once.
type account struct {
	*memory
	pipe   *pipe
	own    int64
	least  int64 // of own, since the client was last told that it had grown
	closed bool
}

func (m *memory) inUse() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// count needs the lock.
func (a *account) count(bytes int64) {
	a.own, a.used = a.own+bytes, a.used+bytes
	if c := a.collecting; c != nil {
		c.lowest = min(c.lowest, a.used)
	}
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
	a.count(bytes)
	if a.least = min(a.least, a.own); a.own-a.least > max(a.least, min(slack, a.limit/2)) {
		a.least = a.own
		a.pipe.say(grownRecord)
	}
	return true
}

func (a *account) holdsAny() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.own > 0
}

func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count(-a.own)
	a.closed = true
}

// collect returns the collection under way, or starts one. It never ends if the
// worker is closing, but then every op does.
func (m *memory) collect(bytes int64) *collection {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.collecting == nil {
		c := &collection{done: make(chan struct{}), lowest: m.used}
		m.collecting = c
		m.worker.running.spawn(func() { m.askClients(c) })
	}
	m.collecting.wanted = max(m.collecting.wanted, bytes)
	return m.collecting
}

// askClients has every client that holds a tensor release its garbage. It stops waiting
// once there is room, so that a frozen client does not hold up the ops of the others.
func (m *memory) askClients(c *collection) {
	ctx, cancel := context.WithTimeout(m.worker.running.ctx, collectLimit)
	defer cancel()
	var answers sync.WaitGroup
	for _, s := range m.worker.allClients() {
		if !s.account.holdsAny() {
			continue
		}
		answer := s.askToCollect()
		answers.Go(func() {
			select {
			case <-answer:
			case <-s.ended:
			case <-ctx.Done():
			}
			if m.finish(c, true) {
				cancel()
			}
		})
	}
	answers.Wait()
	m.finish(c, false)
}

// finish ends c, with ifRoom only if each of its ops would fit, and reports whether c has ended.
func (m *memory) finish(c *collection, ifRoom bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.collecting == c && (!ifRoom || c.wanted <= m.limit-m.used) {
		close(c.done)
		m.collecting = nil
	}
	return m.collecting != c
}

// await counts bytes once they fit. It gives up when two collections running have
// neither made room, which another op may take first, nor come closer than any
// before. The first may have been asked for before the garbage was made.
func (a *account) await(ctx context.Context, bytes int64) error {
	closest := a.inUse()
	for fruitless := 0; !a.add(bytes, true); {
		if bytes > a.limit || fruitless == 2 {
			return errs.New(errs.ResourceExhausted, "the worker has no room for %d more bytes: %d of its limit of %d are in use", bytes, a.inUse(), a.limit)
		}
		c := a.collect(bytes)
		select {
		case <-c.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if fruitless++; c.lowest < closest || bytes <= a.limit-c.lowest {
			fruitless, closest = 0, min(closest, c.lowest)
		}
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
