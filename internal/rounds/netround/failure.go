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

func (x *exchange) announce(f *round.Failure) {
	m := x.message(failMessage)
	m.rank, m.ranks, m.cause = f.Rank, f.Missing, f.Cause
	x.tellOthers(m)
}

// repeatFailure repeats another rank's word of a failure, in what may be a quorum round.
// If that rank is lost before it has told all, the loss does not end the round.
func (x *exchange) repeatFailure(f *round.Failure) {
	if c := x.call; c != nil && (c.Quorum > 0 || c.Kind == round.Skip) {
		x.announce(f)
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
	if len(s.departures) == 0 {
		return x.drops
	}
	drops := slices.Clone(x.drops)
	for _, d := range s.departures {
		if (d.final || ks.key != resyncSeries) && (d.total || x.number >= ks.reported[d.rank]) &&
			ks.key.concerns(d.rank) && s.placeOf(s.members, d.rank) >= 0 && !includes(drops, d.rank) {
			cause := d.cause
			if d.loss != nil && x.number < ks.reported[d.rank] {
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
	culprit := &drops[0]
	if x.call.Quorum > 0 {
		if culprit = x.breaksQuorum(drops); culprit == nil {
			return false
		}
	}
	s := x.series.scope
	f := &round.Failure{Rank: s.placeOf(s.members, culprit.rank), Missing: culprit.missing, Cause: culprit.cause}
	if culprit.relay || x.call.Quorum > 0 { // ranks may see the drops of a quorum in different orders
		x.failAll(f)
	} else {
		x.fail(f)
	}
	return true
}

func (x *exchange) cancel(cause error) {
	c := x.call
	switch {
	case x.failure != nil || x.arrivalCheck != nil:
	case x.phase == gathering || x.phase == moving:
		x.failAll(&round.Failure{Rank: c.Rank, Cause: cause})
	case x.phase == voting: // the vote is about to end, unless someone is stuck
		x.giveUpLater(cause, func() { x.failAll(&round.Failure{Rank: c.Rank, Cause: cause}) })
	case c.Quorum == 0 || c.Root == c.Rank:
		x.checkArrivals(cause)
	default:
		x.retractOffer(cause)
	}
}

// withdraw takes this rank out. Only a quorum round can go on without it.
func (x *exchange) withdraw(cause error, missing []int) {
	if x.dropOut(cause, missing) {
		x.finishLeftOut()
	}
}

// dropOut reports whether the round goes on.
func (x *exchange) dropOut(cause error, missing []int) bool {
	m := x.message(dropMessage)
	m.cause, m.ranks = cause, missing
	x.tellOthers(m)
	x.noteSentFailure(cause)
	x.drops = append(x.drops, drop{rank: x.seats[x.seat], cause: cause, missing: missing})
	return !x.failIfDropped()
}

// An arrivalCheck asks the others whether they have come. Those that have not now
// know that the round has failed; if all have, it may still succeed meanwhile.
type arrivalCheck struct {
	cause   error
	answers map[int]bool
	stop    func()
}

// giveUpLater gives the round Config.ArrivalCheck to end by itself.
func (x *exchange) giveUpLater(cause error, giveUp func()) {
	s, check := x.series.scope, &arrivalCheck{cause: cause, answers: map[int]bool{}}
	x.arrivalCheck = check
	check.stop = s.world.After(s.ArrivalCheck, func() {
		if x.arrivalCheck == check {
			giveUp()
			s.deliverLocal()
		}
	})
}

func (x *exchange) checkArrivals(cause error) {
	s := x.series.scope
	x.giveUpLater(cause, x.endArrivalCheck)
	for seat, rank := range x.seats {
		if d := s.departureOf(rank); d != nil && d.final && seat != x.seat { // it may not answer
			x.arrivalCheck.answers[rank] = x.number < x.series.reported[rank]
		}
	}
	m := x.message(checkMessage)
	if x.call.Quorum == 0 { // a quorum can still be met
		m.cause = cause
	}
	x.tellOthers(m)
	x.endCheckIfAnswered()
}

func (x *exchange) answered(m *Message) {
	switch {
	case x.arrivalCheck == nil:
	case x.call.Quorum > 0 && x.call.Rank != x.call.Root:
		x.finishLeftOut()
	default:
		x.arrivalCheck.answers[m.From] = m.flag
		x.endCheckIfAnswered()
	}
}

// endCheckIfAnswered lets a round that all have come to run on, so that it ends
// alike on every rank if it can.
func (x *exchange) endCheckIfAnswered() {
	if len(x.arrivalCheck.answers) >= len(x.seats)-1 && x.missing() != nil {
		x.endArrivalCheck()
	}
}

func (x *exchange) missing() (ranks []int) {
	s := x.series.scope
	for seat, rank := range x.seats {
		if seat != x.seat && !x.arrivalCheck.answers[rank] {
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
