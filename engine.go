package troupe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/actors/mailbox"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/scheduler"
)

// An Engine owns devices, groups and the goroutines behind them. Engines share
// nothing with each other. Make one with [New], and close it.
type Engine struct {
	logger    *slog.Logger
	rounds    groups.Config
	devices   wiring.Devices
	scheduler wiring.Scheduler
	closers   closers
	actors    atomic.Pointer[userActors]
	nodes     nodes
	close     func() error
}

// New starts an engine and its CPU devices.
func New(opts ...Option) (*Engine, error) {
	c := config{cpus: runtime.GOMAXPROCS(0), roundTimeout: groups.DefaultTimeout, scopeLimit: groups.DefaultScopeLimit}
	for _, o := range opts {
		if o.apply != nil {
			o.apply(&c)
		}
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	observer, err := observe.New(c.observe)
	if err != nil {
		return nil, err
	}
	system := mailbox.Internal(seal.Key{}).Start(messaging.Config{Logger: c.observe.Logger, ProfileLabels: c.profileLabels})
	e := &Engine{
		logger: cmp.Or(c.observe.Logger, slog.New(slog.DiscardHandler)),
		rounds: groups.Config{System: system, Observer: observer, Timeout: c.roundTimeout, ScopeLimit: c.scopeLimit},
	}
	if e.devices, err = devices.Internal(seal.Key{}).Start(c.cpus, c.memoryLimit, e.rounds); err != nil {
		system.Close()
		return nil, err
	}
	stopWatching, err := observer.WatchQueues(e.devices.Snapshot)
	if err != nil {
		system.Close()
		return nil, err
	}
	e.scheduler = scheduler.Internal(seal.Key{}).Start(e.devices, observer)
	e.close = sync.OnceValue(func() error {
		e.scheduler.Close()
		err := errors.Join(e.closers.closeAll(), e.devices.Close(), stopWatching())
		system.Close()
		e.logger.Debug("engine closed")
		return err
	})
	e.logger.Debug("engine started", "cpus", c.cpus)
	return e, nil
}

func (e *Engine) check() error {
	if e == nil || e.close == nil {
		return errs.Invalid("the engine is nil or was not made by New")
	}
	return nil
}

// NewGroup returns a group of size ranks, whatever the number of CPUs. Closing
// the engine closes it too.
func (e *Engine) NewGroup(size int) (*collectives.Group, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	// The group needs forget when it is made, so the closer is added first.
	var g groups.Group
	var making sync.WaitGroup
	making.Add(1)
	defer making.Done()
	forget, err := e.closers.add(func() error {
		if making.Wait(); g != nil {
			g.Close()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	config := e.rounds
	config.Size, config.OnClose = size, forget
	public, made, err := collectives.Internal(seal.Key{}).NewGroup(config)
	if err != nil {
		forget()
		return nil, err
	}
	g = made
	return public, nil
}

// Stream returns a new stream, whose ops are cancelled when ctx ends. Make one
// for each request or task: it is cheap, and needs no closing.
func (e *Engine) Stream(ctx context.Context, opts ...scheduler.Option) *scheduler.Stream {
	if e.check() != nil {
		return new(scheduler.Stream) // whose ops all say what is wrong
	}
	return e.scheduler.NewStream(ctx, opts)
}

// Devices lists the full names of the devices, in the order they were made.
// Wherever a device is named, the end of its name, such as CPU:0, will do.
func (e *Engine) Devices() []string {
	if e.check() != nil {
		return nil
	}
	return e.devices.Names()
}

// Parallel makes a device that runs each op on all of members, and returns its
// name. A member may be parallel itself, but no device may be reached twice.
// The device and its name last as long as the engine, which has room for 4,096
// devices, so make one and share it among streams.
func (e *Engine) Parallel(members ...string) (string, error) {
	if err := e.check(); err != nil {
		return "", err
	}
	return e.devices.AddParallel(members)
}

// AddDevice adds a custom device under a name such as CUSTOM:0. If that
// succeeds, the engine will close it.
func (e *Engine) AddDevice(name string, device devices.Custom) error {
	if err := e.check(); err != nil {
		return err
	}
	return e.devices.AddCustom(name, device)
}

// AddBackend opens a backend and adds its devices.
func (e *Engine) AddBackend(backend devices.Backend) error {
	if err := e.check(); err != nil {
		return err
	}
	return e.devices.AddBackend(backend)
}

// Backend returns the backend of a device type, or [ErrNotFound].
func (e *Engine) Backend(deviceType string) (devices.Backend, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	return e.devices.Backend(deviceType)
}

// Close cancels the pending ops and rounds, signals the running kernels and
// waits for them, and closes the custom devices, whose errors it returns. So a
// kernel or a device must not call it. Later work is [ErrFailedPrecondition];
// values on CPUs stay readable. Closing again waits, and returns the same error.
// In an actor's handler it closes nothing, and returns actors.ErrDeadlock.
func (e *Engine) Close() error {
	if err := e.check(); err != nil {
		return err
	}
	if actors := e.actors.Load(); actors != nil && actors.inHandler() {
		return fmt.Errorf("closing the engine in one of its actors: %w", errs.Deadlock)
	}
	return e.close()
}
