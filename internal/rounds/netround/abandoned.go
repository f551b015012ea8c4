package netround

import (
	"container/list"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// abandonedScopes are those that one opener has left, and one member has not. Both ranks
// keep such a list for each other, so that a slow member costs no other anything.
type abandonedScopes struct {
	list.List        // oldest first
	payloadBytes int // of those that this rank has yet to accept
}

// abandonedWith returns the list that lists has for a peer.
func abandonedWith(lists *map[int]*abandonedScopes, peer int) *abandonedScopes {
	all := (*lists)[peer]
	if all == nil {
		if all = new(abandonedScopes); *lists == nil {
			*lists = map[int]*abandonedScopes{}
		}
		(*lists)[peer] = all
	}
	return all
}

// abandon follows the opener's leaving s, and keeps the lists within their bounds.
func (s *scope) abandon() {
	switch {
	case s.ended || s.members == nil:
	case s.openedBy(s.rank):
		s.listLingerers()
	case s.abandonedAt == nil && s.left == nil && (!s.withdrawn || s.holder != nil):
		s.listAbandoned()
	}
}

// listLingerers is for the opener, which keeps s so that it can still withdraw it.
func (s *scope) listLingerers() {
	if s.lingers != nil {
		return
	}
	s.lingers = make([]*list.Element, len(s.members))
	for place, rank := range s.members {
		if s.hasEnded(rank) {
			continue
		}
		all := abandonedWith(&s.lingering, rank)
		if s.lingers[place] = all.PushBack(s); all.Len() > s.Limits.Abandoned {
			s.world.FellBehind(rank, round.ErrFellBehind)
			all.Front().Value.(*scope).memberGone(rank) // which puts itself out, when it runs
		}
	}
}

func (s *scope) unlistLingerer(place int) {
	if place >= 0 && s.lingers != nil && s.lingers[place] != nil {
		s.lingering[s.members[place]].Remove(s.lingers[place])
		s.lingers[place] = nil
	}
}

func (s *scope) listAbandoned() {
	all := abandonedWith(&s.abandoned, s.id.origin)
	s.abandonedAt = all.PushBack(s)
	all.payloadBytes += len(s.payload)
	if all.Len() > s.Limits.Abandoned {
		all.Front().Value.(*scope).evict()
	}
	for e := all.Front(); e != nil && all.payloadBytes > maxOpenPayloadBytes; {
		oldest := e.Value.(*scope)
		if e = e.Next(); oldest.holder == nil {
			oldest.evict()
		}
	}
}

// takePayload leaves s without it.
func (s *scope) takePayload() (payload []byte) {
	payload, s.payload = s.payload, nil
	if s.abandonedAt != nil {
		s.abandoned[s.id.origin].payloadBytes -= len(payload)
	}
	return payload
}

func (s *scope) unlistAbandoned() {
	for place := range s.lingers {
		s.unlistLingerer(place)
	}
	if s.abandonedAt != nil {
		s.takePayload()
		s.abandoned[s.id.origin].Remove(s.abandonedAt)
		s.abandonedAt = nil
	}
}

func (s *scope) evict() {
	s.world.FellBehind(s.rank, round.ErrFellBehind)
	s.interrupt(round.ErrFellBehind)
	s.leave(round.ErrFellBehind)
}
