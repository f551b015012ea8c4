package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/actors"
)

func compareLocal(ctx context.Context) {
	eng, sys := newTroupe()
	defer eng.Close()
	ours := must(actors.Spawn[Adder](ctx, sys, "", struct{}{}))
	proto := newProto()
	defer proto.Shutdown()
	theirs := requestFuture(proto, proto.Root.Spawn(actor.PropsFromFunc(add)))
	compare("In one process: `Call`, and `RequestFuture`", 20_000, waited(ctx, ours), theirs)
	compare("The same, with a new `context.WithTimeout` for each `Call`", 20_000, timedOut(ctx, ours), theirs)
	inline := proto.Root.Spawn(actor.PropsFromFunc(add, actor.WithDispatcher(actor.NewSynchronizedDispatcher(300))))
	compare("`Call`, and `RequestFuture` with the handler run on its caller", 20_000, waited(ctx, ours), requestFuture(proto, inline))
	compare("In one process: 1,000 calls started, and 1,000 waited for", 1000, started(ctx, ours), waited(ctx, ours))
}

func measureIdle(ctx context.Context) {
	const n, rest = 100_000, 3 * time.Second
	eng, sys := newTroupe()
	defer eng.Close()
	measure := func() (bytes uint64, goroutines int, cpu time.Duration) {
		var m runtime.MemStats
		debug.FreeOSMemory() // or the scavenger would work meanwhile
		runtime.ReadMemStats(&m)
		before := cpuTime()
		time.Sleep(rest)
		return m.HeapInuse + m.StackInuse, runtime.NumGoroutine(), cpuTime() - before
	}
	bytes, goroutines, cpu := measure()
	for range n {
		waited(ctx, must(actors.Spawn[Adder](ctx, sys, "", struct{}{})))(1)
	}
	moreBytes, moreGoroutines, moreCPU := measure()
	fmt.Printf("\n%d idle actors: %d bytes each, %d goroutines in all, and %v of CPU time in %v, against %v with none\n",
		n, (moreBytes-bytes)/n, moreGoroutines-goroutines, moreCPU, rest, cpu)
}
