package round

import "container/list"

// A Table holds the rounds of a group whose ranks are all in one process.
type Table struct {
	held    heldRound
	effects Effects
	limits  Limits

	open      []*round  // undecided, in no order
	counted   list.List // of scopes: Runs that some rank has yet to leave, and Opens that the opener has
	abandoned list.List // of Opens that only others have yet to leave, oldest first
	accepts   []*Call   // waiting for an Open, or for a send from any rank; oldest first
	pending   int
	timed     int
	ticks     uint64
	closed    error

	lingering map[invitee]*list.List // of lingerers, oldest first

	committing  []*Call
	spareSeries []*keySeries
	spareRounds []*round
}

// NewTable returns a table with no rounds.
func NewTable(effects Effects, limits Limits) *Table { return &Table{effects: effects, limits: limits} }

// Arrive takes a call. It is finished or committed exactly once, now or later.
func (t *Table) Arrive(c *Call) {
	s := c.Scope.(*Scope)
	if t.hold(s, c) {
		return
	}
	t.seatHeld()
	t.inherit(s)
	if f := t.refusal(s, c); f != nil {
		t.effects.Finish(c, f)
		return
	}
	switch c.Kind {
	case Run, Open:
		t.begin(s, c)
	case Accept:
		t.accept(s, c)
	case Transfer:
		t.transfer(s, c)
	default:
		t.takeTurn(s, c)
	}
}

func (t *Table) refusal(s *Scope, c *Call) *Failure {
	if t.closed != nil {
		return &Failure{Rank: Nobody, Cause: t.closed}
	}
	if s.aborted != nil {
		return s.aborted
	}
	if d := s.departureOf(c.Rank); d != nil && c.Kind != Run && (d.final || c.Kind.NeedsStep()) {
		return d.failure()
	}
	return nil
}

func (t *Table) transfer(s *Scope, c *Call) {
	if c.From == AnySender {
		t.receiveAny(s, c)
		return
	}
	id := c.Series() // c may be finished below
	t.takeTurn(s, c)
	t.matchSend(s, id)
}

func (t *Table) takeTurn(s *Scope, c *Call) {
	ks := t.seriesFor(s, c.Series())
	seat := &ks.seats[c.Seat()]
	if c.Blocking && seat.blocked {
		t.effects.Finish(c, &Failure{Rank: c.Rank, Cause: ErrBusyKey})
		return
	}
	if seat.next < ks.first {
		seat.next++
		t.effects.Finish(c, Forgotten(c, ks.lastForgotten))
		return
	}
	r := t.roundFor(ks, seat.next)
	seat.next++
	r.awaited, r.absent = r.awaited-1, nil
	if c.Kind == Transfer {
		r.trackEarlySend()
	}
	if r.decided {
		t.effects.Finish(c, r.outcomeFor(c, nil))
	} else {
		t.join(r, c)
	}
	t.afterChange(r)
}

// outcomeFor is the answer to a call that has no part in r's result.
func (r *round) outcomeFor(c *Call, why error) *Failure {
	switch {
	case c.Kind == Skip:
		return nil
	case r.failure != nil:
		return r.failure
	}
	f := LeftOut(r.desc.Kind, c.Rank, why)
	if !r.decided {
		f.Missing = r.missing()
	}
	return f
}

func (t *Table) join(r *round, c *Call) {
	if c.Kind != Skip && !r.described {
		r.desc, r.described, r.describer = c.Desc, true, c.Rank
	}
	if c.Withdrawn != nil && c.Invalid == nil {
		t.dropOut(r, c, c.Withdrawn)
		return
	}
	tooManyCalls := t.pending >= MaxPending && r.waiting == 0
	t.seatCall(r, c)
	switch {
	case c.Invalid != nil:
		t.fail(r, c.Rank, c.Invalid)
	case c.Desc != r.desc:
		t.fail(r, Nobody, Mismatch(r.describer, r.desc, c.Rank, c.Desc))
	case tooManyCalls:
		t.fail(r, c.Rank, ErrTooManyCalls)
	default:
		t.decideIfPossible(r, c)
	}
}

func (t *Table) seatCall(r *round, c *Call) {
	c.round, r.calls[c.Seat()], r.last = r, c, c.Rank
	r.waiting++
	t.pending++
	if c.Blocking {
		r.series.seats[c.Seat()].blocked = true
	}
	if c.Timed {
		t.timed++
		c.expiresAt = t.ticks + TicksPerTimeout + 1 // the next tick may be about to come
	}
}

func (t *Table) unseatCall(r *round, c *Call) {
	c.round, r.calls[c.Seat()], c.Last = nil, nil, r.last
	r.waiting--
	t.pending--
	if c.Blocking {
		r.series.seats[c.Seat()].blocked = false
	}
	if c.Timed {
		t.timed--
	}
}

func (t *Table) dropOut(r *round, c *Call, cause error) {
	r.dropped = append(r.dropped, departure{rank: c.Rank, cause: cause})
	t.decideIfPossible(r, nil)
	t.effects.Finish(c, r.outcomeFor(c, cause))
}

// afterChange follows every change to a round. r may be gone afterwards.
func (t *Table) afterChange(r *round) {
	ks, s := r.series, r.series.scope
	r.trackUnattended()
	t.forgetFinished(ks)
	t.boundUnattended(s, ks)
}

// Cancel withdraws a call, unless its round is decided. For an Open it
// withdraws the scope, also after the call has finished or before it arrives.
func (t *Table) Cancel(c *Call, cause error) {
	t.seatHeld()
	switch r := c.round; {
	case c.Kind == Open:
		t.withdraw(c, cause)
	case c.Kind == Accept, c.From == AnySender:
		t.stopAccepting(func(waiting *Call) *Failure {
			if waiting != c {
				return nil
			}
			return &Failure{Rank: c.Rank, Cause: cause}
		})
	case r != nil:
		t.unseatCall(r, c)
		t.dropOut(r, c, cause)
		t.afterChange(r)
	}
}

// CutOff says that the cut-off of a quorum round's root has passed.
func (t *Table) CutOff(c *Call) {
	t.seatHeld()
	if r := c.round; r != nil {
		r.cutOff = true
		t.decideIfPossible(r, c)
		t.afterChange(r)
	}
}

// NeedsTick reports whether any waiting call is under the group's timeout.
func (t *Table) NeedsTick() bool { return t.timed > 0 || t.held.timed }

// Tick moves time on, and withdraws the calls that have waited too long.
func (t *Table) Tick() {
	t.seatHeld()
	t.ticks++
	// One cancel finishes other calls too, and their owners may reuse them at
	// once. So note seats rather than calls.
	type place struct {
		r    *round
		seat int
	}
	var expired []place
	for _, r := range t.open {
		for seat, c := range r.calls {
			if c != nil && c.Timed && c.expiresAt <= t.ticks {
				expired = append(expired, place{r, seat})
			}
		}
	}
	for _, p := range expired {
		if c := p.r.calls[p.seat]; c != nil {
			t.Cancel(c, ErrTimeout)
		}
	}
}

// Close fails whatever waits with cause, and later calls with refusal.
func (t *Table) Close(cause, refusal error) {
	t.seatHeld()
	t.closed = refusal
	for len(t.open) > 0 {
		t.fail(t.open[0], Nobody, cause)
	}
	t.stopAccepting(func(*Call) *Failure { return &Failure{Rank: Nobody, Cause: cause} })
	for _, s := range t.openedScopes() {
		t.interrupt(s, cause)
		t.end(s)
	}
}
