package round

import "math/bits"

// maxHeld is the size of the largest scope whose calls are held.
const maxHeld = 64

// A heldRound is a plain list of the calls of one ordinary round, used for as long
// as nothing else happens. Most rounds end that way, and pass one cache line between
// the cores where a keySeries and a round would pass a dozen. Any other event first
// gives the calls their seats in a full record, so holding them changes no outcome.
type heldRound struct {
	scope       *Scope
	come        uint64 // a bit for each rank
	first, last uint8  // ranks, by arrival
	timed       bool
	calls       [maxHeld]*Call // by rank
}

// ordinary reports whether c's round needs only that all come and agree.
func (c *Call) ordinary() bool {
	return c.Kind.holdable() && c.Key == "" && c.Quorum == 0 && c.Invalid == nil && c.Withdrawn == nil
}

// canHoldIn reports whether a keyless call in s would begin a series, and wait.
func (t *Table) canHoldIn(s *Scope) bool {
	t.inherit(s)
	return s.size <= maxHeld && s.keyless == nil && len(s.departures) == 0 && s.aborted == nil &&
		t.closed == nil && t.pending < MaxPending
}

// hold reports whether it has taken c.
func (t *Table) hold(s *Scope, c *Call) bool {
	h := &t.held
	switch {
	case !c.ordinary():
		return false
	case h.come == 0:
		if !t.canHoldIn(s) {
			return false
		}
		h.scope, h.first = s, uint8(c.Rank)
	case h.scope != s || h.calls[c.Rank] != nil || c.Desc != h.calls[h.first].Desc:
		return false
	}
	h.calls[c.Rank], h.last = c, uint8(c.Rank)
	h.come |= 1 << c.Rank
	h.timed = h.timed || c.Timed
	if bits.OnesCount64(h.come) < s.size {
		return true
	}
	calls := h.calls[:s.size]
	for _, come := range calls {
		come.Last = c.Rank
	}
	t.effects.Commit(calls, c)
	h.empty()
	return true
}

func (h *heldRound) empty() {
	for ; h.come != 0; h.come &= h.come - 1 {
		h.calls[bits.TrailingZeros64(h.come)] = nil
	}
	h.scope, h.timed = nil, false
}

// seatHeld begins every event but the arrival of a call that is held.
func (t *Table) seatHeld() {
	h := &t.held
	if h.come == 0 {
		return
	}
	// A round remembers only who came first and last.
	t.takeTurn(h.scope, h.calls[h.first])
	for others := h.come &^ (1<<h.first | 1<<h.last); others != 0; others &= others - 1 {
		t.takeTurn(h.scope, h.calls[bits.TrailingZeros64(others)])
	}
	if h.last != h.first {
		t.takeTurn(h.scope, h.calls[h.last])
	}
	h.empty()
}
