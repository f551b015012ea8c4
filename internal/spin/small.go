package spin

import (
	"context"
	"sync/atomic"
	"time"
)

// smallWaits is for the whole process, as the scheduler is.
var smallWaits backoff

// PollSmall is Poll for an event that takes next to no work to bring about. Among busy
// goroutines it does not poll at all. A yield would cost hundreds of such waits. And a
// goroutine that is woken runs next on its waker's core, so whoever is to post the event
// is most likely waiting for this one to sleep.
func (s *Signal) PollSmall(ctx context.Context, crowded bool) {
	if s.unpolled > 0 {
		s.unpolled--
	} else if now := Now(); smallWaits.Due(now) {
		s.unpolled = waitsPerClockRead - 1
	} else {
		s.poll(ctx, now, crowded, &smallWaits)
	}
}

const (
	waitsPerClockRead = 16

	// A yield that takes longer than this went to a goroutine that does not yield back.
	slowSmallYield = 2 * Budget
	// A slow yield follows closely on a rest if it begins within so many times its own length.
	closeFactor = 8
	// maxBackoff is the longest rest, in lengths of the yield that began it.
	maxBackoff = 256
)

// A backoff is a Rest that one slow yield begins. That may be a hiccup, so the first rest
// is only as long as the yield. Each later one is four times as long as the last if its yield
// follows closely, and otherwise half as long.
type backoff struct{ until, length atomic.Int64 }

func (b *backoff) Due(now time.Duration) bool { return int64(now) < b.until.Load() }

func (b *backoff) Note(now, took time.Duration) {
	if took <= slowSmallYield {
		return
	}
	length := time.Duration(b.length.Load())
	switch gap := now - took - time.Duration(b.until.Load()); {
	case gap < 0: // it began before the rest did, whose cause it shares
		return
	case gap < closeFactor*took:
		length *= 4
	default:
		length /= 2
	}
	length = min(max(length, took), maxBackoff*took, maxRest)
	b.length.Store(int64(length))
	b.until.Store(int64(now + length))
}
