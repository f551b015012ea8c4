package actors_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Runner runs whatever it is given, which works in one process.
type Runner struct {
	name   string
	events chan<- string
}

type job = func(*actors.Context) error

func (r *Runner) Run(c *actors.Context, f job) (None, error) { return None{}, f(c) }

func (r *Runner) Close() error {
	r.events <- "close " + r.name
	return nil
}

// runners registers a Runner whose argument runs in its constructor.
func runners(t *testing.T, sys *actors.System) (next func(want ...string)) {
	events := make(chan string, 100)
	must(t, actors.Register(sys, func(c *actors.Context, start job) (*Runner, error) {
		r := &Runner{actors.Self[Runner](c).Name(), events}
		events <- fmt.Sprint("start ", r.name, " ", c.Restarts())
		if start == nil {
			return r, nil
		}
		return r, start(c)
	}))
	return func(want ...string) {
		t.Helper()
		for _, event := range want {
			equal(t, actortest.Next(t, events), event)
		}
	}
}

func spawnRunner(t *testing.T, sys *actors.System, name string, start job, opts ...actors.Option) actors.Ref[Runner] {
	t.Helper()
	r, err := actors.Spawn[Runner](actortest.Context(t), sys, name, start, opts...)
	must(t, err)
	return r
}

func run(ctx context.Context, r actors.Ref[Runner], f job) error {
	return errOf(actors.Call(ctx, r, (*Runner).Run, f))
}

func crash(*actors.Context) error   { panic("a bug") }
func nothing(*actors.Context) error { return nil }

func withChild(start job, opts ...actors.Option) job {
	return func(c *actors.Context) error { return errOf(actors.SpawnChild[Runner](c, "child", start, opts...)) }
}

func find(t *testing.T, sys *actors.System, name string) actors.Ref[Runner] {
	t.Helper()
	r, err := actors.Find[Runner](actortest.Context(t), sys, name)
	must(t, err)
	return r
}

func TestChildrenEndBeforeTheirParent(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	next := runners(t, sys)
	parent := spawnRunner(t, sys, "a", withChild(withChild(nil)))
	next("start a 0", "start a/child 0", "start a/child/child 0")
	child := find(t, sys, "a/child")

	expect(t, run(ctx, parent, crash), troupe.ErrInternal)
	next("close a/child/child", "close a/child", "close a", "start a 1", "start a/child 0", "start a/child/child 0")
	expect(t, child.Wait(ctx), actors.ErrStopped, "its parent")
	expect(t, run(ctx, parent, withChild(nil)), troupe.ErrAlreadyExists)

	must(t, parent.Stop(ctx))
	next("close a/child/child", "close a/child", "close a")
	equal(t, sys.Held(), "0")
}

func TestAChildRestartsWhileItsParentWaitsForIt(t *testing.T) {
	_, sys, _ := newSystem(t)
	runners(t, sys)
	must(t, run(actortest.Context(t), spawnRunner(t, sys, "a", nil, actors.OnDevice("CPU:2")), func(c *actors.Context) error {
		child, err := actors.SpawnChild[Runner](c, "", job(nil))
		if err != nil {
			return err
		}
		if err := run(c, child, crash); !errors.Is(err, troupe.ErrInternal) {
			return fmt.Errorf("the panic gave %v", err)
		}
		return errors.Join(run(c, child, func(c *actors.Context) error {
			x := ops.Scalar(c.Stream(), 1.0)
			if device := ops.Add(c.Stream(), x, x).Device(); c.Restarts() != 1 || device[len(device)-5:] != "CPU:2" {
				return fmt.Errorf("%d restarts, on %s", c.Restarts(), device)
			}
			return nil
		}), child.Stop(c))
	}))
}

func TestEscalationClimbsUntilSomeoneRestarts(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	next := runners(t, sys)
	giveUp := []actors.Option{actors.Restarts(0, 0, 0), actors.Escalate()}
	top := spawnRunner(t, sys, "a", withChild(withChild(nil, giveUp...), giveUp...), actors.Restarts(1, 0, 0))
	next("start a 0", "start a/child 0", "start a/child/child 0")
	expect(t, run(ctx, find(t, sys, "a/child/child"), crash), troupe.ErrInternal)
	next("close a/child/child", "close a/child", "close a", "start a 1", "start a/child 0", "start a/child/child 0")

	must(t, run(ctx, top, nothing))
	expect(t, run(ctx, find(t, sys, "a/child/child"), crash), troupe.ErrInternal)
	expect(t, top.Wait(ctx), actors.ErrStopped, `its child "a/child" failed`, "a bug")
}

func TestBackoffDoublesAndOldFailuresDoNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, sys, _ := newSystem(t)
		runners(t, sys)
		r := spawnRunner(t, sys, "a", nil, actors.Restarts(3, time.Minute, time.Second))
		delay := func() time.Duration {
			began := time.Now()
			expect(t, run(t.Context(), r, crash), troupe.ErrInternal)
			must(t, run(t.Context(), r, nothing))
			return time.Since(began)
		}
		equal(t, []time.Duration{delay(), delay(), delay()}, "[1s 2s 4s]")
		time.Sleep(time.Minute)
		equal(t, delay(), "1s")

		// A stop does not wait for the backoff, and fails what does.
		expect(t, run(t.Context(), r, crash), troupe.ErrInternal)
		began, queued := time.Now(), actors.Start(t.Context(), r, (*Runner).Run, nothing)
		must(t, r.Stop(t.Context()))
		expect(t, errOf(queued.Wait(t.Context())), actors.ErrStopped)
		equal(t, time.Since(began), "0s")
	})
}

