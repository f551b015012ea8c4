package troupe

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
)

// closers is what an engine must close besides its devices.
type closers struct {
	mu     sync.Mutex
	open   map[uint64]func() error
	added  uint64
	closed bool
}

func (c *closers) add(f func() error) (forget func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errs.Closed
	}
	if c.open == nil {
		c.open = map[uint64]func() error{}
	}
	c.added++
	id := c.added
	c.open[id] = f
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.open, id)
	}, nil
}

// closeAll goes from the newest to the oldest.
func (c *closers) closeAll() error {
	c.mu.Lock()
	open := c.open
	c.open, c.closed = nil, true
	c.mu.Unlock()

	var failures []error
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(open))) {
		failures = append(failures, open[id]())
	}
	return errors.Join(failures...)
}
