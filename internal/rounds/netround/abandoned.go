package netround

import (
	"container/list"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// abandonedScopes are those of one opener that it has left, and that a rank still keeps:
// a member because it has not left, and the opener because some member has not. Each
// opener has a list of its own, so that one's slow members cost another nothing.
type abandonedScopes struct {
	list.List        // oldest first
	payloadBytes int // of those not yet accepted
}

// abandon follows the opener's leaving s, and keeps the list within its bounds.
func (s *scope) abandon() {
	if s.ended || s.withdrawn && s.holder == nil || s.members == nil || s.abandonedAt != nil || s.left != nil && !s.openedBy(s.rank) {
		return
	}
	all := s.abandoned[s.id.origin]
	if all == nil {
		if all = new(abandonedScopes); s.abandoned == nil {
			s.abandoned = map[int]*abandonedScopes{}
		}
		s.abandoned[s.id.origin] = all
	}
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
	if s.abandonedAt != nil {
		s.takePayload()
		s.abandoned[s.id.origin].Remove(s.abandonedAt)
		s.abandonedAt = nil
	}
}

func (s *scope) evict() {
	if !s.openedBy(s.rank) {
		s.world.FellBehind(s.rank, round.ErrFellBehind)
		s.interrupt(round.ErrFellBehind)
		s.leave(round.ErrFellBehind)
		return
	}
	for _, rank := range s.members {
		if !s.hasEnded(rank) {
			s.world.FellBehind(rank, round.ErrFellBehind)
		}
	}
	s.end()
}