func TestConstructorsThatFail(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	runners(t, sys)
	bad := errors.New("no file")
	for kind, start := range map[error]job{
		bad:                func(*actors.Context) error { return bad },
		troupe.ErrInternal: func(*actors.Context) error { runtime.Goexit(); return nil },
		actors.ErrDeadlock: func(c *actors.Context) error { return run(c, actors.Self[Runner](c), nothing) },
	} {
		expect(t, errOf(actors.Spawn[Runner](ctx, sys, "a", start)), kind)
		equal(t, sys.Held(), "0")
	}
	r := spawnRunner(t, sys, "a", func(c *actors.Context) error {
		if c.Restarts() > 0 {
			return bad
		}
		return nil
	}, actors.Restarts(3, 0, 0))
	expect(t, run(ctx, r, crash), troupe.ErrInternal)
	expect(t, run(ctx, r, nothing), bad, "no restarts left")
}

func TestAnActorStopsItselfOrItsParent(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	runners(t, sys)
	parent := spawnRunner(t, sys, "a", withChild(nil))
	expect(t, run(ctx, parent, func(c *actors.Context) error { return parent.Wait(c) }), actors.ErrDeadlock)
	must(t, run(ctx, find(t, sys, "a/child"), func(c *actors.Context) error { return parent.Stop(c) }))
	expect(t, parent.Wait(ctx), actors.ErrStopped)

	mesh, err := actors.SpawnMesh[Runner](ctx, sys, "", actors.EachReplica("CPU:1"), job(nil))
	must(t, err)
	must(t, run(ctx, mesh.Member(0), func(c *actors.Context) error { return mesh.Stop(c) }))
	expect(t, mesh.Member(0).Wait(ctx), actors.ErrStopped)
}

func TestAWatchEndsWithItsWatchersLife(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	runners(t, sys)
	watcher, target := spawnRunner(t, sys, "a", nil), spawnRunner(t, sys, "b", nil)
	noticed := make(chan int, 2)
	watch := func(c *actors.Context) error {
		life := c.Restarts()
		return target.Watch(c, func(*actors.Context, error) { noticed <- life })
	}
	must(t, run(ctx, watcher, watch))
	expect(t, run(ctx, watcher, crash), troupe.ErrInternal)
	must(t, run(ctx, watcher, watch))
	must(t, target.Stop(ctx))
	equal(t, actortest.Next(t, noticed), "1")
	must(t, run(ctx, watcher, nothing))
	equal(t, len(noticed), "0")
}

func TestARestartedActorRestoresACheckpoint(t *testing.T) {
	ctx, file := actortest.Context(t), t.TempDir()+"/weights.safetensors"
	_, sys, _ := newSystem(t)
	must(t, actors.Register(sys, func(c *actors.Context, file string) (*Server, error) {
		saved, err := checkpoint.Load(c, file)
		if err != nil {
			return nil, err
		}
		return NewServer(c, saved.Tensors["w"])
	}))
	save := func(x float32) {
		must(t, checkpoint.Save(ctx, file, &checkpoint.Checkpoint{Tensors: map[string]*tensor.Tensor{"w": tensor.Scalar(x)}}))
	}
	save(1)
	server, err := actors.Spawn[Server](ctx, sys, "", file)
	must(t, err)
	actortest.Do(t, server, (*Server).Push, tensor.Scalar(float32(2)))
	equal(t, actortest.Do(t, server, (*Server).Pull, None{}), "float32 3")
	// An op that fails is the call's error, though the handler did not wait for it.
	expect(t, errOf(actors.Call(ctx, server, (*Server).Push, tensor.Scalar(true))), troupe.ErrInvalidArgument)
	save(7)
	expect(t, errOf(actors.Call(ctx, server, (*Server).Crash, None{})), troupe.ErrInternal)
	equal(t, actortest.Do(t, server, (*Server).Pull, None{}), "float32 7")
}

func (*Server) Crash(*actors.Context, None) (None, error) { panic("a bug") }

// A watcher that spawns a successor needs the name to be free.
func TestAWatchOfAnActorThatIsStoppingWaitsForItsEnd(t *testing.T) {
	for _, name := range []string{"a", "a/child"} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			_, sys, _ := newSystem(t)
			runners(t, sys)
			closed := make(chan error)
			must(t, actors.Register(sys, func(*actors.Context, None) (*Clinger, error) {
				return &Clinger{func() error { return nil }, closed}, nil
			}))
			var child actors.Ref[Clinger]
			parent := spawnRunner(t, sys, "a", func(c *actors.Context) (err error) {
				child, err = actors.SpawnChild[Clinger](c, "child", None{})
				return err
			})
			go parent.Stop(ctx)
			synctest.Wait()

			found := make(chan error, 1)
			watch := map[string]func(*actors.Context, func(*actors.Context, error)) error{"a": parent.Watch, "a/child": child.Watch}[name]
			must(t, run(ctx, spawnRunner(t, sys, "", nil), func(c *actors.Context) error {
				return watch(c, func(c *actors.Context, _ error) { found <- errOf(actors.Find[Runner](c, sys, name)) })
			}))
			synctest.Wait()
			<-closed
			expect(t, <-found, troupe.ErrNotFound)
		})
	}
}

func TestAMemberStopsASubsetThatItIsIn(t *testing.T) {
	ctx := actortest.Context(t)
	eng, sys, _ := newSystem(t)
	runners(t, sys)
	device, err := eng.Parallel(eng.Devices()...)
	must(t, err)
	mesh, err := actors.SpawnMesh[Runner](ctx, sys, "", actors.EachReplica(device), job(nil))
	must(t, err)
	must(t, run(ctx, mesh.Member(0), func(c *actors.Context) error { return mesh.Subset(0, 1).Stop(c) }))
	expect(t, mesh.Member(1).Wait(ctx), actors.ErrStopped)
	must(t, run(ctx, mesh.Member(2), nothing))
}
