package netround

import (
	"errors"
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// maxFailedSplits bounds how many causes a rank keeps, for members that have yet to ask.
const maxFailedSplits = 64

// maxRanksNamed keeps the cause short in a huge group.
const maxRanksNamed = 32

var errSplitFailed = errs.New(round.ErrLeft, "its Split has failed")

// A failedSplit is a call that did not admit its rank.
type failedSplit struct {
	serial   uint64
	cause    error
	subgroup scopeID // once a member has named it
}

// split admits c to the subgroup of its colour, and tells the other members.
func (s *scope) split(c *round.Call, records []moves.Record) {
	if c.Part < 0 {
		return
	}
	colours, orders := make([]int, len(records)), make([]int, len(records))
	for i, r := range records {
		colours[i], orders[i] = r.Part, r.At
	}
	colours[c.Rank] = c.Part
	members := round.Subgroup(colours, orders, c.Part)
	sub := s.scope(scopeID{kind: splitScope, origin: s.members[members[0]], serial: records[members[0]].Serial})
	for i, place := range members {
		if members[i] = s.members[place]; members[i] != s.rank {
			s.send(&Message{kind: enteredMessage, From: s.rank, scope: sub.id, number: int64(records[place].Serial)}, members[i])
		}
	}
	c.Admission = round.Admission{NewScope: sub, NewRank: s.placeOf(members, s.rank), NewSize: len(members), Members: members}
	sub.enterUnder(s, members)
}

// memberEntered takes a member's first message in a subgroup.
func (e *endpoint) memberEntered(m *Message) {
	if s := e.scopes.Get(m.scope); s != nil && s.members != nil {
		return
	}
	serial := uint64(m.number)
	if x := e.live.Get(serial); x != nil && x.call.Kind == round.Split {
		x.subgroup, x.entrants = e.scope(m.scope), append(x.entrants, m.From)
		return
	}
	for i := range e.failedSplits.Len() {
		if failed := e.failedSplits.At(i); failed.serial == serial {
			failed.subgroup = m.scope
		}
	}
	e.declineSubgroup(m.scope, m.From)
}

// splitFailed follows a Split that has not admitted this rank, though it may have others.
func (x *exchange) splitFailed(f *round.Failure) {
	e, failed := x.series.scope.endpoint, &failedSplit{serial: x.serial, cause: explainSplit(f, x.call.Rank)}
	if e.failedSplits.Push(failed); e.failedSplits.Len() > maxFailedSplits {
		e.failedSplits.Pop()
	}
	if x.subgroup == nil {
		return
	}
	failed.subgroup = x.subgroup.id
	for _, rank := range x.entrants {
		e.declineSubgroup(x.subgroup.id, rank)
	}
	x.subgroup.leave(failed.cause) // for the scopes that members have opened in it
	e.scopes.Delete(x.subgroup.id)
}

// explainSplit names the ranks at fault, since the subgroup's rounds name only the one that leaves.
func explainSplit(f *round.Failure, self int) error {
	text := errSplitFailed.Error()
	if len(f.Missing) > 0 {
		text += fmt.Sprintf(" while waiting for the parent's ranks %v", f.Missing[:min(len(f.Missing), maxRanksNamed)])
	}
	if f.Rank != round.Nobody && f.Rank != self && !errors.Is(f.Cause, errs.Blameless) {
		text += fmt.Sprintf(": the parent's rank %d", f.Rank)
	}
	return fmt.Errorf("%s: %w", text, f.Cause)
}

// hasDeclined is for a subgroup that a member's message names. That member has said
// that it entered, so this rank knows the subgroup unless its own Split has failed.
func (e *endpoint) hasDeclined(id scopeID) bool {
	return id.kind == splitScope && e.scopes.Get(id) == nil
}

// whyDeclined returns the cause with which this rank has declined a subgroup, as far as it knows.
func (e *endpoint) whyDeclined(id scopeID) error {
	for i := range e.failedSplits.Len() {
		if failed := e.failedSplits.At(i); failed.subgroup == id {
			return failed.cause
		}
	}
	return errSplitFailed
}

// declineSubgroup tells a member not to wait for this rank, which will never enter.
func (e *endpoint) declineSubgroup(id scopeID, member int) {
	e.send(&Message{kind: leaveMessage, From: e.rank, scope: id, cause: e.whyDeclined(id), flag: true}, member)
}
