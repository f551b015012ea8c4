package sim

import (
	"container/heap"
	"iter"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A clock runs events in the order of their times, and ties in the order given.
type clock struct {
	now    time.Duration
	events events
	added  uint64
}

type event struct {
	at    time.Duration
	order uint64
	run   func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}
func (e *events) Push(x any) { *e = append(*e, x.(*event)) }
func (e *events) Pop() (last any) {
	*e, last = (*e)[:len(*e)-1], (*e)[len(*e)-1]
	return last
}

func (c *clock) after(d time.Duration, run func()) {
	c.added++
	heap.Push(&c.events, &event{c.now + d, c.added, run})
}

// step runs the next event, unless there is none before the limit.
func (c *clock) step(limit time.Duration) bool {
	if len(c.events) == 0 || c.events[0].at > limit {
		return false
	}
	e := heap.Pop(&c.events).(*event)
	c.now = e.at
	run := e.run
	e.run = nil // the heap's array still points to e
	run()
	return true
}

func (c *clock) wall() time.Time { return time.Unix(0, int64(c.now)) }

// A coroutine is straight-line code in a process. It runs only inside an event,
// and never beside another, so the simulation stays one thread.
type coroutine struct {
	process *process
	resume  func()
	yield   func(struct{}) bool
}

// abandoned unwinds a coroutine that still waits when the simulation ends.
type abandoned struct{}

func (c *coroutine) start(p *process, body func()) {
	next, stop := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if v := recover(); v != nil && v != (abandoned{}) {
				p.sim.OK(errs.Crashed(v), "the simulation")
			}
		}()
		c.yield = yield
		body()
	})
	c.process, c.resume = p, func() { next() }
	p.sim.coroutines = append(p.sim.coroutines, stop)
	c.wake()
}

// wake has the coroutine look again at what it waits for.
func (c *coroutine) wake() { c.process.soon(c.resume) }

func (c *coroutine) await(done func() bool) {
	for !done() {
		if !c.yield(struct{}{}) {
			panic(abandoned{})
		}
	}
}

func (c *coroutine) sleep(d time.Duration) {
	over := false
	c.process.after(d, func() {
		over = true
		c.resume()
	})
	c.await(func() bool { return over })
}
