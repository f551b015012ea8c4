package actors_test

import (
	"errors"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
)

func TestAWaitForItselfIsFoundUnderAnyContext(t *testing.T) {
	ctx := actortest.Context(t)
	eng, sys, _ := newSystem(t)
	runners(t, sys)
	device, err := eng.Parallel(eng.Devices()...)
	must(t, err)
	a, b := spawnRunner(t, sys, "a", nil), spawnRunner(t, sys, "b", nil)
	for _, f := range []job{
		func(*actors.Context) error { return run(ctx, a, nothing) },
		func(*actors.Context) error {
			return run(ctx, b, func(*actors.Context) error { return run(ctx, a, nothing) })
		},
		func(*actors.Context) error { return a.Wait(ctx) },
		func(*actors.Context) error { return sys.Close() },
		func(*actors.Context) error { return eng.Close() },
		func(*actors.Context) error {
			return errOf(actors.Spawn[Runner](ctx, sys, "", func(*actors.Context) error { return run(ctx, a, nothing) }))
		},
		func(*actors.Context) error {
			return errOf(actors.SpawnMesh[Runner](ctx, sys, "", actors.EachReplica(device), func(*actors.Context) error { return run(ctx, a, nothing) }))
		},
		func(c *actors.Context) error {
			failed := make(chan error)
			go func() { failed <- run(c, a, nothing) }()
			return <-failed
		},
	} {
		expect(t, run(ctx, a, f), actors.ErrDeadlock)
	}
	must(t, run(ctx, a, func(*actors.Context) error { return a.Stop(ctx) }))
	expect(t, a.Wait(ctx), actors.ErrStopped)
}

// The actor that is stopped or waited for ignores its own context, and calls the one that waits.
func TestACycleThroughAWaitForAStopIsFound(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	runners(t, sys)
	a := spawnRunner(t, sys, "a", nil)
	for _, stops := range []bool{true, false} {
		b := spawnRunner(t, sys, "", nil)
		var calling *actors.Future[None]
		waitErr := run(ctx, a, func(c *actors.Context) error {
			entered := make(chan None)
			calling = actors.Start(ctx, b, (*Runner).Run, func(own *actors.Context) error {
				close(entered)
				defer b.Stop(own)
				return run(ctx, a, nothing)
			})
			if <-entered; stops {
				return b.Stop(c)
			}
			return b.Wait(c)
		})
		expect(t, errors.Join(waitErr, errOf(calling.Wait(ctx))), actors.ErrDeadlock)
	}
}

// A Clinger calls an actor when it is closed.
type Clinger struct {
	close  func() error
	closed chan<- error
}

func (*Clinger) Crash(*actors.Context, None) (None, error) { panic("a bug") }

func (k *Clinger) Close() error {
	k.closed <- k.close()
	return nil
}

func TestAnActorsCloseCannotWaitForItsActor(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	closed := make(chan error, 2)
	must(t, actors.Register(sys, func(c *actors.Context, _ None) (*Clinger, error) {
		self := actors.Self[Clinger](c)
		return &Clinger{func() error { return errOf(actors.Call(ctx, self, (*Clinger).Crash, None{})) }, closed}, nil
	}))
	r, err := actors.Spawn[Clinger](ctx, sys, "", None{})
	must(t, err)
	must(t, actors.Tell(ctx, r, (*Clinger).Crash, None{}))
	expect(t, actortest.Next(t, closed), actors.ErrDeadlock)
	must(t, r.Stop(ctx))
}

func TestACycleThroughAParentsWaitForItsChildIsFound(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	runners(t, sys)
	closed := make(chan error, 2)
	must(t, actors.Register(sys, func(_ *actors.Context, to actors.Ref[Runner]) (*Clinger, error) {
		return &Clinger{func() error { return run(ctx, to, nothing) }, closed}, nil
	}))
	clingTo := func(to actors.Ref[Runner]) job {
		return func(c *actors.Context) error { return errOf(actors.SpawnChild[Clinger](c, "", to)) }
	}
	parent, other := spawnRunner(t, sys, "parent", nil), spawnRunner(t, sys, "other", nil)

	must(t, run(ctx, parent, clingTo(parent)))
	expect(t, run(ctx, parent, crash), troupe.ErrInternal)
	expect(t, actortest.Next(t, closed), actors.ErrDeadlock)

	must(t, run(ctx, parent, clingTo(other)))
	stopErr := run(ctx, other, func(c *actors.Context) error { return parent.Stop(c) })
	expect(t, errors.Join(stopErr, actortest.Next(t, closed)), actors.ErrDeadlock)
}
