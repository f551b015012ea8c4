package membership

import (
	"errors"
	"testing"
)

// A fence reaches the rounds as a message, and calls may be queued ahead of it.
func TestALapsedLeaseStaysLapsedOnceTheMemberHasEnded(t *testing.T) {
	w := newWorld(t)
	w.start("a", Process{Rank: 0, Size: 2, Local: 1})
	b := w.start("b", Process{Rank: 1, Size: 2, Local: 1})
	w.settle()
	b.member.Tick(limit)
	b.member.Tick(limit + AnswerLimit(limit))
	if !errors.Is(b.ended, ErrExpelled) || b.lease > limit {
		t.Errorf("it ended with %v, and may start rounds until %v", b.ended, b.lease)
	}
}
