// Package cores lets a large op use the cores that an engine's devices leave idle.
//
// A kernel cuts its work into pieces and takes them one by one. Helpers take some
// too, but only while there is a core to spare, and nobody waits for one that has
// not begun. A helper that finds no work ends, so an idle engine has none.
package cores

import (
	"context"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/spin"
)

// A Pool is one engine's spare cores. A nil Pool has none.
type Pool struct {
	*shared
	labels context.Context // may be nil
}

// shared is what all views of a pool have in common.
type shared struct {
	start func(func()) bool
	busy  func() int

	cores   atomic.Int32 // GOMAXPROCS, when last read
	helpers atomic.Int32
	offered atomic.Int32 // len(tasks), for those who poll

	mu    sync.Mutex
	tasks []*task
}

// New returns a pool whose helpers run by start, which may refuse. busy counts the
// devices that have work, whether or not they have been given a core yet.
func New(start func(func()) bool, busy func() int) *Pool {
	return &Pool{shared: &shared{start: start, busy: busy}}
}

// Labelled returns a view of p whose work has ctx's pprof labels on any helper.
func (p *Pool) Labelled(ctx context.Context) *Pool { return &Pool{p.shared, ctx} }

// Spare returns how many cores could help the calling kernel now. It may guide how
// work is cut only where the cut does not show in the result.
func (p *Pool) Spare() int {
	if p == nil {
		return 0
	}
	p.cores.Store(int32(runtime.GOMAXPROCS(0)))
	return int(p.spare())
}

func (p *Pool) spare() int32 { return max(p.cores.Load()-int32(max(p.busy(), 1)), 0) }

// Split calls f on [0, size), [size, 2*size) and so on up to n, perhaps from several
// goroutines at once. The pieces are the same however many cores there are. Each
// should take some 20 µs or more, and at most a few milliseconds.
//
// No piece begins once one has failed, and Split returns the error of the first in
// order. A panic in a piece is an error, or else reaches the caller as it is. Either
// way, no call of f is running by then.
//
// f escapes to the heap, so a small op should do its work without coming here.
func (p *Pool) Split(n, size int, f func(lo, hi int) error) error {
	if p == nil || n <= size || runtime.GOMAXPROCS(0) == 1 {
		for lo := 0; lo < n; lo += size {
			if err := f(lo, min(lo+size, n)); err != nil {
				return err
			}
		}
		return nil
	}
	t := &task{f: f, labels: p.labels, n: n, size: size, pieces: int64((n-1)/size + 1)}
	p.lead(t)
	return t.err
}

// lead does the pieces of t that no helper takes.
func (p *Pool) lead(t *task) {
	p.cores.Store(int32(runtime.GOMAXPROCS(0)))
	p.mu.Lock()
	p.tasks = append(p.tasks, t)
	p.offered.Add(1)
	p.mu.Unlock()
	defer p.withdraw(t)
	// Asking before each piece also finds the cores that fall idle meanwhile.
	for p.recruit(t.left() - 1); t.doOne(); {
		p.recruit(t.left() - 1)
	}
}

// withdraw waits for the helpers that are inside t, and lets no more in.
func (p *Pool) withdraw(t *task) {
	t.stop()
	p.mu.Lock()
	i := slices.Index(p.tasks, t)
	p.tasks = slices.Delete(p.tasks, i, i+1)
	p.offered.Add(-1)
	p.mu.Unlock()
	spin.Until(context.Background(), func() bool { return t.inside.Load() == 0 })
	t.helping.Wait()
}

// recruit starts helpers for that many pieces, as far as there are cores.
func (p *Pool) recruit(pieces int64) {
	for limit := min(int64(p.spare()), pieces*int64(p.offered.Load())); ; {
		n := p.helpers.Load()
		if int64(n) >= limit {
			return
		}
		if p.helpers.CompareAndSwap(n, n+1) && !p.start(p.help) {
			p.helpers.Add(-1)
			return
		}
	}
}

// help polls briefly between tasks, since large ops come in runs and waking a
// thread takes as long as several pieces.
func (p *Pool) help() {
	defer p.helpers.Add(-1)
	for !p.crowded() {
		var t *task
		if !spin.Until(context.Background(), func() bool { t = p.join(); return t != nil }) {
			return
		}
		p.assist(t)
	}
}

func (p *Pool) crowded() bool { return p.helpers.Load() > p.spare() }

// join enters the task that has the most pieces left, if any has one.
func (p *Pool) join() (best *task) {
	if p.offered.Load() == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	most := int64(0)
	for _, t := range p.tasks {
		if left := t.left(); left > most {
			best, most = t, left
		}
	}
	if best != nil {
		best.inside.Add(1)
		best.helping.Add(1)
	}
	return best
}

func (p *Pool) assist(t *task) {
	if t.labels != nil {
		pprof.SetGoroutineLabels(t.labels)
	}
	errs.Guard(func() error {
		for !p.crowded() && t.doOne() {
		}
		return nil
	}, func(crash error) {
		if crash != nil {
			t.fail(-1, crash)
		}
		t.helping.Done()
		t.inside.Add(-1)
	})
}

// A task is one call of Split.
type task struct {
	f       func(lo, hi int) error
	labels  context.Context
	n, size int
	pieces  int64
	next    atomic.Int64

	helping sync.WaitGroup
	inside  atomic.Int32 // helping's count, which can be polled

	mu     sync.Mutex
	err    error
	failed int64 // the piece that err is from
}

func (t *task) left() int64 { return t.pieces - t.next.Load() }

func (t *task) stop() { t.next.Store(t.pieces) }

// doOne does the next piece, and reports whether there was one.
func (t *task) doOne() bool {
	piece := t.next.Add(1) - 1
	if piece >= t.pieces {
		return false
	}
	lo := int(piece) * t.size
	if err := t.f(lo, min(lo+t.size, t.n)); err != nil {
		t.fail(piece, err)
	}
	return true
}

func (t *task) fail(piece int64, err error) {
	t.stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil || piece < t.failed {
		t.err, t.failed = err, piece
	}
}
