package netround

import (
	"cmp"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// maxOpenPayloadBytes bounds the payloads of the scopes that one rank has open, since
// every peer may have to hold them.
const maxOpenPayloadBytes = 32 << 20

// An openedScope is what a scope has for the sake of Run, Open and Accept.
type openedScope struct {
	holder      *round.Call // by which this rank got in
	holders     *int        // how many of this process's ranks hold the scope's place under the limit
	invitation  *Message    // set if the scope was opened
	interrupted error

	invites   []*scope      // opened in this scope and not yet accepted, oldest first
	accepting []*round.Call // Accepts and receives from any rank that wait, oldest first
}

func (s *scope) openedBy(rank int) bool { return s.invitation != nil && s.invitation.From == rank }

// beginRun always takes its turn, or the processes' later Runs would not meet.
func (m *Machine) beginRun(c *round.Call) {
	m.runs++
	handle := new(ProcessScope)
	m.enterAll(handle, scopeID{kind: runScope, serial: m.runs})
	cause := c.Withdrawn
	switch {
	case m.refusal != nil:
		cause = m.refusal.Cause
	case cause == nil && m.openedScopes >= m.ScopeLimit:
		cause = round.TooManyScopes(m.ScopeLimit)
	}
	if cause != nil {
		for _, s := range handle.scopes {
			s.leave(cause)
		}
		m.world.Finish(c, &round.Failure{Rank: round.Nobody, Cause: cause})
		return
	}
	m.openedScopes++
	holders := len(handle.scopes)
	for _, s := range handle.scopes {
		s.holder, s.holders = c, &holders
		s.announceLag()
		if s.interrupted != nil {
			m.world.Interrupt(c, s.interrupted)
		}
	}
	c.NewScope = handle
	m.world.Finish(c, nil)
}

// release gives back the place of a scope that has ended.
func (s *scope) release() {
	if s.holders == nil {
		return
	}
	if s.invitation != nil {
		s.payloadBytes -= len(s.invitation.payload)
	}
	if *s.holders--; *s.holders == 0 {
		s.openedScopes--
		s.world.Release(s.holder)
	}
	s.holders = nil
}

// enterUnder enters a scope that this rank leaves when it leaves parent.
func (s *scope) enterUnder(parent *scope, members []int) {
	s.enter(members, parent)
	s.announceLag()
	if parent.left != nil {
		s.leave(parent.left.Cause)
	}
}

func (s *scope) open(c *round.Call) {
	cause := cmp.Or(c.Withdrawn, s.world.Admit())
	switch {
	case cause != nil:
	case s.openedScopes >= s.ScopeLimit:
		cause = round.TooManyScopes(s.ScopeLimit)
	case s.entered >= MaxScopes:
		cause = errTooManyScopes
	case s.payloadBytes+len(c.Payload) > maxOpenPayloadBytes:
		cause = errs.New(errs.ResourceExhausted, "the payloads of this rank's open scopes would pass %d bytes", maxOpenPayloadBytes)
	}
	if cause != nil {
		s.world.Finish(c, &round.Failure{Rank: round.Nobody, Cause: cause})
		return
	}
	s.serial++
	child := s.scope(scopeID{kind: ownedScope, origin: s.rank, serial: s.serial})
	child.enterUnder(s, s.members)
	m := child.message(openMessage)
	m.parent, m.payload, m.deadline = s.id, c.Payload, c.Deadline
	if s.id.kind == ownedScope {
		m.ranks = s.members
	}
	child.invitation, child.holders, c.State = m, new(1), child
	s.openedScopes++
	s.payloadBytes += len(c.Payload)
	for _, rank := range s.members {
		if rank != s.rank {
			s.send(m, rank)
		}
	}
	child.admit(c)
}

func (s *scope) admit(c *round.Call) {
	s.holder = c
	c.NewScope, c.NewRank, c.NewSize = s, s.self, len(s.members)
	s.world.Finish(c, nil)
}

// invited enters at once, so that this rank can leave a scope that it never accepts.
func (s *scope) invited(m *Message) {
	members := m.ranks
	if members == nil {
		members = s.everyone
	}
	outside := func(rank int) bool { return rank < 0 || rank >= s.size }
	if s.members != nil || s.placeOf(members, s.rank) < 0 || slices.ContainsFunc(m.ranks, outside) || m.parent == s.id {
		return
	}
	parent := s.scope(m.parent)
	s.invitation = m
	s.enterUnder(parent, members)
	if s.left == nil {
		parent.invites = append(parent.invites, s)
		parent.matchInvites()
	}
}

func (s *scope) accept(c *round.Call) {
	cause := cmp.Or(c.Invalid, c.Withdrawn)
	if cause == nil && s.live.Len()+s.accepts >= round.MaxPending {
		cause = round.ErrTooManyCalls
	}
	if cause != nil {
		s.world.Finish(c, &round.Failure{Rank: c.Rank, Cause: cause})
		return
	}
	opener := c.From // c may be finished below
	c.State, s.accepting = s, append(s.accepting, c)
	s.accepts++
	s.world.Await(s.members[opener])
	s.matchInvites()
	cause = s.silent[s.members[opener]]
	if d := s.departureOf(s.members[opener]); d != nil && d.final {
		cause = d.cause
	}
	if cause != nil {
		s.stopAccepting(func(c *round.Call) bool { return c.From == opener }, &round.Failure{Rank: opener, Cause: cause})
	}
}

func (s *scope) matchInvites() {
	s.accepting = slices.DeleteFunc(s.accepting, func(c *round.Call) bool {
		if c.Kind != round.Accept {
			return false
		}
		i := slices.IndexFunc(s.invites, func(child *scope) bool { return child.openedBy(s.members[c.From]) })
		if i < 0 {
			return false
		}
		child := s.invites[i]
		s.invites = slices.Delete(s.invites, i, i+1)
		s.accepts--
		c.State, c.Payload, c.Deadline = nil, child.invitation.payload, child.invitation.deadline
		child.admit(c)
		return true
	})
}

func (s *scope) stopAccepting(which func(*round.Call) bool, f *round.Failure) {
	s.accepting = slices.DeleteFunc(s.accepting, func(c *round.Call) bool {
		stop := which(c)
		if stop {
			s.accepts--
			c.State = nil
			s.world.Finish(c, f)
		}
		return stop
	})
}

// withdraw spreads the opener's cancel. It may come after the opener's last
// message, so a member that has forgotten the scope does not learn it anew.
func (s *scope) withdraw(cause error) {
	if s.interrupted == nil && !s.ended {
		m := s.message(withdrawMessage)
		m.cause = cause
		s.tellMembers(m)
	}
}

// withdrawnByOpener cancels this rank's part, or leaves if it has not accepted.
func (s *scope) withdrawnByOpener(cause error) {
	s.interrupt(cause)
	if s.holder == nil && s.parent != nil {
		s.parent.invites = slices.DeleteFunc(s.parent.invites, func(child *scope) bool { return child == s })
		s.leave(cause)
	}
}

func (s *scope) interrupt(cause error) {
	if s.interrupted != nil {
		return
	}
	s.interrupted = cause
	if s.holder != nil {
		s.world.Interrupt(s.holder, cause)
	}
}
