package actors

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
)

// maxIdleWorkers is how many goroutines are kept for the next message. A new one has to
// grow its stack, which takes longer than a small call.
const maxIdleWorkers = 64

// workers are the goroutines of a system. An actor has one only while it has messages, and
// never waits for one.
type workers struct {
	running sync.WaitGroup

	mu     sync.Mutex
	idle   []chan *cell // the last to rest is the first to work
	closed bool
	// serving has, by goroutine, the variable that says whose code that goroutine runs.
	serving map[uint64]**cell
}

// run has a worker serve a.
func (w *workers) run(a *cell) {
	w.mu.Lock()
	if n := len(w.idle); n > 0 {
		next := w.idle[n-1]
		w.idle = w.idle[:n-1]
		w.mu.Unlock()
		next <- a
		return
	}
	w.mu.Unlock()
	w.spawn(func() { w.work(a) })
}

// spawn runs f on a goroutine that close waits for, unless that has begun.
func (w *workers) spawn(f func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.running.Go(f)
	}
	return !w.closed
}

func (w *workers) work(a *cell) {
	pprof.SetGoroutineLabels(context.Background()) // not those of whichever sender started it
	defer w.enlist(&a)()
	defer func() {
		if a != nil { // a handler called runtime.Goexit, and the actor has more to do
			w.run(a)
		}
	}()
	for next := make(chan *cell, 1); a != nil; {
		a.serve()
		if a = nil; w.rest(next) {
			a = <-next
		}
	}
}

func (w *workers) rest(next chan *cell) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.idle) == maxIdleWorkers {
		return false
	}
	w.idle = append(w.idle, next)
	return true
}

func (w *workers) close() {
	w.mu.Lock()
	for _, next := range w.idle {
		close(next)
	}
	w.idle, w.closed = nil, true
	w.mu.Unlock()
	w.running.Wait()
}

// enlist has servedHere give *a on this goroutine, until leave.
func (w *workers) enlist(a **cell) (leave func()) {
	id := goroutineID()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.serving == nil {
		w.serving = map[uint64]**cell{}
	}
	w.serving[id] = a
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.serving, id)
	}
}

// servedHere returns the actor whose code this goroutine runs, or nil. Without it, a
// handler that called its own actor under some other context would hang.
func (w *workers) servedHere() *cell {
	id := goroutineID()
	w.mu.Lock()
	defer w.mu.Unlock()
	if a := w.serving[id]; a != nil && id != 0 {
		return *a
	}
	return nil
}

// goroutineID reads the first line of a stack trace, which is the only place where Go tells.
// It is 0 if that line ever changes its form.
func goroutineID() uint64 {
	line := make([]byte, 40)
	number, _, _ := bytes.Cut(bytes.TrimPrefix(line[:runtime.Stack(line, false)], []byte("goroutine ")), []byte(" "))
	id, _ := strconv.ParseUint(string(number), 10, 64)
	return id
}
