package round

import (
	"cmp"
	"slices"
)

// Leave says that rank makes no more calls in a scope or those made from it.
// Rounds that need it fail with cause, which may be nil.
func (t *Table) Leave(scope any, rank int, cause error) {
	t.seatHeld()
	s := scope.(*Scope)
	t.inherit(s)
	if cause != nil && s.opened != nil && s.opened.opener == rank {
		t.withdraw(s.opened.first, cause)
	}
	t.depart(s, &departure{rank: rank, cause: cmp.Or(cause, ErrLeft), final: true})
}

func (t *Table) depart(s *Scope, d *departure) {
	before := s.departureOf(d.rank)
	if t.closed != nil || before != nil && (before.final || !d.final) {
		return
	}
	s.noteDeparture(d)
	if d.final {
		s.left++
	}
	for _, ks := range s.allSeries() {
		if !ks.goesOnWithout(before) {
			t.stopAwaitingIn(ks, d)
		}
	}
	t.reconsiderReceives(s, d)
	if d.final {
		t.announceDeparture(s, d)
	}
	t.boundUnattended(s, nil)
}

func (t *Table) stopAwaitingIn(ks *keySeries, d *departure) {
	for i := range ks.rounds.Len() {
		r := ks.rounds.At(i)
		r.stopAwaiting(d)
		if !r.decided {
			t.decideIfPossible(r, nil)
		}
		r.trackUnattended()
	}
	t.forgetFinished(ks)
}

// announceDeparture tells the waiters outside the rounds of s that a rank left.
func (t *Table) announceDeparture(s *Scope, d *departure) {
	t.stopAccepting(func(c *Call) *Failure {
		if c.Scope != s || c.From != d.rank && c.Rank != d.rank {
			return nil
		}
		return d.failure()
	})
	if s.hasChildren {
		// Idle descendants catch up at their next call.
		busy := t.openedScopes()
		for _, r := range t.open {
			busy = append(busy, r.series.scope)
		}
		for _, c := range t.accepts {
			busy = append(busy, c.Scope.(*Scope))
		}
		for _, other := range busy {
			t.inherit(other)
		}
	}
	if s.opened != nil {
		t.leftOpened(s, d.rank)
	}
}

// inherit applies to s the departures from its ancestors.
func (t *Table) inherit(s *Scope) {
	p := s.parent
	if p == nil {
		return
	}
	t.inherit(p)
	if s.inherited == p.left {
		return
	}
	s.inherited = p.left
	for _, d := range slices.Clone(p.departures) {
		if rank := s.placeOf(d.rank); d.final && rank >= 0 {
			t.depart(s, &departure{rank: rank, cause: d.cause, final: true})
		}
	}
}
