package scheduler

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
)

// A scheduler knows a stream only while it has ops pending, so a stream that
// is dropped is garbage.
type scheduler struct {
	devices  dispatch.Set
	observer *observe.Observer // may be nil
	lanes    atomic.Uint64
	closed   atomic.Bool
	makers   makers

	mu   sync.Mutex // taken after a queue's
	busy map[*queue]struct{}
	idle sync.Cond
}

func (s *scheduler) NewStream(ctx context.Context, options []Option) *Stream {
	q := s.newQueue(ctx)
	if ctx == nil {
		q.ctx, q.misuse = context.Background(), errs.Invalid("the stream's context is nil")
	}
	for _, o := range options {
		if o.apply != nil {
			o.apply(q)
		}
	}
	return &Stream{queue: q}
}

func (s *scheduler) newQueue(ctx context.Context) *queue {
	q := &queue{scheduler: s, ctx: ctx, lane: s.lanes.Add(1), limit: defaultInFlight}
	q.room.L = &q.mu
	return q
}

// enter reports false if Close has already looked for busy queues.
func (s *scheduler) enter(q *queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy[q] = struct{}{}
	return !s.closed.Load()
}

func (s *scheduler) leave(q *queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.busy, q)
	if len(s.busy) == 0 {
		s.idle.Broadcast()
	}
}

func (s *scheduler) Close() {
	s.mu.Lock()
	s.closed.Store(true)
	busy := slices.Collect(maps.Keys(s.busy))
	s.mu.Unlock()
	for _, q := range busy {
		q.cancel()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.busy) > 0 {
		s.idle.Wait()
	}
}
