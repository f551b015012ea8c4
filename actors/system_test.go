package actors_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestCloseEndsEverything(t *testing.T) {
	defer goleak.VerifyNone(t)
	ctx := actortest.Context(t)
	eng, sys, board := newSystem(t)
	next := runners(t, sys)
	spawnRunner(t, sys, "a", withChild(nil))
	backingOff := spawnRunner(t, sys, "", nil, actors.Restarts(1, 0, time.Hour))
	expect(t, run(ctx, backingOff, crash), troupe.ErrInternal)
	next("start a 0", "start a/child 0")
	device, err := eng.Parallel(eng.Devices()...)
	must(t, err)
	mesh, err := actors.SpawnMesh[Probe](ctx, sys, "m", actors.EachReplica(device), "")
	must(t, err)
	inRound := actors.StartAll(ctx, mesh, (*Probe).Sum, actortest.Sum{Faults: map[int]string{1: "block"}})
	actortest.Next(t, board.Entered)
	busy, err := actors.Spawn[Probe](ctx, sys, "", "", actors.MailboxLimit(1))
	must(t, err)
	must(t, actors.Tell(ctx, busy, (*Probe).Block, None{}))
	actortest.Next(t, board.Entered)
	queued := actors.Start(ctx, busy, (*Probe).Append, 1)
	waiting := make(chan error, 1)
	go func() { waiting <- actors.Tell(ctx, busy, (*Probe).Append, 2) }()

	must(t, eng.Close())
	if _, err := inRound.Wait(ctx); !errors.Is(err, actors.ErrStopped) {
		expect(t, err, context.Canceled)
	}
	expect(t, errOf(queued.Wait(ctx)), actors.ErrStopped, "closed")
	expect(t, actortest.Next(t, waiting), actors.ErrStopped)
	expect(t, backingOff.Wait(ctx), actors.ErrStopped)
	expect(t, errOf(actors.Spawn[Probe](ctx, sys, "", "")), troupe.ErrFailedPrecondition)
	expect(t, errOf(actors.New(eng)), troupe.ErrFailedPrecondition)
	equal(t, sys.Held(), "0")
	must(t, sys.Close())
}

func TestCloseMeetsSpawnsCallsAndCrashes(t *testing.T) {
	for i := range 20 {
		eng, sys, _ := newSystem(t)
		device, err := eng.Parallel(eng.Devices()...)
		must(t, err)
		ctx, busy := actortest.Context(t), make(chan None, 1000)
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for {
					m, err := actors.SpawnMesh[Probe](ctx, sys, "", actors.EachReplica(device), "", actors.Restarts(1, 0, 0))
					if err != nil {
						return
					}
					_, _ = actors.Call(ctx, m.Member(0), (*Probe).Watch, m.Member(1))
					_ = actors.Tell(ctx, m.Member(1), (*Probe).Fail, "panic")
					_, _ = actors.CallAll(ctx, m, (*Probe).Sum, actortest.Sum{})
					select {
					case busy <- None{}:
					default:
					}
				}
			})
		}
		for range i {
			actortest.Next(t, busy)
		}
		must(t, sys.Close())
		equal(t, sys.Held(), "0")
		callers.Wait()
		must(t, ctx.Err())
		must(t, errOf(actors.New(eng))) // the engine can have another
	}
}

type Box[T any] struct{ value T }

func (b *Box[T]) Swap(_ *actors.Context, v T) (old T, _ error) {
	old, b.value = b.value, v
	return old, nil
}

type Wrapper struct{ Box[int] }

func (Wrapper) Twice(_ *actors.Context, n int) (int, error) { return 2 * n, nil }

func TestGenericPromotedAndValueMethods(t *testing.T) {
	ctx := actortest.Context(t)
	_, sys, _ := newSystem(t)
	must(t, actors.Register(sys, func(_ *actors.Context, v string) (*Box[string], error) { return &Box[string]{v}, nil }))
	must(t, actors.Register(sys, func(*actors.Context, any) (*Wrapper, error) { return new(Wrapper), nil }))
	box, err := actors.Spawn[Box[string]](ctx, sys, "", "old")
	must(t, err)
	equal(t, actortest.Do(t, box, (*Box[string]).Swap, "new"), "old")
	wrapper, err := actors.Spawn[Wrapper](ctx, sys, "", 1)
	must(t, err)
	equal(t, actortest.Do(t, wrapper, (*Wrapper).Swap, 1), "0")
	equal(t, actortest.Do(t, wrapper, (*Wrapper).Twice, 2), "4")
}

