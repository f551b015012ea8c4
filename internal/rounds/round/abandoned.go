package round

import "container/list"

// A lingerer is a rank that has yet to leave a scope which its opener has left.
type lingerer struct {
	scope *Scope
	rank  int
}

// key has ranks of the group. Each pair has a list of its own, so that a slow rank
// costs no other anything.
func (l lingerer) key() invitee {
	return invitee{l.scope.inGroup(l.rank), l.scope.inGroup(l.scope.opened.opener)}
}

// abandon follows the opener's leaving s, and keeps each list within its bound.
func (t *Table) abandon(s *Scope) {
	o := s.opened
	t.counted.Remove(o.listed)
	o.listed, o.lingers = t.abandoned.PushBack(s), make([]*list.Element, s.size)
	if t.lingering == nil {
		t.lingering = map[invitee]*list.List{}
	}
	for rank := range s.size {
		if s.hasLeft(rank) {
			continue
		}
		l := lingerer{s, rank}
		all := t.lingering[l.key()]
		if all == nil {
			all = list.New()
			t.lingering[l.key()] = all
		}
		if o.lingers[rank] = all.PushBack(l); all.Len() > t.limits.Abandoned {
			t.evict(all.Front().Value.(lingerer))
		}
	}
}

func (t *Table) stopLingering(s *Scope, rank int) {
	o := s.opened
	if o.lingers == nil || o.lingers[rank] == nil {
		return
	}
	key := lingerer{s, rank}.key()
	all := t.lingering[key]
	all.Remove(o.lingers[rank])
	if o.lingers[rank] = nil; all.Len() == 0 {
		delete(t.lingering, key)
	}
}

func (t *Table) evict(l lingerer) {
	if holder := l.scope.opened.holders[l.rank]; holder != nil {
		t.effects.Interrupt(holder, ErrFellBehind)
	}
	t.effects.FellBehind(l.scope.inGroup(l.rank), ErrFellBehind)
	t.depart(l.scope, &departure{rank: l.rank, cause: ErrFellBehind, final: true})
}
