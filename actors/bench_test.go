package actors_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
)

// These are for profiling. stress/peers/protoactor compares with Proto.Actor.

func BenchmarkCall(b *testing.B) {
	for _, busy := range []int{0, 2 * runtime.GOMAXPROCS(0)} {
		b.Run(fmt.Sprint("busy goroutines=", busy), func(b *testing.B) {
			_, sys, _ := newSystem(b)
			ctx := actortest.Context(b)
			r, err := actors.Spawn[Probe](ctx, sys, "", "")
			must(b, err)
			for range busy {
				go func() {
					for ctx.Err() == nil {
					}
				}()
			}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := actors.Call(ctx, r, (*Probe).Vote, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkStart1000(b *testing.B) {
	_, sys, _ := newSystem(b)
	ctx := actortest.Context(b)
	r, err := actors.Spawn[Probe](ctx, sys, "", "")
	must(b, err)
	futures := make([]*actors.Future[int], 1000)
	b.ReportAllocs()
	for b.Loop() {
		for i := range futures {
			futures[i] = actors.Start(ctx, r, (*Probe).Vote, nil)
		}
		for _, f := range futures {
			if _, err := f.Wait(ctx); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkCallAll(b *testing.B) {
	eng, sys, _ := newSystem(b)
	ctx := actortest.Context(b)
	device, err := eng.Parallel(eng.Devices()...)
	must(b, err)
	m, err := actors.SpawnMesh[Probe](ctx, sys, "", actors.EachReplica(device), "")
	must(b, err)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := actors.CallAll(ctx, m, (*Probe).Sum, actortest.Sum{}); err != nil {
			b.Fatal(err)
		}
	}
}
