package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A departure is a rank that rounds no longer wait for.
type departure struct {
	rank  int
	cause error
	final bool  // it has left; otherwise it is out of step until a resync
	total bool  // even the rounds that it came to cannot count on it
	loss  error // if it had left before it was lost: the cause for those rounds
	relay bool  // the other ranks may not have heard
}

// depart notes that a rank is out, and fails the rounds that needed it.
func (s *scope) depart(d *departure) {
	switch i := slices.IndexFunc(s.departures, func(old *departure) bool { return old.rank == d.rank }); {
	case i < 0:
		s.departures = append(s.departures, d)
	case !s.departures[i].final:
		s.departures[i] = d
	case d.total:
		first := *s.departures[i]
		first.total, first.loss = true, d.cause
		s.departures[i] = &first
	}
	if d.final {
		s.stopAcceptingFrom(d.rank, d.cause)
	}
	s.reconsiderReceives()
	s.progressAll()
	s.failDoomed()
}

func (s *scope) stopAcceptingFrom(rank int, cause error) {
	if len(s.accepting) == 0 {
		return
	}
	if place := s.placeOf(s.members, rank); place >= 0 {
		s.stopAccepting(func(c *round.Call) bool { return c.From == place }, &round.Failure{Rank: place, Cause: cause})
	}
}

func (s *scope) departureOf(rank int) *departure {
	for _, d := range s.departures {
		if d.rank == rank {
			return d
		}
	}
	return nil
}

// leave may come while started rounds are open. They go on.
func (s *scope) leave(cause error) { s.leaveBy(leaveMessage, cause) }

func (s *scope) leaveBy(kind messageKind, cause error) {
	if s.left != nil {
		return
	}
	s.left = &round.Failure{Rank: s.self, Cause: orLeft(cause)}
	s.stopAccepting(func(*round.Call) bool { return true }, s.left)
	s.forgetUnattended()
	s.invites = nil
	for e := s.children.Front(); e != nil; {
		child := e.Value.(*scope)
		e = e.Next() // before the child ends
		child.leave(cause)
	}
	m := s.message(kind)
	s.saidGone = len(s.calls) == 0
	m.counts, m.cause, m.flag = s.takeCounts(), cause, s.saidGone
	if s.id.kind == openScope {
		s.leaveOpened(m)
	} else {
		s.tellMembers(m)
	}
	m.recycle()
}

// leaveOpened tells as few as it can, so that a request costs messages in proportion to its ranks.
func (s *scope) leaveOpened(m *Message) {
	s.unlistAbandoned()
	if p := s.parent; p != nil && s.holder == nil {
		p.invites = slices.DeleteFunc(p.invites, func(child *scope) bool { return child == s })
	}
	switch opener := s.id.origin; {
	case opener == s.rank:
		s.counted--
		s.payloadBytes -= len(s.takePayload())
		if s.tellOtherMembers(m); s.withdrawn && s.saidGone {
			s.end()
		} else {
			s.send(m, s.rank)
		}
	case !s.saidGone: // its later messages are numbered from these counts
		s.tellMembers(m)
	default:
		if !s.withdrawn || !s.gone.Get(opener) {
			m.canWait = len(m.counts) > 0
			s.send(m, opener)
		}
		s.tellWatchers(m)
		s.end()
	}
}

func orLeft(cause error) error {
	if cause == nil {
		return round.ErrLeft
	}
	return cause
}

// callEnded follows each of this rank's calls.
func (s *scope) callEnded(x *exchange) {
	i := slices.Index(s.calls, x)
	if s.calls = slices.Delete(s.calls, i, i+1); len(s.calls) == 0 && s.left != nil {
		s.saidGone = true
		s.tellMembers(s.message(goneMessage))
	}
}

func (s *scope) memberLeft(m *Message) {
	if s.gone.Get(m.From) { // it has answered two questions
		return
	}
	s.applyCounts(m)
	toFew := s.id.kind == openScope && m.flag && m.From != s.id.origin && m.From != s.rank
	if m.cause != nil && s.id.kind == runScope {
		s.interrupt(m.cause)
	}
	s.depart(&departure{rank: m.From, cause: orLeft(m.cause), final: true, relay: toFew})
	if m.flag {
		s.memberGone(m.From)
	} else if s.openedBy(m.From) && m.From != s.rank {
		s.abandon()
	}
}

func (s *scope) memberGone(rank int) {
	if s.gone.Set(rank, true); s.lingers != nil {
		s.unlistLingerer(s.placeOf(s.members, rank))
	}
	if s.endIfDone(); s.openedBy(rank) {
		s.abandon()
	}
}

// hasEnded reports whether no more messages about s can come from a rank.
func (s *scope) hasEnded(rank int) bool { return s.gone.Get(rank) || s.silent[rank] != nil }

// endIfDone forgets s once this rank is gone and needs to hear no more. In an opened
// scope only the opener does, and only for as long as it may still withdraw.
func (s *scope) endIfDone() {
	if s.ended || !s.gone.Get(s.rank) {
		return
	}
	if s.id.kind != openScope || s.openedBy(s.rank) && !s.withdrawn {
		if s.gone.Len()+len(s.silent) < len(s.members) || slices.ContainsFunc(s.members, func(rank int) bool { return !s.hasEnded(rank) }) {
			return
		}
	}
	s.end()
}

func (s *scope) end() {
	s.ended, s.series = true, seriesMap{}
	s.scopes.Delete(s.id)
	if s.parent != nil {
		s.parent.children.Remove(s.listed)
	}
	if s.id.kind == openScope {
		s.unlistAbandoned()
	} else {
		s.entered--
	}
	s.release()
}
