package netround

import (
	"errors"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

const defaultArrivalCheck = 200 * time.Millisecond

// A drop is a rank that a round no longer waits for.
type drop struct {
	rank    int
	cause   error
	missing []int
	relay   bool
	came    bool // it has said so itself, and so took its turn
}

// fail ends the round here. The others have been told, or will find out alike.
func (x *exchange) fail(f *round.Failure) {
	if x.failure != nil {
		return
	}
	x.failure = f
	switch {
	case x.call == nil:
	case x.phase == moving:
		x.series.scope.world.Halt(x.serial)
	default:
		x.finish(f)
	}
}

// failAll ends the round on every rank.
func (x *exchange) failAll(f *round.Failure) {
	if x.failure != nil {
		return
	}
	x.announce(f)
	x.noteSentFailure(f.Cause)
	x.fail(f)
}

func (x *exchange) announce(f *round.Failure) { x.tellOthers(x.failMessage(f)) }

func (x *exchange) failMessage(f *round.Failure) *Message {
	m := x.message(failMessage)
	m.rank, m.ranks, m.cause = f.Rank, f.Missing, f.Cause
	return m
}

// repeatFailure passes on another rank's word of a failure, in what may be a quorum round.
// If that rank is lost before it has told all, the loss does not end the round.
func (x *exchange) repeatFailure() {
	c, told := x.call, x.told
	if c == nil || told == nil {
		return
	}
	switch f := (&round.Failure{Rank: told.rank, Missing: told.ranks, Cause: told.cause}); {
	case told.flag || c.Kind == round.Skip || x.isQuorumRoot():
		x.announce(f)
	case c.Quorum > 0 && told.From != x.seats[c.Root]:
		x.tellRoot(x.failMessage(f))
	}
}

func (x *exchange) malformed() *round.Failure {
	return &round.Failure{Rank: round.Nobody, Cause: errs.New(errs.Internal, "another rank sent data that does not fit the round")}
}

func (x *exchange) jobFailure(err error) *round.Failure {
	if peer, ok := errors.AsType[*moves.PeerError](err); ok {
		s := x.series.scope
		return &round.Failure{Rank: s.placeOf(s.members, peer.Rank), Cause: peer.Err}
	}
	return &round.Failure{Rank: x.call.Rank, Cause: err}
}

// dropped lists, once each, the ranks that have withdrawn from the round or that
// departed before it.
func (x *exchange) dropped() []drop {
	ks := x.series
	s := ks.scope
	idle := s.idleFor(x.call)
	if len(s.departures)+len(idle) == 0 {
		return x.drops
	}
	drops := slices.Clone(x.drops)
	for _, d := range append(slices.Clip(s.departures), idle...) {
		if (d.final || ks.key != resyncSeries) && (d.total || x.number >= ks.reported.Get(d.rank)) &&
			ks.key.concerns(d.rank) && s.placeOf(s.members, d.rank) >= 0 && !includes(drops, d.rank) {
			cause := d.cause
			if d.loss != nil && x.number < ks.reported.Get(d.rank) {
				cause = d.loss
			}
			drops = append(drops, drop{rank: d.rank, cause: cause, relay: d.relay})
		}
	}
	return drops
}

func includes(drops []drop, rank int) bool {
	return slices.ContainsFunc(drops, func(d drop) bool { return d.rank == rank })
}

// failIfDropped fails the round if it cannot succeed without those who have dropped.
func (x *exchange) failIfDropped() bool {
	drops := x.dropped()
	if len(drops) == 0 {
		return false
	}
	if x.call.Quorum > 0 {
		return x.failIfQuorumBroken(drops)
	}
	x.failFor(&drops[0])
	return true
}

// failFor fails the round because of a drop, and tells the others if they may not have heard.
func (x *exchange) failFor(culprit *drop) {
	s := x.series.scope
	f := &round.Failure{Rank: s.placeOf(s.members, culprit.rank), Missing: culprit.missing, Cause: culprit.cause}
	if culprit.relay {
		x.failAll(f)
	} else {
		x.fail(f)
	}
}

func (x *exchange) cancel(cause error) {
	c := x.call
	switch {
	case x.failure != nil || x.arrivalCheck != nil:
	case x.phase == gathering || x.phase == moving:
		x.failAll(&round.Failure{Rank: c.Rank, Cause: cause})
	case x.phase == voting: // the vote is about to end, unless someone is stuck
		x.giveUpLater(cause, nil)
	case c.Quorum == 0 || c.Root == c.Rank:
		x.checkArrivals(cause)
	default:
		x.retractOffer(cause)
	}
}

// withdraw takes this rank out. Only a quorum round can go on without it.
func (x *exchange) withdraw(cause error, missing []int) {
	if x.isQuorumRoot() {
		x.failAll(&round.Failure{Rank: x.call.Rank, Missing: missing, Cause: cause})
		return
	}
	if x.dropOut(cause, missing); !x.failIfDropped() {
		x.finishLeftOut()
	}
}

func (x *exchange) dropOut(cause error, missing []int) {
	m := x.message(dropMessage)
	if m.cause, m.ranks = cause, missing; x.call.Quorum > 0 {
		x.tellRoot(m)
	} else {
		x.tellOthers(m)
	}
	x.noteSentFailure(cause)
	x.drops = append(x.drops, drop{rank: x.seats[x.seat], cause: cause, missing: missing})
}

// An arrivalCheck asks the others whether they have come. Those that have not now
// know that the round has failed; if all have, it may still succeed meanwhile.
type arrivalCheck struct {
	cause   error
	asked   bool
	answers map[int]bool
	known   int // so many seats, from the first, are accounted for
	stop    func()
}

// giveUpLater gives the round Config.ArrivalCheck to end by itself. Then it calls giveUp or,
// if the round has committed by then, fails it. So after the commit giveUp may be nil.
func (x *exchange) giveUpLater(cause error, giveUp func()) {
	s, check := x.series.scope, &arrivalCheck{cause: cause, answers: map[int]bool{}}
	x.arrivalCheck = check
	check.stop = s.world.After(s.ArrivalCheck, func() {
		switch {
		case x.arrivalCheck != check:
			return
		case x.phase == describing:
			giveUp()
		default:
			x.failAll(&round.Failure{Rank: x.call.Rank, Cause: cause})
		}
		s.deliverLocal()
	})
}

func (x *exchange) checkArrivals(cause error) {
	s, m := x.series.scope, x.message(checkMessage)
	x.giveUpLater(cause, x.endArrivalCheck)
	x.arrivalCheck.asked = true
	if x.call.Quorum == 0 { // a quorum can still be met
		m.cause = cause
	}
	for seat, rank := range x.seats {
		if _, known := x.hasCome(seat); !known {
			s.send(m, rank)
		}
	}
	x.endCheckIfAnswered()
}

// hasCome is what an arrival check has found of a seat.
func (x *exchange) hasCome(seat int) (come, known bool) {
	s, rank := x.series.scope, x.seats[seat]
	if come, known = x.arrivalCheck.answers[rank]; known {
		return come, true
	}
	switch d := s.departureOf(rank); {
	case seat == x.seat || x.call.Quorum > 0 && x.hasOffered(seat):
		return true, true
	case d != nil && d.final: // it may not answer
		return x.number < x.series.reported.Get(rank), true
	case s.quit[rank]: // it does not say which rounds it came to, but a quorum's root would know
		return x.call.Quorum == 0, true
	}
	return false, s.silent[rank] != nil
}

func (x *exchange) answered(m *Message) {
	switch {
	case x.arrivalCheck == nil || x.call == nil || x.phase != describing:
	case x.call.Quorum > 0 && x.call.Rank != x.call.Root:
		x.endRetraction(m.ranks)
	default:
		x.arrivalCheck.answers[m.From] = m.flag
	}
}

// endCheckIfAnswered lets a round that all have come to run on, so that it ends
// alike on every rank if it can.
func (x *exchange) endCheckIfAnswered() {
	if x.arrivalCheck == nil || !x.arrivalCheck.asked || x.phase != describing {
		return
	}
	for ; x.arrivalCheck.known < len(x.seats); x.arrivalCheck.known++ {
		if _, known := x.hasCome(x.arrivalCheck.known); !known {
			return
		}
	}
	if x.missing() != nil {
		x.endArrivalCheck()
	}
}

func (x *exchange) missing() (ranks []int) {
	s := x.series.scope
	for seat, rank := range x.seats {
		if come, _ := x.hasCome(seat); !come {
			ranks = append(ranks, s.placeOf(s.members, rank))
		}
	}
	return ranks
}

func (x *exchange) endArrivalCheck() { x.withdraw(x.arrivalCheck.cause, x.missing()) }

func (x *exchange) stopArrivalCheck() {
	if x.arrivalCheck != nil {
		x.arrivalCheck.stop()
		x.arrivalCheck = nil
	}
}
