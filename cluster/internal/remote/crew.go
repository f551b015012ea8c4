package remote

import (
	"context"
	"sync"
)

// A crew is goroutines that end together.
type crew struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	mu      sync.Mutex
	running sync.WaitGroup
}

func newCrew() *crew {
	c := new(crew)
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// spawn reports false, and does not run f, once the crew has been dismissed.
func (c *crew) spawn(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.running.Go(f)
	return true
}

func (c *crew) dismiss(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel(cause)
}

// within returns a context that ends with parent or with the crew.
func (c *crew) within(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(c.ctx, func() { cancel(context.Cause(c.ctx)) })
	return ctx, func() { stop(); cancel(nil) }
}
