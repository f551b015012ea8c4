package actors

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// A handler that has waited for a while sends a probe to the actor that it waits for. If
// that actor's handler waits too, the probe goes on to what it waits for. A probe that comes
// back has found a cycle, and fails the call by which it left.
const (
	firstProbe = 5 * time.Millisecond
	// maxProbeGap is the longest time between two probes of one wait.
	maxProbeGap = time.Second
)

// A wait is that of a handler, or of a request that is being served, for a call.
type wait struct {
	id   uint64
	call *call
	ctx  context.Context
}

type probe struct {
	ID   uint64
	Wait uint64   // that sent it
	Part int      // of that wait's call, by which it left
	Path []uint64 // the actors that it has passed
	// Optional says that the wait is for a quorum, so a cycle costs it only that part.
	Optional bool
}

// ends returns the calls that c needs, each to one actor.
func (c *call) ends() []*call {
	if c.parts != nil {
		return c.parts
	}
	return []*call{c}
}

// sleep returns when done is closed, or ctx or the call's own context has ended.
func (c *call) sleep(ctx context.Context, done <-chan struct{}) {
	own, other := c.ctx.Done(), ctx.Done()
	if other == own {
		other = nil
	}
	timer := time.NewTimer(firstProbe)
	defer timer.Stop()
	var w *wait
	for gap := firstProbe; ; gap = min(2*gap, maxProbeGap) {
		select {
		case <-done:
			return
		case <-own:
			return
		case <-other:
			return
		case <-timer.C:
		}
		if w == nil {
			waiter := c.waiter(ctx)
			if waiter != nil {
				w = &wait{rand.Uint64(), c, ctx}
				defer waiter.note(w)()
			}
			if !waiter.usable() { // only handlers send probes, so the timer stays off
				continue
			}
		}
		id := rand.Uint64()
		for i, end := range c.ends() {
			end.probe(probe{ID: id, Wait: w.id, Part: i, Optional: c.optional})
		}
		timer.Reset(gap)
	}
}

// waiter returns the Context of the handler or the request that waits for c, or nil.
func (c *call) waiter(ctx context.Context) *Context {
	if request, ok := ctx.Value(handlerKey{}).(*Context); ok && !request.usable() {
		return request
	}
	switch first := c.ends()[0]; {
	case first.to != nil:
		return first.to.system.handlerHere(ctx)
	case first.remote != nil:
		return first.remote.link.system.handlerHere(ctx)
	}
	return nil
}

// serving returns the context under which the request c is served. Probes follow the waits under it.
func (c *call) serving() context.Context {
	return context.WithValue(c.context.base(), handlerKey{}, &c.context)
}

// handlerHere returns the running handler that this goroutine is, or else the one that ctx
// came from, or nil. It takes microseconds.
func (s *System) handlerHere(ctx context.Context) *Context {
	if a := s.workers.servedHere(); a != nil {
		if running := a.current(); running != nil {
			return &running.context
		}
	}
	if c, ok := ctx.Value(handlerKey{}).(*Context); ok && c.usable() && c.cell.current() == c.call {
		return c
	}
	return nil
}

// note lets probes see w, until forget.
func (c *Context) note(w *wait) (forget func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.make()
	m.waits = append(m.waits, w)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		m.waits = slices.DeleteFunc(m.waits, func(other *wait) bool { return other == w })
	}
}

// probe passes p to the actor that c is for, unless that has answered.
func (c *call) probe(p probe) {
	a := c.context.cell
	switch {
	case c.isOver():
	case a == nil && c.remote != nil && c.remote.link.dialled:
		c.remote.link.probe(c, p)
	case a == nil: // a request that is being served
		forward(p, c.context.waits())
	default:
		waits, isNew := a.waits(p.ID)
		if c.isOver() { // so the waits may be those of a later message
			return
		}
		if i := slices.IndexFunc(waits, func(w *wait) bool { return w.id == p.Wait }); i >= 0 {
			if ends := waits[i].call.ends(); p.Part >= 0 && p.Part < len(ends) {
				ends[p.Part].abandon(ErrDeadlock)
			}
		} else if isNew && !slices.Contains(p.Path, a.id) {
			p.Path = append(slices.Clip(p.Path), a.id)
			forward(p, waits)
		}
	}
}

func forward(p probe, waits []*wait) {
	for _, w := range waits {
		// A quorum may end without the member that is in a cycle, and its own probe leaves that out.
		if w.call.optional && !p.Optional {
			continue
		}
		for _, end := range w.call.ends() {
			end.probe(p)
		}
	}
}

// waits returns what the actor waits for, and whether it has not just seen that probe.
func (a *cell) waits(probe uint64) (waits []*wait, isNew bool) {
	if running := a.current(); running != nil {
		waits = running.context.waits()
	} else {
		waits = a.waitsForChildren()
	}
	return waits, a.probed.Swap(probe) != probe
}

// waitsForChildren stands for Proto.Actor's wait, before it restarts or stops a parent.
func (a *cell) waitsForChildren() (waits []*wait) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ending {
		for child := range a.children {
			waits = append(waits, &wait{call: child.ownCall(context.Background(), nil)})
		}
	}
	return waits
}

// waits leaves out those that are about to end by themselves.
func (c *Context) waits() (waits []*wait) {
	c.mu.Lock()
	if c.made != nil && c.cause != errReturned {
		waits = slices.Clone(c.made.waits)
	}
	c.mu.Unlock()
	return slices.DeleteFunc(waits, func(w *wait) bool { return w.ctx.Err() != nil || w.call.ctx.Err() != nil })
}
