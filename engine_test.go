package troupe_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestAnEngineListsItsCPUsByFullName(t *testing.T) {
	for want, opts := range map[int][]troupe.Option{runtime.GOMAXPROCS(0): nil, 3: {troupe.WithCPUs(3), {}}} {
		eng, err := troupe.New(opts...)
		if err != nil {
			t.Fatal(err)
		}
		defer eng.Close()
		names := eng.Devices()
		if len(names) != want {
			t.Errorf("got %q, want %d", names, want)
		}
		for i, name := range names {
			if name != fmt.Sprint("/job:localhost/replica:0/task:0/device:CPU:", i) {
				t.Errorf("device %d is %q", i, name)
			}
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for i, option := range []troupe.Option{
		troupe.WithCPUs(0), troupe.WithCPUs(-1), troupe.WithCPUs(4097), troupe.WithRoundTimeout(-1), troupe.WithScopeLimit(0),
	} {
		if eng, err := troupe.New(option); eng != nil || !errors.Is(err, troupe.ErrInvalidArgument) {
			t.Errorf("option %d: got %v", i, err)
		}
	}
}

// everyCall returns the error of each method that can have one, but for Close.
func everyCall(ctx context.Context, eng *troupe.Engine) []error {
	_, group := eng.NewGroup(2)
	_, parallel := eng.Parallel("CPU:0")
	return []error{group, parallel, eng.AddDevice("LOG:0", logging.New(nil)), enginetest.M(eng.Stream(ctx)).Wait(ctx)}
}

func TestANilOrZeroEngineIsAnError(t *testing.T) {
	f := enginetest.New(t)
	for _, eng := range []*troupe.Engine{nil, {}} {
		_, backend := eng.Backend("GPU")
		_, inside := troupe.Internal(seal.Key{}).Of(eng)
		for _, err := range append(everyCall(t.Context(), eng), backend, inside, eng.AddBackend(nil), eng.Close()) {
			f.Is(err, troupe.ErrInvalidArgument, "engine")
		}
	}
}

func TestValuesOutliveTheEngineAndLaterWorkIsRefused(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		m := enginetest.M(f.S)
		product := ops.MatMul(f.S, m, m)
		value, err := product.Value(f.Context())
		f.OK(err)
		f.OK(f.Engine.Close())
		f.OK(f.Engine.Close())
		if value.String() != enginetest.PrintedMM {
			f.Errorf("the value became %v", value)
		}
		f.Reads(product, enginetest.PrintedMM)
		f.Fails(ops.MatMul(f.S, m, m), troupe.ErrFailedPrecondition)
		for _, err := range everyCall(f.Context(), f.Engine) {
			f.Is(err, troupe.ErrFailedPrecondition, "closed")
		}
	})
}

func TestEnginesShareNothing(t *testing.T) {
	a, b := enginetest.New(t), enginetest.New(t)
	onlyInA := a.Parallel("CPU:2", "CPU:3")
	b.Fails(ops.ReplicaIndex(b.S.On(onlyInA)), troupe.ErrInvalidArgument, onlyInA)
	b.Fails(ops.Neg(b.S, enginetest.M(a.S)), troupe.ErrInvalidArgument, "another engine")
	b.Fails(ops.NewVariable(a.S, tensor.Float32).Read(b.S), troupe.ErrInvalidArgument, "another engine")
	a.OK(a.S.Sync(t.Context()))
	a.OK(a.Engine.Close())
	b.Holds(ops.ReplicaIndex(b.SP), "{0, 1}")
}

