package actors

import (
	"context"
	"strconv"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/internal/errs"
)

// elsewhere is the address in the PID of a watched actor that is not in this process.
const elsewhere = "elsewhere"

// A watch is one actor's interest in the end of another.
type watch struct {
	handlers []func(*Context, error)
	pid      *actor.PID
	cause    func() error // for after its Terminated has come
	end      func()
}

// Watch has c's actor run f, as one of its messages, once the actor r has stopped for good
// or its process is lost. cause is what [Ref.Wait] would return. A restart of r is no stop.
// The watch ends if c's actor restarts.
func (r Ref[A]) Watch(c *Context, f func(c *Context, cause error)) error {
	switch {
	case !c.usable():
		return errNoHandler
	case f == nil:
		return errs.Invalid("the function is nil")
	}
	target := r.address
	if err := target.check(); err != nil {
		return err
	}
	if target.system != c.cell.system {
		return errs.Invalid("the Ref of %q belongs to another engine", target.name)
	}
	return c.whileRunning(func() error { return c.cell.watch(target, f) })
}

func (a *cell) watch(target *address, f func(*Context, error)) error {
	local, _, _ := target.locate()
	w := new(watch)
	if local != nil {
		w.pid = local.pid
	} else {
		w.pid = actor.NewPID(elsewhere, elsewhere+strconv.FormatUint(target.id, 36))
	}
	if known := a.watches[w.pid.Id]; known != nil {
		known.handlers = append(known.handlers, f)
		return nil
	}
	if local != nil {
		a.watchHere(w, local)
	} else if !a.watchElsewhere(w, target) {
		return errClosed
	}
	if a.watches == nil {
		a.watches = map[string]*watch{}
	}
	w.handlers, a.watches[w.pid.Id] = append(w.handlers, f), w
	return nil
}

func (a *cell) watchHere(w *watch, target *cell) {
	w.end = func() { a.proto.Unwatch(w.pid) }
	w.cause = func() error {
		target.mu.Lock()
		defer target.mu.Unlock()
		return target.explain(target.cause)
	}
	// Not by its PID, which Proto.Actor forgets before the actor's value is closed.
	target.PostSystemMessage(&actor.Watch{Watcher: a.pid})
}

// watchElsewhere stands in for Proto.Actor's package remote, which would send the Terminated.
func (a *cell) watchElsewhere(w *watch, target *address) bool {
	ctx, cancel := context.WithCancel(context.Background())
	var cause error
	w.end, w.cause = cancel, func() error { return cause }
	return a.system.workers.spawn(func() {
		defer cancel()
		if cause = target.wait(ctx); ctx.Err() == nil {
			a.PostSystemMessage(&actor.Terminated{Who: w.pid})
		}
	})
}

// notice queues the handlers of a watch. They pass the mailbox's limit: the watches bound them.
func (a *cell) notice(who *actor.PID) {
	w := a.watches[who.Id]
	if w == nil || who.Address == elsewhere && w.pid != who { // that of a watch that was dropped
		return
	}
	delete(a.watches, who.Id)
	cause, life := w.cause(), a.restarts
	for _, f := range w.handlers {
		a.post(a.ownCall(context.Background(), workFunc(func(c *Context) error {
			if c.restarts == life {
				f(c, cause)
			}
			return nil
		})))
	}
}

func (a *cell) dropWatches() {
	for _, w := range a.watches {
		w.end()
	}
	a.watches = nil
}