func TestBadArguments(t *testing.T) {
	ctx := actortest.Context(t)
	eng, sys, board := newSystem(t)
	r, err := actors.Spawn[Probe](ctx, sys, "", "")
	must(t, err)
	m, err := actors.SpawnMesh[Probe](ctx, sys, "m", actors.EachReplica("CPU:0"), "")
	must(t, err)
	var (
		noContext context.Context
		noRef     actors.Ref[Probe]
		noMesh    actors.Mesh[Probe]
		noFuture  *actors.Future[int]
		noHandler *actors.Context
	)
	add := (*Probe).Append
	spawn := func(name string, opts ...actors.Option) error {
		return errOf(actors.Spawn[Probe](ctx, sys, name, "", opts...))
	}
	for i, err := range []error{
		errOf(actors.New(nil)), new(actors.System).Close(), actors.Register[Probe, int](nil, nil), actors.Register[Runner, int](sys, nil),
		actors.Register(sys, func(*actors.Context, int) (*struct{}, error) { return nil, nil }),
		errOf(actors.Spawn[Probe](noContext, sys, "", "")), errOf(actors.Spawn[Probe](ctx, nil, "", "")), errOf(actors.Spawn[Probe](ctx, sys, "", 1)),
		spawn("a/b"), spawn("a#"), spawn(strings.Repeat("a", 257)), spawn("", actors.MailboxLimit(0)), spawn("", actors.Restarts(-1, 0, 0)), spawn("", actors.Escalate()),
		errOf(actors.SpawnChild[Probe](noHandler, "", "")), errOf(actors.SpawnChild[Probe](new(actors.Context), "", "")),
		errOf(actors.SpawnMesh[Probe](ctx, sys, "", actors.Placement{}, "")),
		errOf(actors.SpawnMesh[Probe](ctx, sys, "", actors.EachReplica("CPU:0"), "", actors.OnDevice("CPU:1"))),
		errOf(actors.Call(noContext, r, add, 1)), errOf(actors.Call(ctx, noRef, add, 1)), actors.Tell(noContext, r, add, 1), actors.Tell(ctx, noRef, add, 1),
		errOf(actors.Call[Probe, int, int](ctx, r, nil, 1)),
		errOf(actors.Call(ctx, r, func(*Probe, *actors.Context, int) (int, error) { return 0, nil }, 1)),
		errOf(actors.CallAll[Probe, int, int](ctx, m, nil, 1)), errOf(actors.CallQuorum[Probe, int, int](ctx, m, 1, nil, 1)),
		errOf(noFuture.Wait(ctx)), errOf(new(actors.Future[int]).Wait(ctx)), errOf(actors.Start(ctx, r, add, 1).Wait(noContext)),
		noRef.Stop(ctx), noRef.Wait(ctx), r.Stop(noContext), r.Watch(noHandler, nil), actors.Self[Probe](noHandler).Stop(ctx),
		noMesh.Stop(ctx), noMesh.Member(0).Stop(ctx), noMesh.Subset(0).Stop(ctx), m.Member(1).Stop(ctx), m.Member(-1).Stop(ctx),
		m.Subset().Stop(ctx), m.Subset(0, 0).Stop(ctx), m.Subset(1).Stop(ctx),
		errOf(actors.CallAll(ctx, noMesh, add, 1)), errOf(actors.CallAll(noContext, m, add, 1)), errOf(actors.CallQuorum(ctx, m, 0, add, 1)),
		errOf(actors.FindMesh[Probe](ctx, sys, r.Name())), noRef.UnmarshalBinary([]byte("junk")), noMesh.UnmarshalBinary([]byte("junk")),
	} {
		if !errors.Is(err, troupe.ErrInvalidArgument) {
			t.Errorf("case %d: %v", i, err)
		}
	}
	expect(t, spawn("", actors.OnDevice("GPU:0")), troupe.ErrInvalidArgument, "no device")
	expect(t, errOf(actors.SpawnMesh[Probe](ctx, sys, "", actors.EachRank(), "")), troupe.ErrFailedPrecondition, "in no cluster")
	expect(t, errOf(actors.SpawnMesh[Probe](ctx, sys, "", actors.EachWorker(), "")), troupe.ErrFailedPrecondition)
	expect(t, errOf(actors.New(eng)), troupe.ErrAlreadyExists)
	expect(t, actors.Register(sys, func(*actors.Context, int) (*Probe, error) { return nil, nil }), troupe.ErrAlreadyExists)
	expect(t, noHandler.Err(), context.Canceled)
	equal(t, []any{noHandler.Member(), noHandler.Restarts(), noHandler.System() == nil, noRef.Name(), noMesh.Size(), len(board.Entered)}, "[-1 0 true  0 0]")
}

func TestAHandlersContextHasValuesAndEndsWithIt(t *testing.T) {
	_, sys, _ := newSystem(t)
	runners(t, sys)
	type key struct{}
	var kept *actors.Context
	must(t, run(context.WithValue(actortest.Context(t), key{}, 7), spawnRunner(t, sys, "", nil), func(c *actors.Context) error {
		kept = c
		return c.Err()
	}))
	equal(t, kept.Value(key{}), "7")
	expect(t, kept.Err(), context.Canceled)
	expect(t, errOf(actors.SpawnChild[Runner](kept, "", job(nil))), context.Canceled)
}

// idleActors spawns n actors, has each handle a call, and returns the bytes that each then takes.
func idleActors(t testing.TB, sys *actors.System, n int) (bytes float64) {
	inUse := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapInuse + m.StackInuse)
	}
	ctx, before := context.Background(), inUse()
	for range n {
		r, err := actors.Spawn[Probe](ctx, sys, "", "")
		must(t, err)
		must(t, errOf(actors.Call(ctx, r, (*Probe).Log, None{})))
	}
	return (inUse() - before) / float64(n)
}

func TestIdleActorsHaveNoGoroutineAndLittleMemory(t *testing.T) {
	_, sys, _ := newSystem(t)
	n, before := 100_000, runtime.NumGoroutine()
	if testenv.Race {
		n = 5000
	}
	if bytes := idleActors(t, sys, n); bytes >= 2048 {
		t.Errorf("an idle actor takes %.0f bytes", bytes)
	}
	if more := runtime.NumGoroutine() - before; more > 100 {
		t.Errorf("%d idle actors have %d goroutines", n, more)
	}
}

func TestActorsThatBlockDoNotStarveOthers(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, sys, board := newSystem(t)
	const n = 500
	for range n {
		r, err := actors.Spawn[Probe](ctx, sys, "", "")
		must(t, err)
		must(t, actors.Tell(ctx, r, (*Probe).Block, None{}))
		actortest.Next(t, board.Entered)
	}
	must(t, sys.Close())
	equal(t, len(board.Ended), "500")
}
