package ranktest

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"
	"weak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var resources = topic{
	name: "resources", realClock: true,
	everywhere: []func(*fixture){waitingUsesNextToNoCPU, manyRoundsLeaveTheHeapFlat, finishedKeysAndScopesLeaveNoMemory},
	oneProcess: []func(*fixture){warmRoundsAllocateNothing, noBufferIsKeptAlive},
}

func waitingUsesNextToNoCPU(f *fixture) {
	wait := 2 * time.Second
	if testenv.Quick() && !f.Heartbeats {
		wait /= 4
	}
	// Two ranks may poll before they sleep. One world also sits idle.
	usual := Options{UsualHeartbeats: true}
	idle, few, many := f.worldWith(2, usual), f.worldWith(2, usual), f.worldWith(4, usual)
	for _, w := range []world{idle, few, many} {
		w.works()
	}
	pending := []*collectives.Pending{few.start(f.ctx, 0, sum), many.start(f.ctx, 0, sum), many.start(f.ctx, 1, sum), many.start(f.ctx, 2, sum)}

	debug.FreeOSMemory() // or the runtime would do it during the wait
	before := cpuTime(f.T)
	time.Sleep(wait)
	used := cpuTime(f.T) - before
	f.Logf("%v of CPU in %v", used, wait)
	if used > wait/20 {
		f.Errorf("waiting %v took %v of CPU", wait, used)
	}
	f.ok(sum(f.ctx, few.Ranks[1]), sum(f.ctx, many.Ranks[3]))
	f.ok(convert(pending, f.wait)...)
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go at the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// staysFlat runs steps on a new world, and checks that the heap ends as it was
// after a tenth of them, and that no goroutine outlives the world.
func (f *fixture) staysFlat(steps int, run func(w world, from, to int)) {
	f.Helper()
	goroutines := runtime.NumGoroutine()
	w := f.world(3)
	run(w, 0, steps/10)
	before := liveHeap()
	run(w, steps/10, steps)
	growth := liveHeap() - before
	f.Logf("%d steps: the heap grew by %d bytes", steps, growth)
	slack := 64 * kiB
	if !f.OneProcess {
		slack = miB // keys are retired in batches
	}
	if growth > slack {
		f.Errorf("the heap grew by %d bytes in %d steps", growth, steps)
	}
	w.works()
	f.ok(w.Close())
	// A goroutine that Close has waited for may still have to exit.
	f.ok(eventually(func() error { return expect(nil, max(runtime.NumGoroutine()-goroutines, 0), 0) }))
}

// scaled cuts down a count for the slower ways to run.
func (f *fixture) scaled(count int) int {
	if light() {
		count /= 20
	}
	if testenv.Quick() {
		count /= 5
	}
	if !f.OneProcess {
		count /= 10
	}
	return count
}

func manyRoundsLeaveTheHeapFlat(f *fixture) {
	cancelled := f.cancelled()
	// Each is one rank's way to fail a round, and what all must then be told.
	faults := []struct {
		call rankFunc
		kind error
	}{
		{reducing[int](2, collectives.Sum), collectives.ErrMismatch},
		{reducing[int](1, collectives.Mean), troupe.ErrInvalidArgument},
		{func(_ context.Context, r *rank) error { return sum(cancelled, r) }, context.Canceled},
		{func(ctx context.Context, r *rank) error {
			ctx, cancel := context.WithTimeout(ctx, 0)
			defer cancel()
			return sum(ctx, r)
		}, context.DeadlineExceeded},
	}
	f.staysFlat(f.scaled(1_000_000), func(w world, from, to int) {
		w.all(func(ctx context.Context, r *rank) (err error) {
			for k := from; k < to && err == nil; k++ {
				if k%100 != 99 {
					err = sumTo(ctx, r, k+r.ID(), 3*k+3)
					continue
				}
				fault := faults[k/100%len(faults)]
				err = matches(except(k%3, fault.call, sum)(ctx, r), fault.kind)
			}
			return err
		})
	})
}

func finishedKeysAndScopesLeaveNoMemory(f *fixture) {
	f.staysFlat(f.scaled(20_000), func(w world, from, to int) {
		for k := from; k < to && !f.Failed(); k++ {
			key := collectives.Key(fmt.Sprint("request ", k))
			w.all(func(ctx context.Context, r *rank) error {
				s, err := collectives.Open(ctx, r, nil)
				s.Leave(errCause)
				if err != nil {
					return err
				}
				return sumRanks(ctx, r, key)
			})
			f.hasCause(w.Run(f.ctx, func(ctx context.Context, r *rank) error {
				sub, err := collectives.Split(ctx, r, r.ID()%2, 0, key)
				if err != nil {
					return err
				}
				if r.ID() == 0 { // rounds that the others never come to
					f.ok(collectives.Abort(r, nil), collectives.Abort(sub, nil, key))
				}
				return errCause
			}))
		}
	})
}

func warmRoundsAllocateNothing(f *fixture) {
	if testenv.Race {
		f.Skip("the race detector allocates")
	}
	for _, size := range []int{1, 2, 5} {
		w := f.world(size)
		for _, n := range []int{4, 300_000} {
			bufs := float32s.inputs(1, collectives.Max, filled(size, n))
			for name, call := range map[string]rankFunc{
				"all-reduce": func(ctx context.Context, r *rank) error {
					return collectives.AllReduce(ctx, r, bufs[r.ID()], bufs[r.ID()], collectives.Max)
				},
				"broadcast": func(ctx context.Context, r *rank) error {
					return collectives.Broadcast(ctx, r, bufs[r.ID()], 0, collectives.Key("k"), collectives.Step(1))
				},
				"a small send and receive": func(ctx context.Context, r *rank) error {
					buf := bufs[r.ID()]
					_, err := collectives.SendReceive(ctx, r, buf[:2], (r.ID()+1)%size, buf[2:], (r.ID()+size-1)%size)
					return err
				},
				"barrier": func(ctx context.Context, r *rank) error { return collectives.Barrier(ctx, r) },
			} {
				// The runtime allocates now and then for itself, but not once in ten rounds.
				const rounds = 500
				if count := w.allocations(call, rounds); count > rounds/10 {
					f.Errorf("%s of %d elements on %d ranks: %d allocations in %d rounds", name, n, size, count, rounds)
				}
			}
		}
	}
}

// allocations counts those of the whole process. testing.AllocsPerRun would
// leave the ranks one core.
func (w world) allocations(call rankFunc, rounds int) int {
	var before, after runtime.MemStats
	w.all(func(ctx context.Context, r *rank) (err error) {
		for _, stats := range []*runtime.MemStats{&before, &after} {
			for k := 0; k < rounds && err == nil; k++ {
				err = call(ctx, r)
			}
			if r.ID() == 0 {
				runtime.ReadMemStats(stats)
			}
		}
		return err
	})
	return int(after.Mallocs - before.Mallocs)
}

func noBufferIsKeptAlive(f *fixture) {
	w := f.world(3)
	for _, n := range []int{100, 100_000} {
		for name, call := range map[string]func(context.Context, *rank, []int) error{
			"a sum": func(ctx context.Context, r *rank, buf []int) error {
				return collectives.ReduceScatter(ctx, r, buf[:atRoot(r, n)], buf, collectives.Sum)
			},
			"a gather": func(ctx context.Context, r *rank, buf []int) error {
				return second(collectives.Gather(ctx, r, buf, 0, collectives.Quorum(3, 0, nil)))
			},
			"a round that timed out": func(_ context.Context, r *rank, buf []int) error {
				err := collectives.Broadcast(f.within(brief), r, buf, 0, collectives.Key(fmt.Sprint(r.ID())))
				return matches(err, context.DeadlineExceeded)
			},
		} {
			buffers := make([]weak.Pointer[int], 3)
			w.all(func(ctx context.Context, r *rank) error {
				buf := make([]int, n)
				buffers[r.ID()] = weak.Make(&buf[0])
				return call(ctx, r, buf)
			})
			runtime.GC()
			for i, buf := range buffers {
				if buf.Value() != nil {
					f.Errorf("after %s of %d elements, rank %d's buffer is still reachable", name, n, i)
				}
			}
		}
	}
}
