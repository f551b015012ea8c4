package netround

import (
	"container/list"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/rounds/smallmap"
)

// MaxScopes bounds the runs, subgroups and streams that a rank has been in, and that
// some member has yet to leave.
const MaxScopes = 1 << 16

var errTooManyScopes = errs.New(errs.ResourceExhausted, "this rank is in %d runs, subgroups and bound streams that some rank has not left", MaxScopes)

// A scope is one rank's view of a set of rounds. It begins with the first message
// about it, which may come before the rank enters.
type scope struct {
	*endpoint
	id      scopeID
	members []int // nil until this rank enters
	self    int   // this rank's place in members
	layout  layout

	series     seriesMap
	unreported []*keySeries
	unattended map[*exchange]struct{} // rounds that ended before this rank came
	epoch      uint64
	calls      []*exchange // of this rank, that have not finished
	matcher    round.Matcher

	departures    []*departure
	gone          smallmap.Map[int, bool]
	lagging, left *round.Failure
	saidGone      bool
	ended         bool

	parent   *scope
	children list.List     // of scopes
	listed   *list.Element // among the parent's
	openedScope
	watches
}

func (e *endpoint) scope(id scopeID) *scope {
	s := e.scopes.Get(id)
	if s == nil {
		s = &scope{endpoint: e, id: id}
		for _, d := range e.absent {
			if s.knowsCalls(d) {
				s.departures = append(s.departures, d)
			}
		}
		e.scopes.Add(id, s)
	}
	return s
}

// knowsCalls reports whether this rank can tell which rounds of s an absent rank has
// come to. If not, it is only silent.
func (s *scope) knowsCalls(d *departure) bool { return d.total || !s.hidesLeaving(d.rank) }

func (s *scope) enter(members []int, parent *scope) {
	s.members, s.self = members, s.placeOf(members, s.rank)
	s.layout = s.layoutOf(members)
	if parent != nil {
		s.parent, s.listed = parent, parent.children.PushBack(s)
	}
	if s.id.kind == openScope { // their openers bound those
		return
	}
	if s.entered++; s.entered > MaxScopes {
		s.Fence(errTooManyScopes)
	}
}

// placeOf returns where rank is among members, or -1.
func (s *scope) placeOf(members []int, rank int) int {
	if rank >= 0 && rank < len(members) && members[rank] == rank {
		return rank
	}
	return slices.Index(members, rank)
}

func (s *scope) message(kind messageKind) *Message {
	return copyOf(&Message{kind: kind, From: s.rank, scope: s.id, epoch: s.epoch, rank: s.self})
}

// listedMembers returns the members as a message has them: nil if all ranks are.
func (s *scope) listedMembers() []int {
	if s.isEveryone(s.members) {
		return nil
	}
	return s.members
}

// tellMembers includes this rank, which then needs no case of its own.
func (s *scope) tellMembers(m *Message) {
	s.tellOtherMembers(m)
	s.send(m, s.rank)
}

func (s *scope) tellOtherMembers(m *Message) {
	parting := m.kind == leaveMessage || m.kind == withdrawMessage
	for place, rank := range s.members {
		if rank == s.rank || s.id.kind == openScope && s.gone.Get(rank) && rank != s.id.origin {
			continue
		}
		if parting { // a rank that has answered is seldom still at work
			_, m.canWait = slices.BinarySearch(s.answered, place)
		}
		s.send(m, rank)
	}
}

// deliver takes over a message from copyOf or Decode.
func (e *endpoint) deliver(m *Message) {
	kept := m.kind.has(aboutRound) // its round may recycle it at once
	if e.receive(m); !kept {
		m.recycle()
	}
}

func (e *endpoint) receive(m *Message) {
	if slices.ContainsFunc(e.absent, func(d *departure) bool { return d.rank == m.From && d.total }) {
		return // its scopes may be forgotten, and would come back for good
	}
	switch {
	case e.isPast(m.scope):
		e.answerForPast(m)
		return
	case m.kind == enteredMessage:
		e.memberEntered(m)
		return
	case e.hasDeclined(m.scope):
		return
	}
	s := e.scope(m.scope)
	if m.epoch > s.epoch {
		s.followResync(m.epoch)
	}
	switch m.kind {
	case countsMessage:
		s.applyCounts(m)
	case lagMessage:
		if s.applyCounts(m); m.epoch == s.epoch { // its count of resyncs holds in any epoch
			s.depart(&departure{rank: m.From, cause: m.cause})
		}
	case leaveMessage:
		s.memberLeft(m)
	case goneMessage:
		s.memberGone(m.From)
	case openMessage:
		s.invited(m)
	case withdrawMessage:
		if s.openedBy(m.From) && s.members != nil {
			s.receiveWithdrawal(m)
		}
	case watchMessage:
		s.watchedBy(m.From)
	case quitMessage:
		s.memberQuit(m.From)
	case workEndedMessage:
		e.workEnded(m)
	case lostMessage: // it counts only in a farewell
	case stepMessage, offerMessage, verdictMessage, dropMessage, failMessage, checkMessage, answerMessage, waitMessage:
		s.receiveForRound(m)
	}
}

// progressAll looks again at this rank's open calls in s.
func (s *scope) progressAll() {
	for _, x := range slices.Clone(s.calls) {
		x.progress()
	}
}
