package round

import (
	"cmp"
	"slices"
)

// An openedScope is what a scope begun by Run or Open has beyond its rounds.
type openedScope struct {
	first     *Call   // the Run or Open
	holders   []*Call // the call by which each rank got in, or nil
	withdrawn bool
	ended     bool
}

func (o *openedScope) openedBy(rank int) bool { return o.first.Kind == Open && o.first.Rank == rank }

func (t *Table) begin(parent *Scope, c *Call) {
	cause := cmp.Or(c.Invalid, c.Withdrawn)
	if cause == nil && len(t.openedScopes) >= t.scopeLimit {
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
	s.opened = &openedScope{first: c, holders: make([]*Call, s.size)}
	t.openedScopes = append(t.openedScopes, s)
	t.admit(s, c)
	t.inherit(s)

	t.accepts = slices.DeleteFunc(t.accepts, func(waiting *Call) bool {
		accepted := s.canBeAcceptedBy(waiting)
		if accepted {
			t.pending--
			t.admit(s, waiting)
		}
		return accepted
	})
}

func (t *Table) admit(s *Scope, c *Call) {
	c.NewScope, c.NewRank, c.NewSize = s, c.Rank, s.size
	if first := s.opened.first; c != first {
		c.Payload, c.Deadline = first.Payload, first.Deadline
	}
	s.opened.holders[c.Rank] = c
	t.effects.Finish(c, nil)
}

// canBeAcceptedBy reports whether the Accept c may take s. A rank that is out of step
// may, since only from inside can it resync or leave.
func (s *Scope) canBeAcceptedBy(c *Call) bool {
	if s.parent != c.Scope || !s.opened.openedBy(c.From) || s.opened.holders[c.Rank] != nil {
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
	if i := slices.IndexFunc(t.openedScopes, func(s *Scope) bool { return s.canBeAcceptedBy(c) }); i >= 0 {
		t.admit(t.openedScopes[i], c)
		return
	}
	switch d := parent.departureOf(c.From); {
	case d != nil && d.final:
		t.effects.Finish(c, d.failure())
	case t.pending >= MaxPending:
		t.effects.Finish(c, &Failure{Rank: c.Rank, Cause: ErrTooManyCalls})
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
	if s.opened.withdrawn || s.opened.ended {
		return
	}
	s.opened.withdrawn = true
	t.interrupt(s, cause)
	for rank, holder := range s.opened.holders {
		if holder == nil {
			t.depart(s, &departure{rank: rank, cause: cause, final: true})
		}
	}
}

func (t *Table) interrupt(s *Scope, cause error) {
	for _, holder := range s.opened.holders {
		if holder != nil {
			t.effects.Interrupt(holder, cause)
		}
	}
}

func (t *Table) end(s *Scope) {
	if s.opened.ended {
		return
	}
	s.opened.ended = true
	t.openedScopes = slices.DeleteFunc(t.openedScopes, func(other *Scope) bool { return other == s })
	t.effects.Release(s.opened.first)
}
