package netround

import (
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Ranks volunteer nothing that a round which goes well has no use for. A call that has
// waited for a while asks for the rest.

const (
	// askAfter is how long a call waits before it asks; up to twice that.
	askAfter = 25 * time.Millisecond
	// maxLeaves is how many of its leaves a rank keeps, for those who ask after it has left.
	maxLeaves = 256
)

// A waiter is a call that may have to ask. Its record is reused once it has finished.
type waiter struct {
	x      *exchange
	serial uint64
}

// watches is what a rank asks and is asked about leaving an opened scope.
type watches struct {
	watching map[int]bool
	watchers []int
	quit     map[int]bool // those that no longer know how they left
	awaited  []*exchange  // at the opener: rounds that others wait in, and that it may not have come to
}

// askLater has the call ask, if it still waits then.
func (x *exchange) askLater() {
	m := x.series.scope.Machine
	if x.willAsk {
		return
	}
	if len(m.newWaiters)+len(m.oldWaiters) == 0 {
		m.world.After(askAfter, m.askAll)
	}
	x.willAsk, m.newWaiters = true, append(m.newWaiters, waiter{x, x.serial})
}

func (m *Machine) askAll() {
	due := m.oldWaiters
	m.oldWaiters, m.newWaiters = slices.DeleteFunc(m.newWaiters, waiter.finished), nil
	if len(m.oldWaiters) > 0 {
		m.world.After(askAfter, m.askAll)
	}
	for _, w := range due {
		if !w.finished() && w.x.failure == nil {
			w.x.ask()
		}
	}
	m.deliverLocal()
}

func (w waiter) finished() bool { return w.x.serial != w.serial || w.x.call == nil }

func (x *exchange) ask() {
	s, c := x.series.scope, x.call
	m := x.message(waitMessage)
	m.desc, x.asks = c.Desc, true
	switch {
	case x.phase == gathering || x.phase == moving:
	case x.isQuorumRoot(): // ranks that disagree with it might never meet it otherwise
		for _, seat := range x.absentees() {
			if rank := x.seats[seat]; !s.gone.Get(rank) {
				s.send(m, rank)
			}
		}
	case c.Quorum == 0 && c.Kind != round.Transfer && !s.openedBy(s.rank) && !s.gone.Get(s.id.origin):
		s.send(m, s.id.origin)
	}
	x.progress()
}

// needs says that the call waits for a message from a rank.
func (x *exchange) needs(rank int) {
	s := x.series.scope
	s.world.Await(rank)
	switch {
	case x.asks:
		s.watch(rank)
	case s.hidesLeaving(rank) || x.isQuorumRoot():
		x.askLater()
	case s.hidesLeaving(s.rank) && len(x.seats) > 2 && x.call.Quorum == 0:
		x.askLater() // it waits for the opener, and the others may have left
	}
}

// hidesLeaving reports whether a rank could leave s and not tell this one.
func (s *scope) hidesLeaving(rank int) bool { return s.id.hidesLeaving(rank, s.rank) }

func (id scopeID) hidesLeaving(rank, from int) bool {
	return id.kind == openScope && id.origin != rank && id.origin != from
}

// watch asks a rank to say when it has left.
func (s *scope) watch(rank int) {
	if !s.hidesLeaving(rank) || rank == s.rank || s.watching[rank] || s.gone.Get(rank) {
		return
	}
	if s.watching == nil {
		s.watching = map[int]bool{}
	}
	s.watching[rank] = true
	s.send(s.message(watchMessage), rank)
}

func (s *scope) watchedBy(rank int) {
	if !slices.Contains(s.watchers, rank) { // if it has left, with calls open, it has told all
		s.watchers = append(s.watchers, rank)
	}
}

// A leaving is what a leaveMessage said.
type leaving struct {
	scope  scopeID
	epoch  uint64
	counts []count
	cause  error
}

func (s *scope) tellWatchers(m *Message) {
	m.canWait = false
	for _, rank := range s.watchers {
		s.send(m, rank)
	}
	if len(s.members) > 2 {
		if s.leaves.Push(leaving{s.id, s.epoch, m.counts, m.cause}); s.leaves.Len() > maxLeaves {
			s.leaves.Pop()
		}
	}
}

// leaveOf returns the message that says how this rank left a scope, as far as it knows.
func (e *endpoint) leaveOf(id scopeID) *Message {
	for i := range e.leaves.Len() {
		if l := e.leaves.At(i); l.scope == id {
			return &Message{kind: leaveMessage, From: e.rank, scope: id, epoch: l.epoch, counts: l.counts, cause: l.cause, flag: true}
		}
	}
	return &Message{kind: quitMessage, From: e.rank, scope: id}
}

// memberQuit cannot tell which rounds the rank came to, so only those fail that wait for it.
func (s *scope) memberQuit(rank int) {
	if s.gone.Get(rank) {
		return
	}
	if s.quit == nil {
		s.quit = map[int]bool{}
	}
	s.quit[rank] = true
	s.gone.Set(rank, true)
	s.stopAcceptingFrom(rank, round.ErrLeft)
	s.reconsiderReceives()
	s.progressAll()
}

// silence returns why no more messages about s can come from a rank, or nil.
func (s *scope) silence(rank int) error {
	if s.quit[rank] {
		return round.ErrLeft
	}
	return s.silent[rank]
}

// isPast reports whether this rank has forgotten an opened scope, or will never be invited
// to it. An opener's invitations come in the order of their serials.
func (e *endpoint) isPast(id scopeID) bool {
	return id.kind == openScope && e.scopes.Get(id) == nil &&
		(id.origin == e.rank || id.serial <= e.lastOpened[id.origin] || e.silent[id.origin] != nil)
}

// answerForPast tells a rank that would wait for this one that it has left.
func (e *endpoint) answerForPast(m *Message) {
	if (m.kind == watchMessage || m.kind == checkMessage || m.kind == countsMessage) && m.scope.hidesLeaving(e.rank, m.From) {
		e.send(e.leaveOf(m.scope), m.From)
	}
}

// noteAwaited follows the news that a rank waits in x, which this one has not come to.
func (s *scope) noteAwaited(x *exchange) {
	if s.openedBy(s.rank) && !slices.Contains(s.awaited, x) {
		s.awaited = append(s.awaited, x)
		s.failDoomed()
	}
}

// failDoomed fails the rounds that others wait in, and that need a rank which has left.
// Only the opener is sure to know of that.
func (s *scope) failDoomed() {
	var doomed []*exchange
	s.awaited = slices.DeleteFunc(s.awaited, func(x *exchange) bool {
		if x.series.scope != s || x.serial != 0 || x.failure != nil || !slices.ContainsFunc(x.heard, needsAll) {
			return true
		}
		if len(x.dropped()) > 0 {
			doomed = append(doomed, x)
		}
		return false
	})
	for _, x := range doomed {
		if s.left != nil || s.lagging != nil || s.series.Get(x.series.key) != x.series {
			continue
		}
		culprit := x.dropped()[0]
		m := x.message(failMessage)
		m.rank, m.cause = s.placeOf(s.members, culprit.rank), culprit.cause
		s.tellOtherMembers(m)
		x.receive(m)
	}
}

func needsAll(m *Message) bool { return m.kind == waitMessage && m.desc.Quorum == 0 }
