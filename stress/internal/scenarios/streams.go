package scenarios

import (
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// A term is an op, and what the model knows of it.
type term struct {
	handle ops.Handle
	value  int64
	causes []error // that may fail it
	doomed bool    // one of them must
}

// A pool is what goroutines may build on, whichever of them made it.
type pool[T any] struct {
	mu    sync.Mutex
	items []T
}

func (p *pool[T]) add(item T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.items = append(p.items, item)
}

// draw takes a recent item, which is the likeliest to be pending.
func (p *pool[T]) draw(d *trial.Dice) T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.items[len(p.items)-1-d.IntN(min(len(p.items), 12))]
}

func union(a, b []error) []error {
	return append(slices.DeleteFunc(slices.Clone(a), func(cause error) bool { return slices.Contains(b, cause) }), b...)
}

func manyStreams(t *trial.Trial) {
	s := newStage(t)
	if t.OneIn(2) {
		s.parallel = s.cpus[0]
	}
	shared := &pool[term]{items: []term{{handle: ops.Scalar(s.engine.Stream(t.Context()), int64(1)), value: 1}}}
	t.Each(8, func(i int, d *trial.Dice) {
		for range 3 {
			if i == 0 {
				s.orderedEffects(d)
			} else {
				s.request(shared, d)
			}
		}
	})
	s.shareStream()
	s.parallel = must(s.engine.Parallel(s.cpus...))
	s.goodJob(t.Dice, "streams failed")
}

// request issues a formula on a stream of its own. A failure must reach what
// depends on it, and nothing else.
func (s *stage) request(shared *pool[term], d *trial.Dice) {
	ctx, cancelled, wait := s.perhapsCancelled(d)
	defer wait()
	on := s.stream(ctx, d)
	var issued []term
	var causes []error
	for range 10 {
		next := s.extend(on, shared, d)
		next.causes = append(next.causes, cancelled...)
		issued, causes = append(issued, next), append(causes, next.causes...)
		if len(next.causes) == 0 || d.OneIn(3) {
			shared.add(next)
		}
	}
	s.Caused(on.Sync(s.Context()), "Sync", append(causes, nil)...)
	for _, t := range issued {
		got, err := read[int64](s.Context(), t.handle)
		if err == nil && (t.doomed || got[0] != t.value) {
			s.Failf("an op gave %v, want %d or, if doomed (%v), one of %v", got, t.value, t.doomed, t.causes)
		}
		s.Caused(err, "an op", append(slices.Clone(t.causes), nil)...)
	}
}

func (s *stage) extend(on *scheduler.Stream, shared *pool[term], d *trial.Dice) term {
	a, b, k := shared.draw(d), shared.draw(d), d.Int64()
	next := term{
		handle: ops.Add(on, ops.Mul(on, a.handle, ops.Scalar(on, k)), b.handle),
		value:  a.value*k + b.value, doomed: a.doomed || b.doomed, causes: union(a.causes, b.causes),
	}
	switch roll := d.IntN(24); {
	case roll == 0:
		fault := s.Fault()
		next.handle = through(on, next.handle, onReplica(0, func() error { return fault }))
		next.causes, next.doomed = append(next.causes, fault), true
	case roll < 8: // a user's kernel runs on the worker, so later ops find it pending
		d := d.Fork()
		next.handle = through(on, next.handle, onReplica(0, func() error { d.Dawdle(); return nil }))
	}
	return next
}

// shareStream has goroutines wait for room in one stream, for its Sync, and for each other's ops.
func (s *stage) shareStream() {
	ctx, cancelled, wait := s.perhapsCancelled(s.Dice)
	defer wait()
	causes := append(cancelled, nil)
	on := s.engine.Stream(ctx, scheduler.WithInFlightLimit(s.Between(1, 6))).On(s.parallel)
	shared := &pool[term]{items: []term{{handle: ops.Scalar(on, int64(1)), value: 1}}}
	s.Each(6, func(_ int, d *trial.Dice) {
		for range d.Between(1, 4) {
			a, hookDice := shared.draw(d), d.Fork()
			shared.add(term{handle: through(on, a.handle, onReplica(0, func() error { hookDice.Dawdle(); return nil })), value: a.value})
		}
		if d.OneIn(2) {
			s.Caused(on.Sync(s.Context()), "the Sync of a shared stream", causes...)
		}
		got, err := read[int64](s.Context(), shared.draw(d).handle)
		if s.Caused(err, "an op of a shared stream", causes...) && err == nil && got[0] != 1 {
			s.Failf("an op of a shared stream gave %v, want 1", got)
		}
	})
}

// orderedEffects checks that a stream's updates land in the order of issue,
// though their inputs are ready in another.
func (s *stage) orderedEffects(d *trial.Dice) {
	on := s.stream(s.Context(), d)
	v := ops.NewVariable(on, tensor.Int64)
	var reads []ops.Handle
	for i := range int64(8) {
		x := ops.Scalar(on, i)
		if d.OneIn(2) {
			x = through(on, x, func(*ops.KernelContext) error { return nil })
		}
		v.Assign(on, x)
		reads = append(reads, v.Read(on))
	}
	for i, h := range reads {
		if got, err := read[int64](s.Context(), h); s.OK(err, "Read") && got[0] != int64(i) {
			s.Failf("the read after assignment %d gave %v", i, got)
		}
	}
}
