package netround

import (
	"math/bits"
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// An exchange is one rank's view of one round. It may begin with a peer's
// message, before the rank's own call.
type exchange struct {
	series *keySeries
	number int64

	heard   []*Message // steps and offers that have not been used
	merged  []*Message // those that have, whose bytes the summary may share
	drops   []drop
	failure *round.Failure
	told    *Message // the failMessage that brought it, if one did
	verdict *Message
	early   round.EarlySend // listed until this rank comes, if it is to receive

	call       *round.Call // nil before it comes, and after it has finished
	collective *moves.Collective
	serial     uint64
	seats      []int // the rank in each
	seat       int
	layout     *layout
	board      board.Number   // that the call holds, or 0
	meeting    *board.Meeting // once it has finished with the boards
	block      *block         // if it shares its work with other calls of this process
	expiresAt  uint64
	reserved   int // of the endpoint's credit

	phase         phase
	step          int
	sent          bool           // this step's message
	summary                      // of the seats heard from so far
	recordSpace   []byte         // for the summary's records, kept from round to round
	decoded       []moves.Record // likewise
	ends          [2]int         // the seats of a transfer
	ballot        round.Ballot
	cutOff        bool
	offers        []*Message // to the root of a quorum, by seat
	willAsk, asks bool       // as ask.go describes
	yetToSend     []int      // to the root of a quorum: contributors whose data was not inline
	arrivalCheck  *arrivalCheck
	subgroup      *scope // of a Split, once other members have entered it
	entrants      []int  // those members

	// Clocks differ, so who came last is found by following the waits: a rank that
	// has to wait for a step takes over the sender's answer, and otherwise keeps its own.
	last   int  // in the scope
	waited bool // for this step
}

type phase uint8

const (
	describing phase = iota
	gathering        // it has committed, and waits for the rest of its block to
	moving
	voting // an Atomic round runs the exchange again, once its data has arrived
)

// A step is what one seat does at one level of the exchange.
type step struct {
	peer          int
	send, receive bool
	whole         bool // what is received covers every seat
}

// stepCount is log n for a power of two, where every seat pairs up at distance
// 1, 2, 4…. Other counts go up the same tree and down again, since filling the
// gaps would have one seat talk to most of the others.
func stepCount(seats int) int {
	levels := bits.Len(uint(seats - 1))
	if seats&(seats-1) == 0 {
		return levels
	}
	return 2*levels - 1
}

func stepAt(seat, seats, i int) step {
	levels := bits.Len(uint(seats - 1))
	down := i >= levels
	if down {
		i = 2*levels - 2 - i
	}
	distance := 1 << i
	peer := seat ^ distance
	switch {
	case seats&(seats-1) == 0:
	case seat&(distance-1) != 0 || peer >= seats:
		return step{}
	case i < levels-1:
		sends := peer < seat != down
		return step{peer: peer, send: sends, receive: !sends, whole: down}
	}
	return step{peer: peer, send: true, receive: true}
}

func (s *scope) takeTurn(c *round.Call) {
	key, seats, seat := seriesKey{SeriesID: c.Series()}, s.members, c.Seat()
	if c.Kind == round.Transfer {
		key.From, key.To, key.receiving = s.members[c.From], s.members[c.To], seat == round.ReceiverSeat
	}
	ks := s.seriesFor(key)
	if c.Blocking && ks.blocked {
		s.world.Finish(c, &round.Failure{Rank: c.Rank, Cause: round.ErrBusyKey})
		return
	}
	x := ks.round(ks.advance())
	if c.Kind == round.Transfer {
		x.ends = [2]int{key.From, key.To}
		seats = x.ends[:]
		s.matcher.Remove(&x.early)
	}
	x.attach(c, seats, seat)
	x.begin()
	s.reportIfDue()
}

func (x *exchange) attach(c *round.Call, seats []int, seat int) {
	s := x.series.scope
	s.Machine.serial++
	x.call, x.seats, x.seat, x.serial, c.State = c, seats, seat, s.Machine.serial, x
	if x.collective, x.layout = s.world.Collective(c.Kind), &s.layout; c.Kind == round.Transfer {
		x.layout = &pairLayout
	}
	if x.last = c.Rank; c.Quorum > 0 && c.Rank != c.Root {
		x.last = round.Nobody // only the root hears from all
	}
	if s.unattended != nil {
		delete(s.unattended, x)
	}
	s.live.Add(x.serial, x)
	s.calls = append(s.calls, x)
	x.series.blocked = x.series.blocked || c.Blocking
	if c.Timed {
		s.timed++
		x.expiresAt = s.ticks + round.TicksPerTimeout + 1 // the next tick may be about to come
	}
	for _, m := range x.heard {
		if m.kind == offerMessage {
			x.noteOffer(m)
		}
	}
	s.world.Expect(x.serial)
}

func (x *exchange) begin() {
	s, c := x.series.scope, x.call
	problem := c.Invalid
	if problem == nil {
		problem = s.world.Admit()
	}
	if problem == nil && s.live.Len()+s.accepts > round.MaxPending {
		problem = round.ErrTooManyCalls
	}
	switch {
	case x.number < x.series.forgotten:
		x.beginForgotten()
	case x.failure != nil:
		x.repeatFailure()
		x.finish(x.failure)
	case x.verdict != nil:
		x.finishLeftOut()
	case c.Kind == round.Skip:
		x.withdraw(c.Withdrawn, nil)
	case x.failIfDropped():
	case problem != nil && c.Invalid == nil && c.Quorum > 0 && c.Rank != c.Root: // this process's trouble only leaves it out
		x.dropOut(problem, nil)
		x.fail(&round.Failure{Rank: c.Rank, Cause: problem})
	case problem != nil:
		x.failAll(&round.Failure{Rank: c.Rank, Cause: problem})
	case c.Withdrawn != nil:
		x.withdraw(c.Withdrawn, nil)
	case slices.ContainsFunc(x.heard, x.mismatched):
	default:
		x.contribute()
		if c.Quorum > 0 {
			x.offer()
		}
		x.progress()
	}
}

func (x *exchange) receive(m *Message) {
	switch m.kind {
	case stepMessage, offerMessage, waitMessage:
		if x.failure != nil || x.call != nil && x.mismatched(m) {
			return
		}
		if m.kind == offerMessage && x.call != nil && x.phase == describing {
			x.last = m.rank
			x.noteOffer(m)
		}
		if m.kind != waitMessage || x.call == nil {
			x.heard = append(x.heard, m)
		}
		if x.call == nil && needsAll(m) {
			x.series.scope.noteAwaited(x)
		}
	case verdictMessage:
		if c := x.call; c != nil && m.desc != c.Desc { // the quorum is over, so nobody else will find out
			x.fail(&round.Failure{Rank: round.Nobody, Cause: round.Mismatch(c.Rank, c.Desc, m.rank, m.desc)})
			return
		}
		x.verdict = m
	case dropMessage, checkMessage:
		x.drops = slices.DeleteFunc(x.drops, func(d drop) bool { return d.rank == m.From })
		x.drops = append(x.drops, drop{rank: m.From, cause: m.cause, missing: m.ranks, relay: m.flag, came: true})
	case failMessage:
		if x.failure == nil {
			x.told = m
			x.repeatFailure()
			x.fail(&round.Failure{Rank: m.rank, Missing: m.ranks, Cause: m.cause})
		}
	case answerMessage:
		x.answered(m)
	}
	if x.serial == 0 && m.kind.has(hasOutcome) {
		x.heard = slices.DeleteFunc(x.heard, func(old *Message) bool {
			return m.kind == failMessage || m.kind == verdictMessage || old.From == m.From || old.desc.Quorum == 0
		})
		x.series.scope.keepUnattended(x)
	}
	x.progress()
}

// mismatched fails the round if m describes another.
func (x *exchange) mismatched(m *Message) bool {
	if m.desc == x.call.Desc {
		return false
	}
	x.failAll(&round.Failure{Rank: round.Nobody, Cause: round.Mismatch(x.call.Rank, x.call.Desc, m.rank, m.desc)})
	return true
}

// progress follows every change to a round, and takes it as far as it can go.
func (x *exchange) progress() {
	switch {
	case x.call == nil || x.failure != nil || x.failIfDropped() || x.phase == gathering || x.phase == moving:
	case x.call.Quorum > 0:
		x.awaitQuorum()
	case !x.runSteps():
		x.endCheckIfAnswered()
	case x.phase == voting:
		x.finish(nil)
	default:
		x.commit()
	}
}

// runSteps reports whether it has heard from every seat.
func (x *exchange) runSteps() bool {
	if x.layout.flat {
		return x.runFlat()
	}
	s, count := x.series.scope, stepCount(len(x.seats))
	for ; x.step < count; x.step, x.sent = x.step+1, false {
		st := stepAt(x.seat, len(x.seats), x.step)
		tag, peer := x.step+int(x.phase)*count, x.seats[st.peer]
		if st.send && !x.sent {
			x.sent = true
			s.send(x.stepMessage(tag), peer)
			s.outgoing.payload = nil
		}
		if !st.receive {
			continue
		}
		i := slices.IndexFunc(x.heard, func(m *Message) bool { return m.kind == stepMessage && m.step == tag })
		if i < 0 {
			x.waited = x.phase == describing
			x.await(peer)
			return false
		}
		if x.waited {
			x.last, x.waited = x.heard[i].last, false
		}
		theirs := x.heard[i].summary
		x.merged = append(x.merged, x.heard[i])
		x.heard = slices.Delete(x.heard, i, i+1)
		if !x.merge(theirs, st) {
			x.failAll(x.malformed())
			return false
		}
	}
	return true
}

// stepMessage returns the machine's one outgoing message, filled in.
func (x *exchange) stepMessage(tag int) *Message {
	s := x.series.scope
	m := &s.outgoing
	m.kind, m.From, m.scope, m.epoch, m.rank = stepMessage, s.rank, s.id, s.epoch, s.self
	m.series, m.number = x.series.key, x.number-x.series.ownReported
	m.step, m.desc, m.summary, m.last = tag, x.call.Desc, x.summary, x.last
	return m
}

// await fails the round if it needs a message that can no longer come.
func (x *exchange) await(rank int) {
	s := x.series.scope
	if cause := s.silence(rank); cause != nil {
		x.failAll(&round.Failure{Rank: s.placeOf(s.members, rank), Cause: cause})
		return
	}
	x.needs(rank)
}

func (x *exchange) message(kind messageKind) *Message {
	m := x.series.scope.message(kind)
	m.series, m.number = x.series.key, x.number-x.series.ownReported
	return m
}

func (x *exchange) tellOthers(m *Message) {
	s := x.series.scope
	for seat, rank := range x.seats {
		if seat != x.seat && !s.gone.Get(rank) {
			s.send(m, rank)
		}
	}
}

// delivered follows the arrival of this rank's results.
func (x *exchange) delivered() {
	if !x.call.Atomic {
		x.finish(nil)
		return
	}
	ballot := x.ballot
	x.phase, x.step, x.sent, x.summary, x.call.Ballot = voting, 0, false, summary{}, &ballot
	x.progress()
}

func (x *exchange) finish(f *round.Failure) {
	if x.call.Kind == round.Skip {
		f = nil
	}
	if f != nil && x.call.Kind == round.Split && x.call.NewScope == nil {
		x.splitFailed(f)
	}
	x.series.scope.world.Finish(x.detach(), f)
}

// detach ends the machine's part in the call, and returns it.
func (x *exchange) detach() *round.Call {
	ks, c := x.series, x.call
	s := ks.scope
	x.stopArrivalCheck()
	x.leaveBlock()
	if x.board != 0 {
		s.boards.Release(x.board, x.meeting)
	}
	s.inlineBytes -= x.reserved
	if c.Timed {
		s.timed--
	}
	if c.Blocking {
		ks.blocked = false
	}
	x.call, c.State, c.Last = nil, nil, x.last
	s.recycle(x)
	s.live.Delete(x.serial)
	ks.rounds.Delete(x.number)
	ks.forgetIfUnused()
	s.callEnded(x)
	s.world.Forget(x.serial)
	return c
}
