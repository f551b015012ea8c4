package actors

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Spawn starts an actor in this process, and returns when its constructor has. args must
// be of the type that the constructor takes. ctx bounds the starting only.
//
// No other actor or mesh of the job may have the name, which has at most 256 bytes and no
// / or #. If it is empty, the actor gets a name of its own, and no other process is asked.
func Spawn[A, Args any](ctx context.Context, s *System, name string, args Args, opts ...Option) (Ref[A], error) {
	if err := s.check(ctx); err != nil {
		return Ref[A]{}, err
	}
	return spawn[A](ctx, s, nil, name, args, opts)
}

// SpawnChild is [Spawn] for a child of c's actor. The child is stopped when its parent
// stops or restarts. Its full name is the parent's, a slash, and name.
func SpawnChild[A, Args any](c *Context, name string, args Args, opts ...Option) (Ref[A], error) {
	if !c.usable() {
		return Ref[A]{}, errNoHandler
	}
	return spawn[A](c, c.cell.system, c, name, args, opts)
}

func spawn[A, Args any](ctx context.Context, s *System, parent *Context, name string, args Args, opts []Option) (Ref[A], error) {
	a := &cell{address: address{system: s, name: name, typ: typeOf[A]()}, args: args, member: -1}
	if err := a.spawn(ctx, parent, reflect.TypeFor[Args](), opts); err != nil {
		return Ref[A]{}, fmt.Errorf("spawning %s %q: %w", a.typ.short, a.name, err)
	}
	return Ref[A]{address: &a.address}, nil
}

func (a *cell) spawn(ctx context.Context, parent *Context, args reflect.Type, opts []Option) (err error) {
	s := a.system
	a.settings, err = newSettings(opts, parent != nil)
	if err = cmp.Or(err, checkName(a.name), s.checkDevice(a.settings.Device)); err != nil {
		return err
	}
	a.id = s.newIDs(1)
	if parent == nil {
		unclaim, err := s.claim(ctx, a.name, a.id)
		if err != nil {
			return err
		}
		defer unclaim()
	}
	a.name = cmp.Or(a.name, madeUpName(a.typ, a.id))
	start := a.newStart(ctx)
	if parent == nil {
		err = a.launch(s.proto.Root, args)
	} else {
		a.parent = parent.cell
		a.name = a.parent.name + "/" + a.name
		a.settings.Device = cmp.Or(a.settings.Device, a.parent.settings.Device)
		err = parent.whileRunning(func() error { return a.launch(a.parent.proto, args) })
	}
	if err != nil {
		return err
	}
	if err = start.wait(ctx); err != nil {
		a.stop(stopped("it did not start: %w", err))
		_, _ = a.awaitStop(ctx) // so that the name is free again
	}
	return err
}

func (s *System) checkDevice(name string) (err error) {
	if name != "" {
		_, err = s.engine.Devices().Find(name)
	}
	return err
}

// newStart returns the call that ends with the first run of the constructor.
func (a *cell) newStart(ctx context.Context) *call {
	a.firstStart = a.ownCall(ctx, nil)
	return a.firstStart
}

func (a *cell) launch(spawner actor.SpawnerContext, args reflect.Type) (err error) {
	s := a.system
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.registration, err = s.registered(a.typ.name, args); err != nil {
		return err
	}
	if a.registration.goType != a.typ.goType {
		return errs.New(errs.NotFound, "another type of the name %s is registered", a.typ.name)
	}
	if err := s.checkFree(a.name); err != nil {
		return err
	}
	a.register(spawner)
	return nil
}

// register needs the system's lock, so that nobody finds the actor before its mailbox works.
func (a *cell) register(spawner actor.SpawnerContext) {
	s := a.system
	a.cell, a.limit = a, a.settings.Mailbox
	s.cells[a.id], s.names[a.name] = a, a
	s.living.Add(1)
	props := actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithMailbox(func() actor.Mailbox { return a }))
	if a.parent == nil {
		props.Configure(actor.WithGuardian(strategy{}))
	} else {
		a.parent.addChild(a)
	}
	spawner.Spawn(props)
}

func (a *cell) addChild(child *cell) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.children == nil {
		a.children = map[*cell]struct{}{}
	}
	a.children[child] = struct{}{}
}
