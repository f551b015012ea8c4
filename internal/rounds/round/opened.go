package round

import (
	"cmp"
	"container/list"
	"slices"
)

// An openedScope is what a scope begun by Run or Open has beyond its rounds.
type openedScope struct {
	first     *Call           // the Run or Open
	opener    int             // in the scope, or Nobody in a Run
	holders   []any           // that of the call by which each rank got in, or nil
	invites   []*list.Element // by rank, until it accepts or leaves; nil if all were waiting
	listed    *list.Element   // in Table.counted or Table.abandoned, until it ends
	lingers   []*list.Element // by rank, in Table.lingering; nil until the opener has left
	withdrawn bool
}

// An invitee is a rank of some scope, and another whose Opens it may accept.
type invitee struct{ rank, opener int }

func (t *Table) begin(parent *Scope, c *Call) {
	cause := cmp.Or(c.Invalid, c.Withdrawn)
	if cause == nil && t.counted.Len() >= t.limits.Scopes {
		cause = TooManyScopes(t.limits.Scopes)
	}
	if cause != nil {
		t.effects.Finish(c, &Failure{Rank: Nobody, Cause: cause})
		return
	}
	s, opener := NewScope(parent.size), Nobody
	if c.Kind == Open {
		s = parent.child(cmp.Or(len(c.Among), parent.size), c.Among)
		opener = s.placeOf(c.Rank)
	}
	s.opened = &openedScope{first: c, opener: opener, holders: make([]any, s.size), listed: t.counted.PushBack(s)}
	t.admit(s, c)
	t.inherit(s)
	if c.Kind == Open {
		t.invite(s)
	}
}

// invite admits the ranks that wait in an Accept, and keeps s for the others.
func (t *Table) invite(s *Scope) {
	o, parent := s.opened, s.parent
	awaited := func(rank int) bool {
		return rank >= 0 && o.holders[rank] == nil && !s.hasLeft(rank) // from inside, one that is out of step can resync
	}
	t.accepts = slices.DeleteFunc(t.accepts, func(c *Call) bool {
		accepted := c.Scope == parent && c.From == o.first.Rank && awaited(s.placeOf(c.Rank))
		if accepted {
			t.pending--
			t.admit(s, c)
		}
		return accepted
	})
	for rank := range s.size {
		if !awaited(rank) {
			continue
		}
		if o.invites == nil {
			o.invites = make([]*list.Element, s.size)
		}
		if parent.invites == nil {
			parent.invites = map[invitee]*list.List{}
		}
		who := s.invitee(rank)
		if parent.invites[who] == nil {
			parent.invites[who] = list.New()
		}
		o.invites[rank] = parent.invites[who].PushBack(s)
	}
}

func (s *Scope) invitee(rank int) invitee { return invitee{s.inParent(rank), s.opened.first.Rank} }

// uninvite follows a rank's accepting s, or leaving it.
func (s *Scope) uninvite(rank int) {
	o := s.opened
	if o.invites == nil || o.invites[rank] == nil {
		return
	}
	who := s.invitee(rank)
	invites := s.parent.invites[who]
	invites.Remove(o.invites[rank])
	if o.invites[rank] = nil; invites.Len() == 0 {
		delete(s.parent.invites, who)
	}
}

func (t *Table) admit(s *Scope, c *Call) {
	o, rank := s.opened, s.placeOf(c.Rank)
	c.NewScope, c.NewRank, c.NewSize, c.Opener = s, rank, s.size, o.opener
	if c != o.first {
		c.Payload, c.Deadline = o.first.Payload, o.first.Deadline
	}
	o.holders[rank] = c.Holder
	s.uninvite(rank)
	t.effects.Finish(c, nil)
}

func (t *Table) accept(parent *Scope, c *Call) {
	if cause := cmp.Or(c.Invalid, c.Withdrawn); cause != nil {
		t.effects.Finish(c, &Failure{Rank: c.Rank, Cause: cause})
		return
	}
	if invites := parent.invites[invitee{c.Rank, c.From}]; invites != nil {
		t.admit(invites.Front().Value.(*Scope), c)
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
	if s.opened.withdrawn || s.opened.listed == nil {
		return
	}
	s.opened.withdrawn, open.Payload = true, nil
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

// leftOpened follows a rank's leaving a scope that Run or Open began.
func (t *Table) leftOpened(s *Scope, rank int) {
	o := s.opened
	s.uninvite(rank)
	t.stopLingering(s, rank)
	switch {
	case s.left == s.size:
		t.end(s)
	case rank == o.opener && o.listed != nil:
		t.abandon(s)
	}
}

func (t *Table) end(s *Scope) {
	switch o := s.opened; {
	case o.listed == nil:
		return
	case o.lingers != nil:
		t.abandoned.Remove(o.listed)
	default:
		t.counted.Remove(o.listed)
	}
	s.opened.listed = nil
	t.effects.Release(s.opened.first.Holder)
}

// openedScopes lists those that some rank has yet to leave.
func (t *Table) openedScopes() (scopes []*Scope) {
	for _, l := range [...]*list.List{&t.abandoned, &t.counted} {
		for e := l.Front(); e != nil; e = e.Next() {
			scopes = append(scopes, e.Value.(*Scope))
		}
	}
	return scopes
}
