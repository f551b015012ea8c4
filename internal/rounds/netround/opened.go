package netround

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

const (
	// maxOpenPayloadBytes bounds the payloads of the scopes that one rank has open, since
	// every peer may have to hold them.
	maxOpenPayloadBytes = 32 << 20
	// maxBacklog is how much may wait to be sent to a rank before new scopes leave it out.
	// It is more than the open scopes and rounds of a rank can send ahead.
	maxBacklog = 64 << 20
)

var errNotReading = errs.New(errs.Unavailable, "it fell behind: more than %d bytes wait for its process to read them", maxBacklog)

// An openedScope is what a scope has for the sake of Run, Open and Accept.
type openedScope struct {
	holder      any    // that of the call by which this rank got in
	holders     *int   // how many of this process's ranks are in it, if the process began it
	payload     []byte // of an Open, until it is accepted or left
	deadline    time.Time
	interrupted error
	withdrawn   bool            // by its opener
	abandonedAt *list.Element   // at a member, in endpoint.abandoned
	lingers     []*list.Element // at the opener, by place, in endpoint.lingering
	answered    []int           // the contributors to this rank's last quorum

	invites   []*scope      // opened in this scope and not yet accepted, oldest first
	accepting []*round.Call // Accepts and receives from any rank that wait, oldest first
}

func (s *scope) openedBy(rank int) bool { return s.id.kind == openScope && s.id.origin == rank }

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
	case s.counted >= s.Limits.Scopes:
		cause = round.TooManyScopes(s.Limits.Scopes)
	case s.payloadBytes+len(c.Payload) > maxOpenPayloadBytes:
		cause = errs.New(errs.ResourceExhausted, "the payloads of this rank's open scopes would pass %d bytes", maxOpenPayloadBytes)
	}
	if cause != nil {
		s.world.Finish(c, &round.Failure{Rank: round.Nobody, Cause: cause})
		return
	}
	members := s.members
	if c.Among != nil {
		members = make([]int, len(c.Among))
		for i, place := range c.Among {
			members[i] = s.members[place]
		}
	}
	s.serial++
	child := s.scope(scopeID{kind: openScope, origin: s.rank, serial: s.serial})
	child.enterUnder(s, members)
	m := child.message(openMessage)
	space := m.payload
	m.parent, m.payload, m.deadline, m.ranks = s.id, c.Payload, c.Deadline, child.listedMembers()
	child.leaveOutSlowReaders(m)
	child.payload, child.holders, c.State = c.Payload, new(1), child
	s.counted++
	s.payloadBytes += len(c.Payload)
	c.Payload = nil
	child.tellOtherMembers(m)
	m.payload = space
	m.recycle()
	child.admit(c)
}

// leaveOutSlowReaders bounds what waits for a process that is frozen. The invitation
// has the complement of each such rank.
func (s *scope) leaveOutSlowReaders(invitation *Message) {
	listed := false
	for place, rank := range s.members {
		d := s.parent.departureOf(rank)
		if (d == nil || d.cause != errNotReading) && (s.endpointOf(rank) != nil || s.world.Backlog(rank) <= maxBacklog) {
			continue
		}
		if !listed {
			invitation.ranks, listed = slices.Clone(s.members), true
		}
		invitation.ranks[place] = ^rank
		s.leaveOut(rank)
		s.world.FellBehind(rank, errNotReading)
	}
}

func (s *scope) leaveOut(rank int) {
	s.depart(&departure{rank: rank, cause: errNotReading, final: true})
	s.gone.Set(rank, true)
}

func (s *scope) admit(c *round.Call) {
	s.holder = c.Holder
	c.NewScope, c.NewRank, c.NewSize = s, s.self, len(s.members)
	c.Members, c.Opener = s.members, s.placeOf(s.members, s.id.origin)
	s.world.Finish(c, nil)
}

// invited enters at once, so that this rank can leave a scope that it never accepts.
func (s *scope) invited(m *Message) {
	members, leftOut := slices.Clone(m.ranks), []int(nil)
	for place, rank := range members {
		if rank < 0 {
			members[place], leftOut = ^rank, append(leftOut, ^rank)
		}
	}
	outside := slices.ContainsFunc(members, func(rank int) bool { return rank >= s.size })
	if members == nil {
		members = s.everyone
	}
	if !s.openedBy(m.From) || s.members != nil || outside || s.placeOf(members, s.rank) < 0 || s.placeOf(members, m.From) < 0 || m.parent == s.id {
		return
	}
	if s.lastOpened == nil {
		s.lastOpened = map[int]uint64{}
	}
	s.payload, s.deadline, s.lastOpened[m.From] = slices.Clone(m.payload), m.deadline, s.id.serial
	for _, rank := range leftOut {
		s.leaveOut(rank)
	}
	if out, cause := s.isOutOf(m.parent); out {
		s.enter(members, nil)
		s.leave(cause)
		return
	}
	parent := s.scope(m.parent)
	if s.enterUnder(parent, members); s.left == nil {
		parent.invites = append(parent.invites, s)
		parent.matchInvites()
	}
}

// isOutOf reports whether this rank has left or declined a scope that it keeps no more, and why.
func (e *endpoint) isOutOf(id scopeID) (out bool, cause error) {
	switch {
	case e.isPast(id):
		return true, e.leaveOf(id).cause
	case e.hasDeclined(id):
		return true, e.whyDeclined(id)
	}
	return false, nil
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
	s.awaitSenders(c)
	s.matchInvites()
	cause = s.silence(s.members[opener])
	if d := s.departureOf(s.members[opener]); d != nil && d.final {
		cause = d.cause
	}
	if cause != nil {
		s.stopAccepting(func(c *round.Call) bool { return c.From == opener }, &round.Failure{Rank: opener, Cause: cause})
	}
	s.stopAcceptingFromIdle()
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
		c.State, c.Payload, c.Deadline = nil, child.takePayload(), child.deadline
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

// withdraw spreads the opener's cancel, which may come after it has left. If it leaves
// now, with no call open, one message says both.
func (s *scope) withdraw(cause error, leaving bool) {
	if s.withdrawn || s.interrupted != nil || s.ended {
		return
	}
	s.withdrawn = true
	s.interrupt(cause)
	if leaving && len(s.calls) == 0 {
		s.leaveBy(withdrawMessage, cause)
		return
	}
	m := s.message(withdrawMessage)
	m.cause = cause
	s.tellOtherMembers(m)
	s.endIfDone()
}

func (s *scope) receiveWithdrawal(m *Message) {
	s.withdrawn = true
	if s.interrupt(m.cause); m.flag {
		s.memberLeft(m)
	}
	s.cancelPart(m.cause)
}

// cancelPart cancels this rank's part, or leaves if it has not accepted.
func (s *scope) cancelPart(cause error) {
	if s.interrupt(cause); s.holder == nil {
		s.leave(cause)
	}
}
