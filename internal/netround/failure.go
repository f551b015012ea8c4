package netround

import (
	"errors"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/round"
)

// rollCallLimit is how long a rank whose deadline has passed spends on finding
// out who is missing.
const rollCallLimit = 200 * time.Millisecond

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
		x.line.scope.world.Halt(x.serial)
	default:
		x.finish(f)
	}
}

// failAll ends the round on every rank.
func (x *exchange) failAll(f *round.Failure) {
	if x.failure != nil {
		return
	}
	m := x.message(failMessage)
	m.rank, m.ranks, m.cause = f.Rank, f.Missing, f.Cause
	x.tellOthers(m)
	x.fail(f)
}

func (x *exchange) garbled() *round.Failure {
	return &round.Failure{Rank: round.Nobody, Cause: errs.New(errs.Internal, "another rank sent data that does not fit the round")}
}

// A PeerError is a job's failure that another rank caused.
type PeerError struct {
	Rank int
	Err  error
}

func (e *PeerError) Error() string { return e.Err.Error() }

func (x *exchange) blame(err error) *round.Failure {
	if peer, ok := errors.AsType[*PeerError](err); ok {
		s := x.line.scope
		return &round.Failure{Rank: s.placeOf(s.members, peer.Rank), Cause: peer.Err}
	}
	return &round.Failure{Rank: x.call.Rank, Cause: err}
}

// dropped lists, once each, the ranks that have withdrawn from the round or that
// departed before it.
func (x *exchange) dropped() []drop {
	l := x.line
	s := l.scope
	if len(s.departures) == 0 {
		return x.drops
	}
	drops := slices.Clone(x.drops)
	for _, d := range s.departures {
		if (d.final || l.key != resyncLine) && (d.total || x.number >= l.reported[d.rank]) &&
			l.key.concerns(d.rank) && s.placeOf(s.members, d.rank) >= 0 && !includes(drops, d.rank) {
			drops = append(drops, drop{rank: d.rank, cause: d.cause, relay: d.relay})
		}
	}
	return drops
}

func includes(drops []drop, rank int) bool {
	return slices.ContainsFunc(drops, func(d drop) bool { return d.rank == rank })
}

// doomed fails the round if it cannot succeed without those who have dropped.
func (x *exchange) doomed() bool {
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
	s := x.line.scope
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
	case x.failure != nil || x.rollCall != nil:
	case x.phase != describing:
		x.failAll(&round.Failure{Rank: c.Rank, Cause: cause})
	case round.IsDeadline(cause) && (c.Quorum == 0 || c.Root == c.Rank):
		x.callRoll(cause)
	default:
		x.withdraw(cause, nil)
	}
}

// withdraw takes this rank out. Only a quorum round can go on without it.
func (x *exchange) withdraw(cause error, missing []int) {
	c := x.call
	m := x.message(dropMessage)
	m.cause, m.ranks = cause, missing
	x.tellOthers(m)
	x.drops = append(x.drops, drop{rank: x.seats[x.seat], cause: cause, missing: missing})
	if !x.doomed() {
		x.finish(round.LeftOut(c.Kind, c.Rank, cause))
	}
}

// A rollCall asks the others whether they have come. The round goes on meanwhile.
type rollCall struct {
	cause   error
	answers map[int]bool
	stop    func()
}

func (x *exchange) callRoll(cause error) {
	s := x.line.scope
	x.rollCall = &rollCall{cause: cause, answers: map[int]bool{}}
	for seat, rank := range x.seats {
		if d := s.departureOf(rank); d != nil && d.final && seat != x.seat { // it may not answer
			x.rollCall.answers[rank] = x.number < x.line.reported[rank]
		}
	}
	x.rollCall.stop = s.world.After(rollCallLimit, func() {
		if x.rollCall != nil {
			x.closeRoll()
			s.settle()
		}
	})
	x.tellOthers(x.message(rollCallMessage))
	x.closeRollIfAnswered()
}

func (x *exchange) answered(m *Message) {
	if x.rollCall != nil {
		x.rollCall.answers[m.From] = m.flag
		x.closeRollIfAnswered()
	}
}

func (x *exchange) closeRollIfAnswered() {
	if len(x.rollCall.answers) >= len(x.seats)-1 {
		x.closeRoll()
	}
}

func (x *exchange) closeRoll() {
	s, roll := x.line.scope, x.rollCall
	var missing []int
	for seat, rank := range x.seats {
		if seat != x.seat && !roll.answers[rank] {
			missing = append(missing, s.placeOf(s.members, rank))
		}
	}
	x.withdraw(roll.cause, missing)
}

func (x *exchange) stopRollCall() {
	if x.rollCall != nil {
		x.rollCall.stop()
		x.rollCall = nil
	}
}
