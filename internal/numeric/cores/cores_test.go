package cores

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

// An engine stands for the owner of a pool.
type engine struct {
	*Pool
	devices, started atomic.Int32
	running          sync.WaitGroup
}

func newEngine(t *testing.T, cores int) *engine {
	before := runtime.GOMAXPROCS(cores)
	e := new(engine)
	e.devices.Store(1)
	e.Pool = New(func(f func()) bool { e.started.Add(1); e.running.Go(f); return true }, func() int { return int(e.devices.Load()) })
	t.Cleanup(func() { e.running.Wait(); runtime.GOMAXPROCS(before) })
	return e
}

func TestThePiecesAreTheSameOnAnyNumberOfCores(t *testing.T) {
	refusing := New(func(func()) bool { return false }, func() int { return 1 })
	for _, p := range []*Pool{nil, refusing, newEngine(t, 4).Pool} {
		var callers sync.WaitGroup
		for _, n := range []int{0, 1, 7, 8, 1000} {
			callers.Go(func() {
				got, want := make([]int, n), make([]int, n)
				for lo := 0; lo < n; lo += 7 {
					want[lo] = min(lo+7, n)
				}
				err := p.Split(n, 7, func(lo, hi int) error { got[lo] += hi; return nil })
				if err != nil || !slices.Equal(got, want) {
					t.Errorf("%d was cut at %v: %v", n, got, err)
				}
			})
		}
		callers.Wait()
	}
}

// together runs f as each of n pieces, once all have begun.
func together(p *Pool, n int, f func(piece int) error) error {
	var begun sync.WaitGroup
	begun.Add(n)
	return p.Split(n, 1, func(lo, _ int) error { begun.Done(); begun.Wait(); return f(lo) })
}

func TestTheFirstErrorInOrderWins(t *testing.T) {
	err := together(newEngine(t, 3).Pool, 3, func(piece int) error { return fmt.Errorf("piece %d", piece) })
	if err == nil || err.Error() != "piece 0" {
		t.Errorf("got %v", err)
	}
}

func TestACrashFailsOnlyItsTask(t *testing.T) {
	e := newEngine(t, 2)
	for _, crash := range []func(){func() { panic("a bug") }, runtime.Goexit} {
		for culprit := range 2 {
			var ended atomic.Int32
			err := errs.Isolate("the op", func() error {
				return together(e.Pool, 2, func(piece int) error {
					defer ended.Add(1)
					if piece == culprit {
						crash()
					}
					return nil
				})
			})
			if !errors.Is(err, errs.Internal) || ended.Load() != 2 {
				t.Errorf("%d pieces had ended, with %v", ended.Load(), err)
			}
			e.running.Wait()
		}
	}
	if err := together(e.Pool, 2, func(int) error { return nil }); err != nil {
		t.Error(err)
	}
}

func TestSplitWaitsForAHelperThatOutlastsItsPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine(t, 2)
		for slow := range 2 { // either piece may be the helper's
			var ended atomic.Int32
			err := together(e.Pool, 2, func(piece int) error {
				if piece == slow {
					time.Sleep(time.Hour)
				}
				ended.Add(1)
				return nil
			})
			if err != nil || ended.Load() != 2 {
				t.Fatalf("%d pieces had ended, with %v", ended.Load(), err)
			}
			e.running.Wait()
		}
	})
}

func TestBusyDevicesKeepTheirCores(t *testing.T) {
	e := newEngine(t, 2)
	e.devices.Store(2)
	if err := e.Split(100, 1, func(_, _ int) error { return nil }); err != nil || e.started.Load() != 0 || e.Spare() != 0 {
		t.Errorf("%d helpers started, and %d cores are spare: %v", e.started.Load(), e.Spare(), err)
	}
}

func TestAHelperLeavesWhenADeviceGetsWork(t *testing.T) {
	e := newEngine(t, 2)
	var begun sync.WaitGroup
	begun.Add(2)
	err := e.Split(10, 1, func(lo, _ int) error {
		if lo < 2 {
			begun.Done()
			begun.Wait()
			e.devices.Store(2)
		} else {
			e.running.Wait() // a helper that took this piece would wait for itself
		}
		return nil
	})
	if err != nil || e.started.Load() != 1 {
		t.Errorf("%d helpers started: %v", e.started.Load(), err)
	}
}
