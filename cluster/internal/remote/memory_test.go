package remote_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const mebibyte = 1 << 20

func mebibytes(d ops.Dispatcher, n int) ops.Handle { return ops.Fill(d, Num(d, 1), n*mebibyte/4) }

func TestMemoryGoesWithItsHandleOrItsClient(t *testing.T) {
	s := newSite(t)
	w := s.workers[1]
	kept := mebibytes(s.at(1), 1)
	s.OK(mebibytes(s.at(1), 4).Wait(s.Context()))
	s.eventually("the dropped tensor is freed", func() bool { return w.Memory() < 2*mebibyte })
	s.Reads(ops.Sum(s.S, kept), "float32 262144")
	s.OK(s.client.Close())
	s.eventually("the client's tensors are freed", func() bool { return w.Memory() == 0 })
	runtime.KeepAlive(kept)
}

func TestPastTheLimitAnOpFailsAndTheWorkerLives(t *testing.T) {
	s := newSite(t, func(s *site) { s.limit = 8 * mebibyte })
	p, kept := s.across(), mebibytes(s.at(1), 6)
	s.OK(kept.Wait(s.Context()))
	host, _ := tensor.Zeros(tensor.Uint8, 3*mebibyte)
	for _, h := range []ops.Handle{
		mebibytes(s.at(1), 3), mebibytes(s.at(1), 1024), ops.Copy(s.S, ops.Const(s.S, host), cpu(1)), ops.Copy(s.S, mebibytes(s.at(2), 3), cpu(1)),
		ops.AllGather(p, ops.Fill(p, Num(p, 1), 200_000)),
	} {
		s.Fails(h, troupe.ErrResourceExhausted, "limit of 8388608")
	}
	s.Reads(ops.AllReduce(p, Num(p, 1), collectives.Sum), "float32 2")
	s.Reads(ops.Max(s.S, kept), "float32 1")
}

func TestSmallCopiesCountToo(t *testing.T) {
	s := newSite(t, func(s *site) { s.limit = 64 << 10 })
	small, _ := tensor.Zeros(tensor.Uint8, 4<<10)
	var kept []ops.Handle
	var err error
	for err == nil && len(kept) < 100 {
		kept = append(kept, ops.Copy(s.S, ops.Const(s.S, small), cpu(1)))
		err = kept[len(kept)-1].Wait(s.Context())
	}
	s.Is(err, troupe.ErrResourceExhausted)
	runtime.KeepAlive(kept)
}

func TestGarbageNeverFillsAWorker(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // so that only the worker's requests free anything
	s := newSite(t, func(s *site) { s.limit = 4 * mebibyte })
	p := s.across()
	x := ops.Fill(p, Num(p, 0), mebibyte/16)
	for range 60 {
		x = ops.AllReduce(p, ops.Add(p, x, Num(p, 1)), collectives.Max)
	}
	s.Reads(ops.Min(p, x), "float32 60")
}

func TestAnOpThatCannotFitFailsWhileAnotherStreamMakesGarbage(t *testing.T) {
	s := newSite(t, func(s *site) { s.limit = 8 * mebibyte })
	kept := mebibytes(s.at(1), 6)
	s.OK(kept.Wait(s.Context()))

	ctx, stop := context.WithCancel(s.Context())
	var churn sync.WaitGroup
	defer churn.Wait()
	defer stop()
	for range 4 {
		churn.Go(func() {
			for own := s.Engine.Stream(ctx).On(cpu(1)); ctx.Err() == nil; {
				ops.Neg(own, Num(own, 1)).Wait(ctx)
			}
		})
	}
	for range 3 {
		s.Is(mebibytes(s.at(1), 3).Wait(clustertest.Context(s)), troupe.ErrResourceExhausted)
	}
	runtime.KeepAlive(kept)
}

func forcedCollections() uint32 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.NumForcedGC
}

func TestOnlyAClientThatHoldsTensorsIsMadeToCollect(t *testing.T) {
	s := newSite(t, func(s *site) { s.limit = 8 * mebibyte })
	kept := mebibytes(s.at(1), 3)
	s.OK(kept.Wait(s.Context()))
	for range 4 {
		s.another()
	}
	before := forcedCollections()
	s.Fails(mebibytes(s.at(1), 6), troupe.ErrResourceExhausted)
	if n := forcedCollections() - before; n > 2 {
		t.Errorf("one refusal cost %d collections", n)
	}
	runtime.KeepAlive(kept)
}

func TestGarbageIsFreedBeforeTheWorkerIsFull(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	s := newSite(t, func(s *site) { s.limit = 16 * mebibyte })
	for range 12 {
		s.OK(mebibytes(s.at(1), 1).Wait(s.Context()))
	}
	for ctx := clustertest.Context(s); s.workers[1].Memory() >= 12*mebibyte; time.Sleep(time.Millisecond) {
		s.OK(ctx.Err())
	}
}

func TestAFrozenClientDoesNotHoldUpAnothersGarbage(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	s := emptySite(New(t), func(s *site) { s.limit, s.config.HeartbeatLimit = 8*mebibyte, time.Hour })
	s.serve(1, "127.0.0.1")
	frozen := *s
	frozen.Fixture, frozen.addrs = New(t), slices.Clone(s.addrs)
	relay := frozen.relayTo(1)
	frozen.connect()
	kept := mebibytes(frozen.at(1), 5)
	s.OK(kept.Wait(s.Context()))
	relay.deaf.Lock()
	defer relay.deaf.Unlock()

	s.connect()
	ctx, cancel := context.WithTimeout(s.Context(), 20*time.Second) // each op would wait 5 s for the other client
	defer cancel()
	for range 8 {
		s.OK(mebibytes(s.at(1), 2).Wait(ctx))
	}
	runtime.KeepAlive(kept)
}
