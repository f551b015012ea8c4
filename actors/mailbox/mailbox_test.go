package mailbox

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

type job struct {
	route messaging.Route
	run   func()
	done  chan error
}

func (j *job) Route() messaging.Route { return j.route }
func (j *job) Fail(err error)         { j.done <- err }

var short, long = messaging.Route{Short: true}, messaging.Route{}

func spawn(t testing.TB, cfg messaging.Config) (messaging.System, messaging.Ref) {
	t.Helper()
	s := start(cfg)
	t.Cleanup(s.Close)
	r, err := s.Spawn("tester", func(m messaging.Message) {
		j := m.(*job)
		j.run()
		j.done <- nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return s, r
}

func send(r messaging.Ref, route messaging.Route, run func()) chan error {
	j := &job{route, run, make(chan error, 2)}
	r.Send(j)
	return j.done
}

// hold keeps the actor busy until the returned function is called.
func hold(r messaging.Ref) (release func()) {
	entered, gate := make(chan struct{}), make(chan struct{})
	send(r, long, func() { close(entered); <-gate })
	<-entered
	return func() { close(gate) }
}

func onWorker() bool {
	stack := make([]byte, 1<<14)
	return bytes.Contains(stack[:runtime.Stack(stack, false)], []byte("(*mailbox).work"))
}

func TestShortMessagesRunOnTheSenderAndOthersOnTheWorker(t *testing.T) {
	_, r := spawn(t, messaging.Config{})
	var shortOnWorker, longOnWorker bool
	if done := send(r, short, func() { shortOnWorker = onWorker() }); len(done) != 1 {
		t.Fatal("Send returned before an idle actor ran a short message")
	}
	<-send(r, long, func() { longOnWorker = onWorker() })
	if shortOnWorker || !longOnWorker || r.Received() != 2 {
		t.Errorf("on the worker: short %v, long %v; received %d", shortOnWorker, longOnWorker, r.Received())
	}
}

func TestASenderRunsOnlyItsShareOfTheBacklog(t *testing.T) {
	_, r := spawn(t, messaging.Config{})
	var bySender int
	var last chan error
	send(r, short, func() {
		for range 3 * senderShare {
			last = send(r, short, func() {
				if !onWorker() {
					bySender++
				}
			})
		}
	})
	<-last
	if bySender != senderShare {
		t.Errorf("the sender ran %d queued messages, want %d", bySender, senderShare)
	}
}

func TestACrashFailsOneMessageAndKeepsState(t *testing.T) {
	for name, c := range map[string]struct {
		route messaging.Route
		crash func()
		text  string
	}{
		"panic on the sender": {short, func() { panic("boom") }, "boom"},
		"panic on the worker": {long, func() { panic("boom") }, "boom"},
		"Goexit":              {long, runtime.Goexit, "Goexit"},
	} {
		t.Run(name, func(t *testing.T) {
			_, r := spawn(t, messaging.Config{})
			for i := range 20 { // more than Proto.Actor's supervisor would put up with
				err := <-send(r, c.route, c.crash)
				if !errors.Is(err, errs.Internal) || !strings.Contains(err.Error(), c.text) || !strings.Contains(err.Error(), "tester") {
					t.Fatalf("crash %d: %v", i, err)
				}
				if err := <-send(r, c.route, func() {}); err != nil {
					t.Fatalf("after crash %d: %v", i, err)
				}
			}
		})
	}
}

func TestLanesTakeTurnsAndKeepTheirOrder(t *testing.T) {
	_, r := spawn(t, messaging.Config{})
	release := hold(r)
	var order []string
	var done []chan error
	for _, name := range []string{"a1", "a2", "a3", "a4", "b1", "c1", "b2"} {
		done = append(done, send(r, messaging.Route{Lane: uint64(name[0])}, func() { order = append(order, name) }))
	}
	release()
	for _, d := range done {
		<-d
	}
	if want := []string{"a1", "b1", "c1", "a2", "b2", "a3", "a4"}; !slices.Equal(order, want) {
		t.Errorf("order %v, want %v", order, want)
	}
}

func TestPausedWorkGoesAfterOtherLanesAndBeforeItsOwn(t *testing.T) {
	_, r := spawn(t, messaging.Config{})
	release := hold(r)
	var order []string
	var done []chan error
	for _, name := range []string{"a1", "a2", "b1", "c1", "a0"} {
		done = append(done, send(r, messaging.Route{Lane: uint64(name[0]), Paused: name == "a0"}, func() { order = append(order, name) }))
	}
	if a, d := r.OtherLanes('a'), r.OtherLanes('d'); a != 2 || d != 3 {
		t.Errorf("lanes a and d have %d and %d others", a, d)
	}
	release()
	for _, d := range done {
		<-d
	}
	if want := []string{"b1", "c1", "a0", "a1", "a2"}; !slices.Equal(order, want) {
		t.Errorf("order %v, want %v", order, want)
	}
}

func TestAFullMailboxRefusesAllButExemptMessages(t *testing.T) {
	_, r := spawn(t, messaging.Config{MailboxLimit: 2})
	release := hold(r)
	admitted := []chan error{send(r, long, func() {}), send(r, short, func() {})}
	if err := <-send(r, short, func() {}); !errors.Is(err, errs.ResourceExhausted) {
		t.Errorf("a third message: %v", err)
	}
	admitted = append(admitted, send(r, messaging.Route{Exempt: true}, func() {}))
	if r.Queued() != 3 {
		t.Errorf("%d queued, want 3", r.Queued())
	}
	release()
	for i, done := range admitted {
		if err := <-done; err != nil {
			t.Errorf("message %d: %v", i, err)
		}
	}
}

func TestCloseFailsTheBacklogAndWaitsForWhatRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := spawn(t, messaging.Config{})
		release, gate := hold(r), make(chan struct{})
		s.Go(func() { <-gate })
		waiting := send(r, long, func() { t.Error("a queued message ran after Close") })
		var closed atomic.Bool
		go func() { s.Close(); closed.Store(true) }()
		if err := <-waiting; !errors.Is(err, context.Canceled) {
			t.Errorf("queued message: %v", err)
		}
		for what, end := range []func(){release, func() { close(gate) }} {
			if synctest.Wait(); closed.Load() {
				t.Fatalf("Close did not wait for job %d", what)
			}
			end()
		}
		if synctest.Wait(); !closed.Load() {
			t.Fatal("Close hangs")
		}
		if err := <-send(r, short, func() {}); !errors.Is(err, errs.FailedPrecondition) {
			t.Errorf("a send after Close: %v", err)
		}
		if _, err := s.Spawn("late", nil); !errors.Is(err, errs.FailedPrecondition) || s.Go(func() {}) {
			t.Errorf("work started after Close: %v", err)
		}
	})
}

