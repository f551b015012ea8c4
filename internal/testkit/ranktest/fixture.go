package ranktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

const (
	// patience is how long a test waits for what must happen.
	patience = 30 * time.Second
	// brief is a deadline that is meant to pass.
	brief = 30 * time.Millisecond
	// scopeLimit is that of a world whose test sets none.
	scopeLimit = 256
)

// errCause has a kind, so that it can be told from other errors in any process.
var errCause = fmt.Errorf("%w: the shard is gone", troupe.ErrNotFound)

type (
	rank     = collectives.Rank
	rankFunc = func(ctx context.Context, r *rank) error
)

// A fixture is one test on one transport. Its checks are safe on any goroutine.
type fixture struct {
	*testing.T
	Transport
	ctx    context.Context
	spares *spares // nil if every world is to be new
}

type world struct {
	*World
	f *fixture
}

// world may have served other tests. So the test must leave its ranks in step, with no
// scope that is yet to be accepted.
func (f *fixture) world(size int) world {
	if f.spares == nil {
		return f.ownWorld(size)
	}
	return f.spares.lend(f, size)
}

// ownWorld is new, and ends with the test.
func (f *fixture) ownWorld(size int) world { return f.worldWith(size, Options{}) }

func (f *fixture) worldWith(size int, opts Options) world {
	opts.RoundTimeout, opts.ScopeLimit = cmp.Or(opts.RoundTimeout, patience), cmp.Or(opts.ScopeLimit, scopeLimit)
	w := f.New(f.T, size, opts)
	f.Cleanup(func() { f.ok(w.Close()) })
	return world{w, f}
}

// spares lends out worlds, each to one test at a time: under the race detector,
// connecting processes costs more than most tests do.
type spares struct {
	owner *fixture
	mu    sync.Mutex
	idle  map[int][]*World // by size
}

func (s *spares) lend(f *fixture, size int) world {
	w := world{s.take(size), f}
	if w.World == nil {
		w.World = s.owner.ownWorld(size).World
	}
	f.Cleanup(func() {
		if !f.Failed() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.idle[size] = append(s.idle[size], w.World)
		}
	})
	return w
}

func (s *spares) take(size int) (w *World) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if idle := s.idle[size]; len(idle) > 0 {
		w, s.idle[size] = idle[0], idle[1:]
	}
	return w
}

// on runs call on the given ranks at once, and returns their errors in order.
func (f *fixture) on(ranks []*rank, call rankFunc) []error {
	failures := make([]error, len(ranks))
	var calls sync.WaitGroup
	for i, r := range ranks {
		calls.Go(func() { failures[i] = call(f.ctx, r) })
	}
	calls.Wait()
	return failures
}

func (w world) each(call rankFunc) []error { return w.f.on(w.Ranks, call) }

// all is each for a call that must succeed.
func (w world) all(call rankFunc) {
	w.f.Helper()
	w.f.ok(w.each(call)...)
}

// allFail is each for a call that must fail, as fails describes.
func (w world) allFail(call rankFunc, kind error, words ...string) {
	w.f.Helper()
	for _, err := range w.each(call) {
		w.f.fails(err, kind, words...)
	}
}

// works checks that the next round gives the right answer.
func (w world) works(opts ...collectives.Option) {
	w.f.Helper()
	w.all(func(ctx context.Context, r *rank) error { return sumRanks(ctx, r, opts...) })
}

// start returns once rank i has taken its turn.
func (w world) start(ctx context.Context, i int, call rankFunc) *collectives.Pending {
	return collectives.Start(ctx, w.Ranks[i], call)
}

func (f *fixture) wait(p *collectives.Pending) error {
	ctx, cancel := context.WithTimeout(f.ctx, 2*patience)
	defer cancel()
	return p.Wait(ctx)
}

// within returns a context that ends after d.
func (f *fixture) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.ctx, d)
	f.Cleanup(cancel)
	return ctx
}

// expires makes a call on rank i whose deadline passes once it has taken its turn. With a
// timer, a busy machine could let it pass before, and then nobody is named as missing.
func (w world) expires(i int, call rankFunc) error {
	ctx := expiring{context.WithoutCancel(w.f.ctx), make(chan struct{})}
	started := w.start(ctx, i, call)
	close(ctx.done)
	return w.f.wait(started)
}

// expiring is a context whose deadline passes when done is closed.
type expiring struct {
	context.Context
	done chan struct{}
}

func (c expiring) Done() <-chan struct{} { return c.done }

func (c expiring) Err() error {
	select {
	case <-c.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

// cancelled returns a context that has ended with errCause.
func (f *fixture) cancelled() context.Context {
	ctx, cancel := context.WithCancelCause(f.ctx)
	cancel(errCause)
	return ctx
}

// ended waits for ctx to end, and returns its cause.
func (f *fixture) ended(ctx context.Context) error {
	f.Helper()
	select {
	case <-ctx.Done():
	case <-time.After(patience):
		f.Error("the context has not ended")
	}
	return context.Cause(ctx)
}

func eventually(try func() error) error {
	err := try()
	for end := time.Now().Add(patience); err != nil && time.Now().Before(end); err = try() {
		time.Sleep(time.Millisecond)
	}
	return err
}

func (f *fixture) ok(failures ...error) {
	f.Helper()
	if err := errors.Join(failures...); err != nil {
		f.Errorf("unexpected error: %v", err)
	}
}

// fails checks that err matches kind and has each of words.
func (f *fixture) fails(err, kind error, words ...string) {
	f.Helper()
	f.ok(matches(err, kind, words...))
}

func matches(err, kind error, words ...string) error {
	if !errors.Is(err, kind) {
		return fmt.Errorf("got %v, want %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			return fmt.Errorf("%q does not say %q", err, word)
		}
	}
	return nil
}

// hasCause checks that err came from errCause. Only its kind and text cross processes.
func (f *fixture) hasCause(err error) {
	f.Helper()
	f.fails(err, troupe.ErrNotFound, errCause.Error())
	if f.OneProcess {
		f.fails(err, errCause)
	}
}

// blames checks that err is a round's, and was caused by culprit.
func (f *fixture) blames(err error, culprit int) *collectives.RoundError {
	f.Helper()
	failed, ok := errors.AsType[*collectives.RoundError](err)
	if !ok {
		f.Errorf("got %v, want a *RoundError", err)
		return new(collectives.RoundError)
	}
	if failed.Rank != culprit {
		f.Errorf("%q blames rank %d, want %d", err, failed.Rank, culprit)
	}
	return failed
}

func (f *fixture) equal(got, want any) {
	f.Helper()
	f.ok(expect(nil, got, want))
}

// expect returns a call's error, or else one if its result is wrong.
func expect(err error, got, want any) error {
	if err == nil && !reflect.DeepEqual(got, want) {
		return fmt.Errorf("got %#v, want %#v", got, want)
	}
	return err
}

func filled[T any](n int, value T) []T { return slices.Repeat([]T{value}, n) }
