package netround

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// receiveAny takes a receive from any rank. It sends nothing until it has a sender.
func (s *scope) receiveAny(c *round.Call) {
	cause := cmp.Or(c.Invalid, c.Withdrawn, s.world.Admit())
	if cause == nil && s.live.Len()+s.accepts >= round.MaxPending {
		cause = round.ErrTooManyCalls
	}
	if cause != nil {
		s.world.Finish(c, &round.Failure{Rank: c.Rank, Cause: cause})
		return
	}
	for sender := range s.matcher.Senders(s.rank, c.Key) {
		if from := s.placeOf(s.members, sender); from >= 0 {
			c.From = from
			s.takeTurn(c)
			return
		}
	}
	if f := s.receiveFailure(c); f != nil {
		s.world.Finish(c, f)
		return
	}
	c.State, s.accepting = s, append(s.accepting, c)
	s.accepts++
	s.awaitSenders(c)
}

// awaitSenders names the ranks whose message could end a call that waits outside the rounds.
func (s *scope) awaitSenders(c *round.Call) {
	if c.From != round.AnySender {
		s.world.Await(s.members[c.From])
		s.watch(s.members[c.From])
		return
	}
	for _, rank := range s.members {
		s.world.Await(rank)
		s.watch(rank)
	}
}

// noteEarlySend lists x, which a message from its sender has just begun. A receive
// from any rank that waits for such a send then takes its turn.
func (s *scope) noteEarlySend(x *exchange) {
	id := &x.series.key.SeriesID
	s.matcher.Add(&x.early, id)
	i := slices.IndexFunc(s.accepting, func(c *round.Call) bool { return c.From == round.AnySender && c.Key == id.Key })
	if i < 0 || id.To != s.rank {
		return
	}
	if c, from := s.accepting[i], s.placeOf(s.members, id.From); from >= 0 {
		s.accepting = slices.Delete(s.accepting, i, i+1)
		s.accepts--
		c.State, c.From = nil, from
		s.takeTurn(c)
	}
}

// reconsiderReceives follows the news that a rank cannot send.
func (s *scope) reconsiderReceives() {
	for _, c := range slices.Clone(s.accepting) {
		if c.From != round.AnySender {
			continue
		}
		if f := s.receiveFailure(c); f != nil {
			s.stopAccepting(func(waiting *round.Call) bool { return waiting == c }, f)
		}
	}
}

// receiveFailure returns why a receive from any rank waits in vain, or nil.
func (s *scope) receiveFailure(c *round.Call) *round.Failure {
	return s.matcher.Failure(c, len(s.members), func(yield func(round.Absence) bool) { s.absences(c, yield) })
}

// absences visits the members that have departed, or are silent or idle, by their places.
func (s *scope) absences(c *round.Call, yield func(round.Absence) bool) {
	visit := func(rank int, cause error, final bool) bool {
		place := s.placeOf(s.members, rank)
		return place < 0 || yield(round.Absence{Rank: place, Cause: cause, Final: final})
	}
	for _, d := range s.departures {
		if !visit(d.rank, d.cause, d.final) {
			return
		}
	}
	for _, d := range s.idleFor(c) {
		if s.departureOf(d.rank) == nil && s.silence(d.rank) == nil && !visit(d.rank, d.cause, true) {
			return
		}
	}
	silent := slices.AppendSeq(slices.Collect(maps.Keys(s.silent)), maps.Keys(s.quit))
	slices.Sort(silent)
	for _, rank := range slices.Compact(silent) {
		if d := s.departureOf(rank); (d == nil || !d.final) && !visit(rank, s.silence(rank), true) {
			return
		}
	}
}
