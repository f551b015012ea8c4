package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// MaxScopes bounds the scopes and subgroups that a rank has been in, and that
// some member has yet to leave.
const MaxScopes = 1 << 16

var (
	errTooManyScopes = errs.New(errs.ResourceExhausted, "this rank is in %d runs, scopes, subgroups and bound streams that some rank has not left", MaxScopes)
	errMissedResync  = errs.New(round.ErrOutOfStep, "out of step: a resync that failed on it succeeded on others; every rank must call Resync")
)

// A scope is one rank's view of a set of rounds. It begins with the first
// message about it, which may come before the rank enters, and is forgotten only
// when every member has sent its last. So an unknown scope is always a new one.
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
	gone          map[int]bool
	lagging, left *round.Failure
	saidGone      bool
	ended         bool

	parent   *scope
	children []*scope
	openedScope
}

// A departure is a rank that rounds no longer wait for.
type departure struct {
	rank  int
	cause error
	final bool  // it has left; otherwise it is out of step until a resync
	total bool  // even the rounds that it came to cannot count on it
	loss  error // if it had left before it was lost: the cause for those rounds
	relay bool  // the other ranks may not have heard
}

func (e *endpoint) scope(id scopeID) *scope {
	s := e.scopes.Get(id)
	if s == nil {
		s = &scope{endpoint: e, id: id, departures: slices.Clone(e.absent)}
		e.scopes.Add(id, s)
	}
	return s
}

func (s *scope) enter(members []int, parent *scope) {
	s.members, s.self = members, s.placeOf(members, s.rank)
	s.layout = s.layoutOf(members)
	if parent != nil {
		s.parent, parent.children = parent, append(parent.children, s)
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
	return &Message{kind: kind, From: s.rank, scope: s.id, epoch: s.epoch, rank: s.self}
}

// tellMembers includes this rank, which then needs no case of its own.
func (s *scope) tellMembers(m *Message) {
	for _, rank := range s.members {
		s.send(m, rank)
	}
}

func (e *endpoint) receive(m *Message) {
	if slices.ContainsFunc(e.absent, func(d *departure) bool { return d.rank == m.From && d.total }) {
		return // its scopes may be forgotten, and would come back for good
	}
	if m.kind == withdrawMessage && e.scopes.Get(m.scope) == nil {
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
		s.withdrawnByOpener(m.cause)
	case lostMessage: // it counts only in a farewell
	case stepMessage, offerMessage, verdictMessage, dropMessage, failMessage, checkMessage, answerMessage:
		s.receiveForRound(m)
	}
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
	if d.final && s.members != nil {
		place := s.placeOf(s.members, d.rank)
		s.stopAccepting(func(c *round.Call) bool { return c.From == place }, &round.Failure{Rank: place, Cause: d.cause})
	}
	s.reconsiderReceives()
	s.progressAll()
}

// progressAll looks again at this rank's open calls in s.
func (s *scope) progressAll() {
	for _, x := range slices.Clone(s.calls) {
		x.progress()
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
func (s *scope) leave(cause error) {
	if s.left != nil {
		return
	}
	s.left = &round.Failure{Rank: s.self, Cause: orLeft(cause)}
	s.stopAccepting(func(*round.Call) bool { return true }, s.left)
	s.forgetUnattended()
	s.invites = nil
	for _, child := range slices.Clone(s.children) {
		child.leave(cause)
	}
	m := s.message(leaveMessage)
	s.saidGone = len(s.calls) == 0
	m.counts, m.cause, m.flag = s.takeCounts(), cause, s.saidGone
	s.tellMembers(m)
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
	s.applyCounts(m)
	s.depart(&departure{rank: m.From, cause: orLeft(m.cause), final: true})
	if m.cause != nil && s.id.kind == runScope {
		s.interrupt(m.cause)
	}
	if m.flag {
		s.memberGone(m.From)
	}
}

func (s *scope) memberGone(rank int) {
	if s.gone == nil {
		s.gone = map[int]bool{}
	}
	s.gone[rank] = true
	s.endIfAllGone()
}

func (s *scope) endIfAllGone() {
	if s.ended || !s.gone[s.rank] || len(s.gone)+len(s.absent) < len(s.members) {
		return
	}
	for _, rank := range s.members {
		if !s.gone[rank] && !slices.ContainsFunc(s.absent, func(d *departure) bool { return d.rank == rank }) {
			return
		}
	}
	s.ended, s.series = true, seriesMap{}
	s.entered--
	s.scopes.Delete(s.id)
	if p := s.parent; p != nil {
		p.children = slices.DeleteFunc(p.children, func(child *scope) bool { return child == s })
	}
	s.release()
}

// keepUnattended remembers a round that ended without this rank, within the bound.
func (s *scope) keepUnattended(x *exchange) {
	if s.unattended == nil {
		s.unattended = map[*exchange]struct{}{}
	}
	s.unattended[x] = struct{}{}
	limit := round.MaxUnattended
	if s.id.kind == streamScope { // a cancel ends all of a stream's pending ops at once
		limit = round.MaxPending
	}
	if len(s.unattended) > limit {
		s.fallOutOfStep(round.ErrLagging)
	}
}

func (s *scope) fallOutOfStep(cause error) {
	s.forgetUnattended()
	if s.lagging == nil && s.left == nil {
		s.lagging = &round.Failure{Rank: s.self, Cause: cause}
		s.announceLag()
		s.stopAccepting(func(c *round.Call) bool { return c.From == round.AnySender }, s.lagging)
	}
}

// announceLag waits until this rank has entered, and so knows whom to tell.
func (s *scope) announceLag() {
	if s.lagging != nil && s.members != nil {
		s.lagging.Rank = s.self
		m := s.message(lagMessage)
		m.counts, m.cause = s.takeCounts(), s.lagging.Cause
		s.tellMembers(m)
	}
}

func (s *scope) forgetUnattended() {
	for x := range s.unattended {
		x.series.forgotten = max(x.series.forgotten, x.number+1)
		x.series.rounds.Delete(x.number)
		s.matcher.Remove(&x.early)
	}
	s.unattended = nil
}

// followResync catches up with a rank that has finished a resync before this one.
func (s *scope) followResync(epoch uint64) {
	attending := false
	if ks := s.series.Get(resyncSeries); ks != nil {
		x := ks.rounds.Get(int64(epoch) - 1)
		attending = x != nil && x.call != nil
	}
	s.realign(epoch)
	if !attending {
		s.fallOutOfStep(errMissedResync)
	}
}

// realign makes every count in s start again.
func (s *scope) realign(epoch uint64) {
	if epoch <= s.epoch {
		return
	}
	for _, x := range slices.Clone(s.calls) {
		if x.series.key != resyncSeries {
			x.fail(&round.Failure{Rank: round.Nobody, Cause: round.ErrResynced})
		}
	}
	for x := range s.unattended {
		if x.series.key != resyncSeries {
			delete(s.unattended, x)
		}
	}
	s.matcher.Realign()
	resyncs := s.series.Get(resyncSeries)
	s.epoch, s.lagging, s.series = epoch, nil, seriesMap{}
	if resyncs != nil {
		s.series.Add(resyncSeries, resyncs)
	}
	s.unreported = slices.DeleteFunc(s.unreported, func(ks *keySeries) bool { return ks != resyncs })
	s.departures = slices.DeleteFunc(s.departures, func(d *departure) bool { return !d.final })
}
