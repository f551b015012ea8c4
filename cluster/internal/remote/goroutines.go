package remote

import (
	"context"
	"sync"
)

// goroutines is a set of goroutines that share a context, and so end together.
type goroutines struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	mu     sync.Mutex
	all    sync.WaitGroup
}

func newGoroutines() *goroutines {
	g := new(goroutines)
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	return g
}

// spawn reports false, and does not run f, after stop.
func (g *goroutines) spawn(f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.all.Go(f)
	return true
}

// stop ends the context, and does not wait.
func (g *goroutines) stop(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel(cause)
}

func (g *goroutines) wait() { g.all.Wait() }

// within returns a context that ends with parent, or at stop.
func (g *goroutines) within(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(g.ctx, func() { cancel(context.Cause(g.ctx)) })
	return ctx, func() { stop(); cancel(nil) }
}
