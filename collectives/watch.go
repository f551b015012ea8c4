package collectives

import "context"

// parksBeforeWatching is how often a call sleeps under one context before it watches it.
const parksBeforeWatching = 16

// A contextWatch spares a rank that sleeps round after round under one context the select
// on that context, which is a fifth of the cost of a small round. The context wakes the
// call instead. Only a call that is in use or in its rank's cache may be watching, so that
// Close finds them all.
type contextWatch struct {
	done  <-chan struct{}
	parks int
	stop  func() bool // nil unless it is watching
}

// giveUpOn returns the channel on which c is to stop sleeping, which is nil if a
// contextEnded event is sure to come instead.
func (c *call) giveUpOn(ctx context.Context) <-chan struct{} {
	w, done := &c.watch, ctx.Done()
	if done != w.done {
		w.end()
		w.done = done
	}
	if w.stop == nil && done != nil {
		if w.parks++; w.parks < parksBeforeWatching {
			return done
		}
		w.stop = context.AfterFunc(ctx, func() { c.signal.Post(contextEnded) })
	}
	if ctx.Err() != nil { // the event may have been taken already
		return done
	}
	return nil
}

func (w *contextWatch) end() {
	if w.stop != nil {
		w.stop()
	}
	*w = contextWatch{}
}

// empty drops the call that a rank has kept.
func (cache *callCache) empty() {
	if c := cache.Swap(nil); c != nil {
		c.watch.end()
	}
}