func TestEveryMessageEndsOnceWhenStopRacesWithSenders(t *testing.T) {
	s := start(messaging.Config{})
	defer s.Close()
	for round := range 200 {
		ran := 0 // unguarded, so that the race detector checks that the actor runs alone
		r, _ := s.Spawn("counter", func(m messaging.Message) { ran++; m.Fail(nil) })
		var succeeded atomic.Int64
		var senders sync.WaitGroup
		for lane := range uint64(4) {
			senders.Go(func() {
				for i := range 30 {
					if lane == 0 && i == round%30 {
						r.Stop()
					}
					if <-send(r, messaging.Route{Lane: lane, Short: i%3 > 0}, nil) == nil {
						succeeded.Add(1)
					}
				}
			})
		}
		senders.Wait()
		if int64(ran) != succeeded.Load() || uint64(ran) != r.Received() {
			t.Fatalf("ran %d, succeeded %d, received %d", ran, succeeded.Load(), r.Received())
		}
	}
}

func TestProtoActorLogsAtDebugOnly(t *testing.T) {
	for level, want := range map[slog.Level]bool{slog.LevelInfo: false, slog.LevelDebug: true} {
		var out bytes.Buffer
		start(messaging.Config{Logger: slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: level}))}).Close()
		if got := strings.Contains(out.String(), "level=DEBUG"); got != want || strings.Contains(out.String(), "INFO") {
			t.Errorf("at %v the log is %q", level, out.String())
		}
	}
}

func TestSendAllocatesNothingOnceWarm(t *testing.T) {
	_, r := spawn(t, messaging.Config{})
	for _, route := range []messaging.Route{short, long} {
		j := &job{route, func() {}, make(chan error, 1)}
		if n := testing.AllocsPerRun(200, func() { r.Send(j); <-j.done }); n != 0 {
			t.Errorf("%+v: %v allocations", route, n)
		}
	}
}