func TestCloseEndsQueuedOpsAndOpenRounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		x := enginetest.Nums(f.SP, 1, 2)
		f.OK(x.Wait(t.Context()))
		f.Hold("CPU:1")
		sum := ops.AllReduce(f.SP, x, collectives.Sum)
		pending := []ops.Handle{sum, ops.Neg(f.SP, sum), ops.Neg(f.SP, x), ops.Neg(f.Stream(t.Context()), sum)}
		g, err := f.Engine.NewGroup(2)
		f.OK(err)
		barrier := make(chan error)
		go func() { barrier <- collectives.Barrier(t.Context(), g.Rank(0)) }()
		synctest.Wait()

		f.OK(f.Engine.Close())
		f.Is(<-barrier, context.Canceled, "engine closed")
		for _, h := range pending {
			f.Fails(h, context.Canceled, "engine closed")
		}
		f.Holds(x, "{1, 2}")
	})
}

func TestCloseRacesWithEveryKindOfWork(t *testing.T) {
	for round := range 60 {
		f := enginetest.New(t)
		v := ops.NewVariable(f.SP, tensor.Float32)
		f.OK(v.Assign(f.SP, enginetest.Num(f.S, 0)).Wait(t.Context()))
		progress := make(chan struct{}, 1)
		var all sync.WaitGroup
		repeat := func(work func() error) {
			all.Go(func() {
				err := work()
				for ; err == nil; err = work() {
					select {
					case progress <- struct{}{}:
					default:
					}
					runtime.Gosched()
				}
				if !errors.Is(err, context.Canceled) && !errors.Is(err, troupe.ErrFailedPrecondition) {
					t.Error(err)
				}
			})
		}
		for range 3 {
			s := f.Stream(context.Background()).On(f.P)
			repeat(func() error {
				x := enginetest.Through(s, enginetest.Nums(s, 1, 2), func(*ops.KernelContext) error { return nil })
				return v.AssignAdd(s, ops.AllReduce(s, x, collectives.Sum)).Wait(context.Background())
			})
		}
		repeat(func() error {
			_, err := f.Engine.NewGroup(2)
			return err
		})
		for range round {
			<-progress
		}
		all.Go(func() { f.Engine.Close() })
		f.OK(f.Engine.Close())
		all.Wait()
	}
}

func TestGroupsTakeTheEnginesLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t, troupe.WithRoundTimeout(time.Second), troupe.WithScopeLimit(1))
		_, err := f.Engine.NewGroup(0)
		f.Is(err, troupe.ErrInvalidArgument)
		g, err := f.Engine.NewGroup(2)
		f.OK(err)
		start := time.Now()
		f.Is(collectives.Barrier(t.Context(), g.Rank(0)), context.DeadlineExceeded)
		if waited := time.Since(start); waited < time.Second || waited > 2*time.Second {
			t.Errorf("the barrier gave up after %v", waited)
		}
		f.Is(g.Run(t.Context(), func(ctx context.Context, _ *collectives.Rank) error {
			return g.Run(ctx, func(context.Context, *collectives.Rank) error { return nil })
		}), troupe.ErrResourceExhausted)
	})
}

func TestTheLoggerHearsOfStartAndClose(t *testing.T) {
	var log bytes.Buffer
	f := enginetest.New(t, troupe.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	f.OK(f.Engine.Close())
	if !strings.Contains(log.String(), `"engine started" cpus=4`) || !strings.Contains(log.String(), "engine closed") {
		t.Errorf("the log is %q", &log)
	}
}

func TestCloseCallsWhatWasRegisteredNewestFirst(t *testing.T) {
	f := enginetest.New(t)
	inside, err := troupe.Internal(seal.Key{}).Of(f.Engine)
	f.OK(err)
	var calls []int
	broken := errors.New("broken")
	for i := range 3 {
		forget, err := inside.OnClose(func() error {
			calls = append(calls, i)
			if !inside.Rounds().System.Go(func() {}) {
				t.Error("the actor system has already stopped")
			}
			return broken
		})
		f.OK(err)
		if i == 1 {
			forget()
		}
	}
	f.Is(f.Engine.Close(), broken)
	f.Is(f.Engine.Close(), broken)
	if !slices.Equal(calls, []int{2, 0}) {
		t.Errorf("the calls were %v", calls)
	}
	_, err = inside.OnClose(func() error { return nil })
	f.Is(err, troupe.ErrFailedPrecondition)
}
