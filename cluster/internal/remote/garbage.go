package remote

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
)

// garbage finds the tensors in a task that nothing here points to any more. It
// looks after each collection, and collects when the worker is short of room.
// Cleanups could not tell it when they had all run.
type garbage struct {
	sweeping sync.Mutex // a sweep during a collection would keep all alive through it

	mu      sync.Mutex
	tracked []tracked
}

type tracked struct {
	remote weak.Pointer[dispatch.Remote]
	id     uint64
}

func (g *garbage) track(t *task, first uint64, count int) []*dispatch.Remote {
	remotes := make([]*dispatch.Remote, count)
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range remotes {
		remotes[i] = &dispatch.Remote{Task: t, ID: first + uint64(i)}
		g.tracked = append(g.tracked, tracked{weak.Make(remotes[i]), remotes[i].ID})
	}
	return remotes
}

func (t *task) sweep() {
	g := &t.garbage
	g.mu.Lock()
	all := g.tracked
	g.tracked = nil
	g.mu.Unlock()

	live := slices.DeleteFunc(all, func(r tracked) bool {
		dead := r.remote.Value() == nil
		if dead {
			t.pipe.say(releaseRecord, r.id)
		}
		return dead
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tracked = append(g.tracked, live...)
}

// watchGarbage sweeps after the next collection, and so on until the task ends.
func (t *task) watchGarbage() {
	runtime.AddCleanup(new(*byte), func(t *task) {
		if t.Err() != nil {
			return
		}
		t.watchGarbage()
		if t.garbage.sweeping.TryLock() {
			defer t.garbage.sweeping.Unlock()
			t.sweep()
		}
	}, t)
}

// collect answers a worker that has no room for an op.
func (t *task) collect() {
	collectFor(t)
	t.pipe.say(collectedRecord)
}

func collectFor(tasks ...*task) {
	for _, t := range tasks {
		t.garbage.sweeping.Lock()
		defer t.garbage.sweeping.Unlock()
	}
	runtime.GC()
	for _, t := range tasks {
		t.sweep()
	}
}

// restFactor is how many times as long as a collection the pause after it lasts.
const restFactor = 9

// A pacer keeps the collections that no op waits for to a tenth of the time, whatever
// the size of this program's heap and the number of workers.
type pacer struct {
	due  atomic.Bool
	turn sync.Mutex // held through a collection and the pause after it
}

func (c *Client) collectSoon() {
	if !c.pacer.due.CompareAndSwap(false, true) {
		return
	}
	c.running.spawn(func() {
		c.pacer.turn.Lock()
		defer c.pacer.turn.Unlock()
		if c.running.ctx.Err() != nil {
			return
		}
		c.pacer.due.Store(false)
		start := time.Now()
		collectFor(slices.Collect(maps.Values(c.snapshot()))...)
		select {
		case <-time.After(restFactor * time.Since(start)):
		case <-c.running.ctx.Done():
		}
	})
}
