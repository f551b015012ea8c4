package mailbox

import (
	"context"
	"runtime/pprof"
	"sync"

	"github.com/troupe-engine/troupe/internal/spin"
)

// A worker is the goroutine on which a mailbox runs whatever may take long.
type worker struct {
	started bool // guarded by the mailbox's lock
	signal  spin.Signal
	running sync.WaitGroup
}

// Events for a worker.
const (
	takeOver = 1 << iota
	dismissed
)

// handToWorker passes on the ownership of b. The caller holds the lock.
func (b *mailbox) handToWorker() {
	w := &b.worker
	if w.started {
		w.signal.Post(takeOver)
		return
	}
	w.started = true
	w.signal.Init()
	w.running.Go(b.work)
}

// work starts as the owner of b.
func (b *mailbox) work() {
	b.label()
	b.system.awakeWorkers.Add(1)
	returned := false
	defer func() {
		b.system.awakeWorkers.Add(-1)
		if !returned { // runtime.Goexit in a message, so b is still ours
			b.worker.running.Go(b.work)
		}
	}()
	for events := uint32(takeOver); events&dismissed == 0; events = b.rest() {
		b.serve(true)
	}
	returned = true
}

// label replaces the pprof labels that the worker inherited from whichever sender
// started it, which would claim all its later work for that sender.
func (b *mailbox) label() {
	ctx := context.Background()
	if b.system.labelled {
		ctx = pprof.WithLabels(ctx, pprof.Labels("troupe.device", b.name))
	}
	pprof.SetGoroutineLabels(ctx)
}

func (b *mailbox) rest() uint32 {
	awake := &b.system.awakeWorkers
	// Polling only pays while every worker can have a core.
	if awake.Load() <= b.system.cores {
		b.worker.signal.Poll(context.Background(), false)
	}
	if events := b.worker.signal.Take(); events != 0 {
		return events
	}
	awake.Add(-1)
	defer awake.Add(1)
	return b.worker.signal.Park(nil)
}

func (b *mailbox) dismissWorker() {
	b.mu.Lock()
	if b.worker.started {
		b.worker.signal.Post(dismissed)
	}
	b.mu.Unlock()
	b.worker.running.Wait()
}
