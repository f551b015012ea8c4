package round

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestTooManyWaitingCallsFailOnlyNewRounds(t *testing.T) {
	testenv.Slow(t)
	table, scope := NewTable(new(fates), LimitsFor(1)), NewScope(2)
	arrive := func(kind Kind, rank int) *Call {
		c := &Call{Desc: Desc{Kind: kind}, Scope: scope, Rank: rank, From: 1 - rank, Owner: new(fate)}
		table.Arrive(c)
		return c
	}
	crowded := func(c *Call) bool {
		f := fateOf(c).failure
		return f != nil && errors.Is(f.Cause, ErrTooManyCalls)
	}
	for range MaxPending {
		arrive(Barrier, 0)
	}
	if !crowded(arrive(Barrier, 0)) || !crowded(arrive(Accept, 0)) {
		t.Fatal("a call past the limit was let in")
	}
	for i := range MaxPending {
		if c := arrive(Barrier, 1); len(fateOf(c).with) != 2 {
			t.Fatalf("round %d, which was open, ended in %+v", i, fateOf(c))
		}
	}
	if !crowded(arrive(Barrier, 1)) {
		t.Error("the refused call did not count as its rank's turn")
	}
	table.Cancel(arrive(Accept, 0), context.Canceled)
	if h := held(table, scope); h != (holdings{}) {
		t.Errorf("left behind: %v", h)
	}
}
