package round

import (
	"cmp"
	"slices"
)

// A session is what a scope begun by Run or Open has beyond its rounds.
type session struct {
	first     *Call   // the Run or Open
	holders   []*Call // the call by which each rank got in, or nil
	withdrawn bool
	ended     bool
}

func (se *session) openedBy(rank int) bool { return se.first.Kind == Open && se.first.Rank == rank }

func (t *Table) begin(parent *Scope, c *Call) {
	cause := cmp.Or(c.Invalid, c.Withdrawn)
	if cause == nil && len(t.sessions) >= t.scopeLimit {
		cause = TooManyScopes(t.scopeLimit)
	}
	if cause != nil {
		t.effects.Finish(c, &Failure{Rank: Nobody, Cause: cause})
		return
	}
	s := NewScope(parent.size)
	if c.Kind == Open {
		s = parent.child(parent.size, nil)
	}
	s.session = &session{first: c, holders: make([]*Call, s.size)}
	t.sessions = append(t.sessions, s)
	t.admit(s, c)
	t.inherit(s)

	t.accepts = slices.DeleteFunc(t.accepts, func(waiting *Call) bool {
		invited := s.invites(waiting)
		if invited {
			t.pending--
			t.admit(s, waiting)
		}
		return invited
	})
}

func (t *Table) admit(s *Scope, c *Call) {
	c.NewScope, c.NewRank, c.NewSize = s, c.Rank, s.size
	if first := s.session.first; c != first {
		c.Payload, c.Deadline = first.Payload, first.Deadline
	}
	s.session.holders[c.Rank] = c
	t.effects.Finish(c, nil)
}

// invites reports whether the Accept c may take s. A rank that is out of step
// may, since only from inside can it resync or leave.
func (s *Scope) invites(c *Call) bool {
	if s.parent != c.Scope || !s.session.openedBy(c.From) || s.session.holders[c.Rank] != nil {
		return false
	}
	d := s.departureOf(c.Rank)
	return d == nil || !d.final
}

func (t *Table) accept(parent *Scope, c *Call) {
	if cause := cmp.Or(c.Invalid, c.Withdrawn); cause != nil {
		t.effects.Finish(c, &Failure{Rank: c.Rank, Cause: cause})
		return
	}
	if i := slices.IndexFunc(t.sessions, func(s *Scope) bool { return s.invites(c) }); i >= 0 {
		t.admit(t.sessions[i], c)
		return
	}
	switch d := parent.departureOf(c.From); {
	case d != nil && d.final:
		t.effects.Finish(c, d.failure())
	case t.pending >= MaxPending:
		t.effects.Finish(c, &Failure{Rank: c.Rank, Cause: ErrCrowded})
	default:
		t.pending++
		t.accepts = append(t.accepts, c)
	}
}

// stopAccepting fails each waiting Accept for which why returns a failure.
func (t *Table) stopAccepting(why func(*Call) *Failure) {
	t.accepts = slices.DeleteFunc(t.accepts, func(c *Call) bool {
		f := why(c)
		if f != nil {
			t.pending--
			t.effects.Finish(c, f)
		}
		return f != nil
	})
}

// withdraw spreads an opener's cancel. Ranks that have not accepted never will.
func (t *Table) withdraw(open *Call, cause error) {
	s, begun := open.NewScope.(*Scope)
	if !begun {
		open.Withdrawn = cause
		return
	}
	if s.session.withdrawn || s.session.ended {
		return
	}
	s.session.withdrawn = true
	t.interrupt(s, cause)
	for rank, holder := range s.session.holders {
		if holder == nil {
			t.depart(s, &departure{rank: rank, cause: cause, final: true})
		}
	}
}

func (t *Table) interrupt(s *Scope, cause error) {
	for _, holder := range s.session.holders {
		if holder != nil {
			t.effects.Interrupt(holder, cause)
		}
	}
}

func (t *Table) end(s *Scope) {
	if s.session.ended {
		return
	}
	s.session.ended = true
	t.sessions = slices.DeleteFunc(t.sessions, func(other *Scope) bool { return other == s })
	t.effects.Release(s.session.first)
}
