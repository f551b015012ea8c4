package round

import (
	"cmp"
	"slices"
)

// receiveAny takes a receive from any rank.
func (t *Table) receiveAny(s *Scope, c *Call) {
	if cause := cmp.Or(c.Invalid, c.Withdrawn); cause != nil {
		t.effects.Finish(c, &Failure{Rank: c.Rank, Cause: cause})
		return
	}
	for from := range s.matcher.Senders(c.To, c.Key) {
		c.From = from
		t.takeTurn(s, c)
		return
	}
	switch f := s.matcher.Failure(c, s.size, s.absences); {
	case f != nil:
		t.effects.Finish(c, f)
	case t.pending >= MaxPending:
		t.effects.Finish(c, &Failure{Rank: c.Rank, Cause: ErrTooManyCalls})
	default:
		t.pending++
		t.accepts = append(t.accepts, c)
	}
}

// trackEarlySend follows a turn in r, which is a transfer.
func (r *round) trackEarlySend() {
	ks := r.series
	if ks.seats[ReceiverSeat].next <= r.number {
		ks.scope.matcher.Add(&r.early, &ks.id)
	} else {
		ks.scope.matcher.Remove(&r.early)
	}
}

// matchSend follows a turn on a series of transfers. If that has left an early send,
// the receive from any rank that has waited longest for one takes it.
func (t *Table) matchSend(s *Scope, id SeriesID) {
	i := slices.IndexFunc(t.accepts, func(c *Call) bool {
		return c.From == AnySender && c.Scope == s && c.To == id.To && c.Key == id.Key
	})
	if i < 0 {
		return
	}
	if ks := s.find(id); ks != nil && ks.seats[SenderSeat].next > ks.seats[ReceiverSeat].next {
		c := t.accepts[i]
		t.accepts = slices.Delete(t.accepts, i, i+1)
		t.pending--
		c.From = id.From
		t.takeTurn(s, c)
	}
}

// reconsiderReceives follows a departure from s.
func (t *Table) reconsiderReceives(s *Scope, d *departure) {
	t.stopAccepting(func(c *Call) *Failure {
		switch {
		case c.From != AnySender || c.Scope != s:
			return nil
		case c.Rank == d.rank:
			return d.failure()
		}
		return s.matcher.Failure(c, s.size, s.absences)
	})
}

func (s *Scope) absences(yield func(Absence) bool) {
	for _, d := range s.departures {
		if !yield(Absence{d.rank, d.cause, d.final}) {
			return
		}
	}
}
