package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
)

// This file changes which tasks a client has.

// reconnectLimit is how long Reconnect waits for one worker.
const reconnectLimit = 10 * time.Second

// change runs f when no other change is under way, with a context that Close ends too.
func (c *Client) change(ctx context.Context, f func(context.Context) error) error {
	ctx, stop := c.running.within(ctx)
	defer stop()
	select {
	case c.updating <- struct{}{}:
		defer func() { <-c.updating }()
	case <-ctx.Done():
	}
	if err := cmp.Or(context.Cause(c.running.ctx), errs.FromContext(ctx)); err != nil {
		return err
	}
	return f(ctx)
}

// Update keeps the tasks that have the same name and address and still answer,
// connects to the others, and drops the rest. After an error nothing has changed.
func (c *Client) Update(ctx context.Context, layout Layout) error {
	return c.change(ctx, func(ctx context.Context) error { return c.update(ctx, layout) })
}

func (c *Client) update(ctx context.Context, layout Layout) error {
	old, names := c.snapshot(), slices.Sorted(maps.Keys(layout.Tasks))
	known := func(name string) bool { return old[name] != nil && old[name].addr == layout.Tasks[name] }
	reached, failures := make([]*task, len(names)), make([]error, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() {
			if known(name) && old[name].ping(ctx) {
				reached[i] = old[name]
			} else {
				reached[i], failures[i] = c.connect(ctx, name, layout.Tasks[name])
			}
		})
	}
	calls.Wait()

	tasks, stillDown := map[string]*task{}, false
	for i, t := range reached {
		if t != nil {
			tasks[t.name] = t
		} else if known(names[i]) {
			stillDown = true
		}
	}
	err := errors.Join(failures...)
	if err == nil {
		return c.adopt(layout, tasks)
	}
	dropTasks(tasks, old)
	if err = cmp.Or(errs.FromContext(ctx), err); stillDown {
		return fmt.Errorf("%w; nothing has changed: call Reconnect to use the workers that are back while others are down", err)
	}
	return err
}

// An attempt is the outcome of connecting to a lost task.
type attempt struct {
	name string
	task *task
	err  error
}

// Reconnect replaces each lost task as soon as its worker answers. The error names the others.
func (c *Client) Reconnect(ctx context.Context) error { return c.change(ctx, c.reconnect) }

func (c *Client) reconnect(ctx context.Context) error {
	lost, layout := c.Lost(), c.layout // only a change writes it
	attempts := make(chan attempt, len(lost))
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, name := range lost {
		calls.Go(func() { attempts <- c.try(ctx, name, layout.Tasks[name]) })
	}
	failures := map[string]error{}
	for left := len(lost); left > 0; {
		// Those that are ready go in together, since each change goes through all devices.
		tasks, back := maps.Clone(c.snapshot()), []string{}
		for ready := true; ready; ready = len(attempts) > 0 {
			if a := <-attempts; a.err != nil {
				failures[a.name] = a.err
			} else {
				tasks[a.name], back = a.task, append(back, a.name)
			}
			left--
		}
		if len(back) == 0 {
			continue
		}
		if err := c.adopt(layout, tasks); err != nil {
			for _, name := range back {
				failures[name] = fmt.Errorf("task %s: %w", name, err)
			}
		}
	}
	var all []error
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		all = append(all, failures[name])
	}
	if all == nil {
		return nil
	}
	return errs.New(errs.Unavailable, "%d of %d lost tasks are still down: %w", len(all), len(lost), errors.Join(all...))
}

func (c *Client) try(ctx context.Context, name, addr string) attempt {
	limited, cancel := context.WithTimeout(ctx, reconnectLimit)
	defer cancel()
	t, err := c.connect(limited, name, addr)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = fmt.Errorf("task %s at %q: %w", name, addr, errs.FromContext(ctx))
	case limited.Err() != nil: // which must not look like the caller's own deadline
		err = fmt.Errorf("task %s at %q: no answer in %v", name, addr, reconnectLimit)
	}
	return attempt{name, t, err}
}

// adopt makes tasks the client's, and drops its others. If it cannot, it drops the new ones.
func (c *Client) adopt(layout Layout, tasks map[string]*task) error {
	old := c.snapshot()
	var listed []dispatch.Task
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		listed = append(listed, tasks[name])
	}
	if err := c.engine.Devices().Attach(c, layout.Self, listed); err != nil {
		dropTasks(tasks, old)
		return err
	}
	c.mu.Lock()
	c.tasks, c.layout = tasks, layout
	c.mu.Unlock()
	dropTasks(old, tasks)
	return nil
}

// Lost lists the tasks that have ended, sorted. A closed client has none.
func (c *Client) Lost() (names []string) {
	for name, t := range c.snapshot() {
		if errors.Is(t.Err(), errs.Unavailable) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// dropTasks ends the tasks that are not among those staying.
func dropTasks(tasks, staying map[string]*task) {
	for name, t := range tasks {
		if staying[name] != t {
			err := errs.New(errs.FailedPrecondition, "task %s has been replaced or removed, and what it held is gone", name)
			t.gone.Store(&err)
			t.end(err)
		}
	}
}
