package round

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

const (
	orderRanks  = 3
	orderRounds = 2
)

type action uint8

const (
	arrive action = iota
	arriveMismatched
	arriveCancelled
	cancel
	deadline
)

type event struct {
	action      action
	rank, round int
}

func (e event) String() string {
	does := [...]string{"arrives at", "brings another length to", "comes cancelled to", "cancels", "runs out of time in"}
	return fmt.Sprintf("rank %d %s round %d", e.rank, does[e.action], e.round)
}

// An expectation is the contract for one round, stated apart from the table.
type expectation struct {
	came    [orderRanks]bool
	length  int // that the first rank brought
	decided bool
	cause   error // nil if it committed
	culprit int
	missing [orderRanks]bool
}

type contract [orderRounds]expectation

func lengthIn(e event) int {
	if e.action == arriveMismatched {
		return 2
	}
	return 1
}

func (c contract) after(e event) contract {
	x := &c[e.round]
	x.came[e.rank] = true
	if x.length == 0 {
		x.length = lengthIn(e)
	}
	switch {
	case x.decided:
		return c
	case e.action == cancel, e.action == arriveCancelled:
		x.cause, x.culprit = context.Canceled, e.rank
	case e.action == deadline:
		x.cause, x.culprit = context.DeadlineExceeded, e.rank
	case lengthIn(e) != x.length:
		x.cause, x.culprit = ErrMismatch, Nobody
	case slices.Contains(x.came[:], false):
		return c
	}
	x.decided = true
	for rank, came := range x.came {
		x.missing[rank] = !came
	}
	return c
}

// next lists what can happen now. A rank may start its second call while its first waits.
func (c contract) next() (events []event) {
	for rank := range orderRanks {
		for round, x := range c {
			if !x.came[rank] {
				events = append(events, event{arrive, rank, round}, event{arriveMismatched, rank, round}, event{arriveCancelled, rank, round})
				break
			}
			if !x.decided {
				events = append(events, event{cancel, rank, round}, event{deadline, rank, round})
			}
		}
	}
	return events
}

// A replay plays orders through one table, so each also shows that the one
// before left nothing to reset.
type replay struct {
	table *Table
	scope *Scope
	calls [orderRounds][orderRanks]Call
	fates [orderRounds][orderRanks]fate
}

// play checks every step from the checked-th on. The earlier ones were checked in another order.
func (p *replay) play(order []event, checked int) error {
	var want contract
	for i, e := range order {
		c, f := &p.calls[e.round][e.rank], &p.fates[e.round][e.rank]
		switch e.action {
		case cancel:
			p.table.Cancel(c, context.Canceled)
		case deadline:
			p.table.Cancel(c, context.DeadlineExceeded)
		default:
			*f = fate{}
			*c = Call{Desc: Desc{Kind: AllReduce, Len: lengthIn(e)}, Scope: p.scope, Rank: e.rank, Timed: true, Owner: f}
			if e.action == arriveCancelled {
				c.Withdrawn = context.Canceled
			}
			p.table.Arrive(c)
		}
		if want = want.after(e); i < checked {
			continue
		}
		for round := range want {
			if err := p.check(round, &want[round]); err != nil {
				return fmt.Errorf("after event %d, in round %d: %w", i, round, err)
			}
		}
	}
	if h := held(p.table, p.scope); h != (holdings{}) {
		return fmt.Errorf("left behind: %v", h)
	}
	return nil
}

func (p *replay) check(round int, want *expectation) error {
	for rank, came := range want.came {
		if !came {
			continue
		}
		c, got := &p.calls[round][rank], &p.fates[round][rank]
		if got.ended > 0 { // a cancel that loses the race must change nothing
			p.table.Cancel(c, errors.ErrUnsupported)
		}
		switch {
		case (got.ended == 1) != want.decided || got.ended > 1:
			return fmt.Errorf("rank %d has ended %d times", rank, got.ended)
		case !want.decided:
		case want.cause == nil:
			if all := &p.calls[round]; !slices.Equal(got.with, []*Call{&all[0], &all[1], &all[2]}) {
				return fmt.Errorf("rank %d was not committed with its own round: %+v", rank, got)
			}
		case !want.explains(got.failure):
			return fmt.Errorf("rank %d got %+v, want %+v", rank, got.failure, want)
		}
	}
	return nil
}

func (x *expectation) explains(f *Failure) bool {
	if f == nil || !errors.Is(f.Cause, x.cause) || f.Rank != x.culprit || !slices.IsSorted(f.Missing) {
		return false
	}
	var missing [orderRanks]bool
	for _, rank := range f.Missing {
		missing[rank] = true
	}
	return missing == x.missing
}

func TestEveryOrderOfEventsKeepsTheContract(t *testing.T) {
	testenv.Slow(t)
	p := &replay{table: NewTable(new(fates), LimitsFor(1)), scope: NewScope(orderRanks)}
	orders, checked, outcomes := 0, 0, map[[orderRounds]error]int{}
	sample := testenv.Size(13, 131)
	var extend func(order []event, c contract)
	extend = func(order []event, c contract) {
		events := c.next()
		for _, e := range events {
			checked = min(checked, len(order))
			extend(append(order, e), c.after(e))
		}
		if len(events) > 0 {
			return
		}
		orders++
		outcomes[[orderRounds]error{c[0].cause, c[1].cause}]++
		// With one goroutine the race detector only slows things, so it gets a sample.
		if testenv.Race && orders%sample != 0 {
			return
		}
		if err := p.play(order, checked); err != nil {
			t.Fatalf("%v\n%q", err, order)
		}
		checked = len(order)
	}
	extend(nil, contract{})
	t.Logf("%d orders", orders)
	if len(outcomes) != 4*4 {
		t.Errorf("each round can end in four ways, but the orders reached only %v", outcomes)
	}
}
