package actors

import (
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

// A wait is a handler's wait for a call.
type wait struct {
	id   uint64
	call *call
}

type probe struct {
	ID   uint64
	Wait uint64   // that sent it
	Part int      // of that wait's call, by which it left
	Path []uint64 // the actors that it has passed
}

// ends returns the calls that c needs, each to one actor.
func (c *call) ends() []*call {
	if c.parts != nil {
		return c.parts
	}
	return []*call{c}
}

// waitFor returns when one of the channels is ready.
func (c *Context) waitFor(awaited *call, done, own, other <-chan struct{}) {
	w := &wait{rand.Uint64(), awaited}
	c.mu.Lock()
	m := c.make()
	m.waits = append(m.waits, w)
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		m.waits = slices.DeleteFunc(m.waits, func(other *wait) bool { return other == w })
	}()

	timer := time.NewTimer(firstProbe)
	defer timer.Stop()
	for gap := firstProbe; ; timer.Reset(gap) {
		select {
		case <-done:
			return
		case <-own:
			return
		case <-other:
			return
		case <-timer.C:
		}
		id := rand.Uint64()
		for i, end := range awaited.ends() {
			end.probe(probe{ID: id, Wait: w.id, Part: i})
		}
		gap = min(2*gap, maxProbeGap)
	}
}

// probe passes p to the actor that c is for, unless that has answered.
func (c *call) probe(p probe) {
	a := c.context.cell
	switch {
	case c.isOver():
	case a == nil && c.remote != nil && c.to != nil:
		c.remote.link.probe(c, p)
	case a != nil:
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
		if w.call.optional { // a quorum may end without the member that is in a cycle
			continue
		}
		for _, end := range w.call.ends() {
			end.probe(p)
		}
	}
}

// waits returns what the running handler waits for, and whether it has not just seen that probe.
func (a *cell) waits(probe uint64) (waits []*wait, isNew bool) {
	running := a.current()
	if running == nil {
		return nil, false
	}
	return running.context.waits(), a.probed.Swap(probe) != probe
}

func (c *Context) waits() []*wait {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil || c.cause != nil {
		return nil
	}
	return slices.Clone(c.made.waits)
}
