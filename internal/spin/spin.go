// Package spin waits for what is about to happen: it polls briefly, yielding,
// because parking and waking a goroutine costs more than a small round does.
package spin

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// Budget is the longest that one wait polls.
	Budget = 50 * time.Microsecond

	checksBeforeYielding = 2048 / Slowdown
	checksPerYield       = 64
)

// goroutines is for the whole process, as the scheduler is.
var goroutines Rest

// Until polls ready for at most Budget or until ctx ends, and reports whether it came true.
func Until(ctx context.Context, ready func() bool) bool {
	return until(ctx, Now(), ready, checksPerYield, &goroutines)
}

// A rester is a Rest or a backoff.
type rester interface {
	Due(now time.Duration) bool
	Note(now, took time.Duration)
}

func until(ctx context.Context, start time.Duration, ready func() bool, checks int, rest rester) bool {
	for now := start; ; {
		for range checks {
			if ready() {
				return true
			}
		}
		if now-start >= Budget || rest.Due(now) || ctx.Err() != nil {
			return false
		}
		runtime.Gosched()
		before := now
		now = Now()
		rest.Note(now, now-before)
	}
}

// A Signal carries event bits from any goroutine to one waiter, and can be
// used again and again without allocating. Call Init first.
type Signal struct {
	state    atomic.Uint32
	unpolled uint32 // how many more times PollSmall is to return at once
	wake     chan struct{}
}

const parked = 1 << 31

// Init readies s for use.
func (s *Signal) Init() { s.wake = make(chan struct{}, 1) }

// Post adds events, which must not be zero or use the top bit. It never blocks.
func (s *Signal) Post(events uint32) {
	if s.state.Or(events) == parked {
		s.wake <- struct{}{}
	}
}

// Posted reports whether there are events to take.
func (s *Signal) Posted() bool { return s.state.Load() != 0 }

// Take returns and clears the events posted so far, or 0.
func (s *Signal) Take() uint32 {
	if !s.Posted() {
		return 0
	}
	return s.state.Swap(0)
}

// Poll is Until for an event. If crowded, whoever is to post it may
// need this core, so it yields after every look. That still beats sleeping, which
// lets the other cores go idle just before there is work for them.
func (s *Signal) Poll(ctx context.Context, crowded bool) { s.poll(ctx, Now(), crowded, &goroutines) }

func (s *Signal) poll(ctx context.Context, start time.Duration, crowded bool, rest rester) {
	if crowded {
		until(ctx, start, s.Posted, 1, rest)
	} else if !s.postedSoon() {
		until(ctx, start, s.Posted, checksPerYield, rest)
	}
}

// postedSoon polls for about a microsecond without yielding, since one yield
// takes as long as the smallest round.
func (s *Signal) postedSoon() bool {
	for range checksBeforeYielding {
		if s.Posted() {
			return true
		}
	}
	return false
}

// Park sleeps until there are events, and takes them. It returns 0 if giveUp,
// which may be nil, is ready first.
func (s *Signal) Park(giveUp <-chan struct{}) uint32 {
	if !s.state.CompareAndSwap(0, parked) {
		return s.state.Swap(0)
	}
	if giveUp == nil {
		<-s.wake
	} else {
		select {
		case <-s.wake:
		case <-giveUp:
			if s.state.CompareAndSwap(parked, 0) {
				return 0
			}
			<-s.wake // a Post won the race, and its token must not outlive this wait
		}
	}
	return s.state.Swap(0) &^ parked
}
