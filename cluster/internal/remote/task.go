package remote

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/control"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// closeLimit is how long a goodbye may take.
const closeLimit = time.Second

// A task is a worker as its client sees it. It is the dispatch.Task.
type task struct {
	peer
	client   *Client
	name     string
	devices  []string
	endpoint *control.Endpoint
	actor    messaging.Ref
	pipe     *pipe
	mover    *tensorMover
	running  *goroutines
	garbage  garbage

	started  chan struct{} // closed once the above are set
	welcomed chan struct{}
	heard    atomic.Pointer[pipe]
	gone     atomic.Pointer[error]

	mu      sync.Mutex // taken before the pipe's
	next    uint64
	pending map[uint64]*pending // nil once the task has ended
	pings   []chan struct{}
}

func (c *Client) connect(ctx context.Context, name, addr string) (*task, error) {
	t := &task{
		peer: peer{addr: addr}, client: c, name: name, running: newGoroutines(), next: 1, pending: map[uint64]*pending{},
		started: make(chan struct{}), welcomed: make(chan struct{}),
	}
	rounds := c.engine.Rounds()
	var err error
	if t.actor, err = rounds.System.Spawn(name, t.receive); err != nil {
		return nil, err
	}
	t.endpoint = control.New(rounds.System, c.credentials)
	t.endpoint.Publish(clientActor, (*livenessTap)(t))
	link, err := t.endpoint.Dial(ctx, addr, 0, (*livenessTap)(t))
	if err != nil {
		t.actor.Stop()
		return nil, fmt.Errorf("task %s: %w", name, err)
	}
	t.pipe = newPipe(link, workerActor, c.heartbeat)
	t.heard.Store(t.pipe)
	t.pipe.say(helloRecord, uint64(c.heartbeat), uint64(rounds.Timeout))
	c.ending.Go(t.run)
	close(t.started)

	select {
	case <-t.welcomed:
		t.watchGarbage()
		return t, nil
	case <-t.running.ctx.Done():
		return nil, t.Err()
	case <-ctx.Done():
		t.end(errs.FromContext(ctx))
		return nil, errs.FromContext(ctx)
	}
}

// A livenessTap notes a sign of life before the actor has time for it.
type livenessTap task

func (l *livenessTap) Send(m messaging.Message) {
	if p := l.heard.Load(); p != nil {
		p.heard.Store(true)
	}
	l.actor.Send(m)
}

// run sends until the task ends, and then clears up.
func (t *task) run() {
	if err := t.pipe.run(t.running.ctx); err != nil {
		t.lost(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	t.endpoint.Close(ctx)
	t.actor.Stop()
	t.running.wait()
	if t.mover != nil {
		t.mover.close()
	}
}

func (t *task) receive(m messaging.Message) {
	<-t.started
	switch m := m.(type) {
	case *control.LinkEnded:
		t.lost(m.Err)
	case *control.Message:
		if err := t.pipe.read(m.Body, t.handle); err != nil {
			t.lost(err)
		}
	}
}

func (t *task) handle(kind uint64, r *reader) {
	switch {
	case kind == welcomeRecord && t.mover == nil:
		t.welcome(r)
	case t.mover == nil:
		r.fail()
	case kind == doneRecord:
		t.done(r)
	case kind == readyRecord:
		t.upload(r.uint(), r.upTo(maxRecord))
	case kind == collectRecord:
		t.running.spawn(t.collect)
	case kind == grownRecord:
		t.client.collectSoon()
	case kind == pongRecord:
		t.pong()
	default:
		r.fail()
	}
}

func (t *task) welcome(r *reader) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		return // end may be reading the token
	}
	t.listener, t.token, t.host, t.devices = r.uint(), r.uint(), r.uint(), make([]string, r.count())
	for i := range t.devices {
		t.devices[i] = r.string()
	}
	if r.err == nil {
		t.mover = newTensorMover(t.peer, t.client.credentials, t.client.heartbeat)
		close(t.welcomed)
	}
}

// ping reports whether the worker still answers. One that has just died may not
// have been noticed yet.
func (t *task) ping(ctx context.Context) bool {
	pong := make(chan struct{})
	t.mu.Lock()
	t.pings = append(t.pings, pong)
	t.pipe.say(pingRecord)
	t.mu.Unlock()
	select {
	case <-pong:
		return t.Err() == nil
	case <-t.running.ctx.Done():
	case <-ctx.Done():
	}
	return false
}

func (t *task) pong() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.pings) > 0 {
		close(t.pings[0])
		t.pings = t.pings[1:]
	}
}

func (t *task) Name() string      { return t.name }
func (t *task) Devices() []string { return t.devices }

func (t *task) Err() error {
	if err := t.gone.Load(); err != nil {
		return *err
	}
	return nil
}

func (t *task) lost(why error) {
	if t.Err() == nil {
		t.client.engine.Logger().Warn("a task is lost", "task", t.name, "error", why)
	}
	t.end(errs.New(errs.Unavailable, "task %s at %q is lost: %v", t.name, t.addr, why))
}

// end fails the pending orders with cause, and later ones too unless gone is set.
func (t *task) end(cause error) {
	t.gone.CompareAndSwap(nil, &cause)
	t.mu.Lock()
	orders := t.pending
	t.pending = nil
	t.mu.Unlock()
	if orders == nil {
		return
	}
	t.running.stop(cause)
	for _, p := range inOrder(orders, func(*pending) bool { return true }) {
		p.end(nil, cause)
	}
	t.client.lose(t, cause)
}

// forget fails the orders that need a task which has ended.
func (t *task) forget(lost *task, cause error) {
	t.mu.Lock()
	affected := inOrder(t.pending, func(p *pending) bool { return p.needs(lost) })
	t.mu.Unlock()
	for _, p := range affected {
		t.abort(p.id, cause)
	}
	t.pipe.post(func(w *writer) { w.uint(forgetRecord); w.uint(lost.token); w.error(cause) })
}

func inOrder(orders map[uint64]*pending, keep func(*pending) bool) (list []*pending) {
	for _, p := range orders {
		if keep(p) {
			list = append(list, p)
		}
	}
	slices.SortFunc(list, func(a, b *pending) int { return cmp.Compare(a.id, b.id) })
	return list
}
