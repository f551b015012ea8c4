// Package peerwait bounds waits for another process. Such a wait must not count the time
// in which this process did not run: the answer may have come meanwhile, or the whole job
// may have been suspended.
package peerwait

import (
	"context"
	"sync"
	"time"
)

// steps is how many parts a limit is counted in. A pause of any length uses up one.
const steps = 20

// ConnectLimit is how long each stage of making a connection may take. A peer that is frozen
// for less than the heartbeat limit is not lost, so it must not lose a connection either.
func ConnectLimit(heartbeatLimit time.Duration) time.Duration {
	return max(10*time.Second, heartbeatLimit)
}

// WithLimit returns a context that ends, with context.DeadlineExceeded as its Cause, once
// this process has run for limit.
func WithLimit(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	var counting sync.WaitGroup
	counting.Go(func() {
		for range steps {
			select {
			case <-time.After(limit / steps):
			case <-ctx.Done():
				return
			}
		}
		cancel(context.DeadlineExceeded)
	})
	return ctx, func() { cancel(nil); counting.Wait() }
}
