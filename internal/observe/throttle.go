package observe

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// warnEvery is the least time between two records of one Throttle.
const warnEvery = 10 * time.Second

// A Throttle logs one kind of warning that others can cause without end.
type Throttle struct {
	sometimes rate.Sometimes
	times     atomic.Int64
}

// NewThrottle returns one that has logged nothing.
func NewThrottle() *Throttle {
	return &Throttle{sometimes: rate.Sometimes{Interval: warnEvery}}
}

// Warn logs at once, and then once in 10 s at most. Each record has the attribute
// "times", which counts the calls since the last.
func (t *Throttle) Warn(logger *slog.Logger, message string, args ...any) {
	t.times.Add(1)
	t.sometimes.Do(func() { logger.Warn(message, append(args, "times", t.times.Swap(0))...) })
}
