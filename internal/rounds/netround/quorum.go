package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A quorum round cannot wait for the exchange, which needs every rank. So each
// rank makes an offer straight to the root, who tells all its verdict.

func (x *exchange) isQuorumRoot() bool { return x.call.Quorum > 0 && x.call.Rank == x.call.Root }

func (x *exchange) offer() {
	if c := x.call; c.Rank != c.Root {
		m := x.message(offerMessage)
		space := m.summary
		m.desc, m.summary = c.Desc, x.summary
		x.series.scope.send(m, x.seats[c.Root])
		m.summary = space
		m.recycle()
	} else {
		x.hurryVerdicts()
	}
	x.records, x.payload = nil, nil
}

// hurryVerdicts is for a root that needs its ranks again. The verdict of a request can
// wait otherwise, since it is the last thing that a contributor hears.
func (x *exchange) hurryVerdicts() {
	s := x.series.scope
	for _, place := range s.answered {
		if rank := s.members[place]; s.endpointOf(rank) == nil {
			s.world.Hurry(rank)
		}
	}
}

// noteOffer is for an offer that agrees with this rank's call.
func (x *exchange) noteOffer(m *Message) {
	if len(x.offers) == 0 {
		x.offers = append(x.offers, make([]*Message, len(x.seats))...)
	}
	if seat := x.series.scope.placeOf(x.seats, m.From); seat >= 0 {
		x.offers[seat] = m
	}
}

// hasOffered reports whether the root has heard from a seat, if only that it drops out.
func (x *exchange) hasOffered(seat int) bool {
	return len(x.offers) > 0 && x.offers[seat] != nil || slices.ContainsFunc(x.drops, func(d drop) bool { return d.rank == x.seats[seat] && d.came })
}

// absentees lists the seats that the root has not heard from.
func (x *exchange) absentees() (seats []int) {
	for seat := range x.seats {
		if seat != x.seat && !x.hasOffered(seat) {
			seats = append(seats, seat)
		}
	}
	return seats
}

// lateFor lists whom a rank has waited for in vain, if this is the root and that rank's
// deadline has passed. After a cancel, they may just be on their way.
func (x *exchange) lateFor(rank int) []int {
	timedOut := func(d drop) bool { return d.rank == rank && round.IsDeadline(d.cause) }
	if x.call == nil || !x.isQuorumRoot() || !slices.ContainsFunc(x.drops, timedOut) {
		return nil
	}
	return x.absentees()
}

// tellRoot sends a drop or a fail, for the root to pass on if the round fails.
func (x *exchange) tellRoot(m *Message) {
	m.flag = true
	x.series.scope.send(m, x.seats[x.call.Root])
}

// retractOffer waits for the root to have heard, or to have counted the offer
// already, so that a rank that is told it was left out really was.
func (x *exchange) retractOffer(cause error) {
	x.dropOut(cause, nil)
	x.giveUpLater(cause, func() { x.endRetraction(nil) })
	x.series.scope.send(x.message(checkMessage), x.seats[x.call.Root])
}

func (x *exchange) endRetraction(missing []int) {
	x.stopArrivalCheck()
	if own := x.ownDrop(); own != nil {
		own.missing = missing
	}
	if !x.failIfDropped() {
		x.finishLeftOut()
	}
}

func (x *exchange) ownDrop() *drop {
	if i := slices.IndexFunc(x.drops, func(d drop) bool { return d.rank == x.seats[x.seat] }); i >= 0 {
		return &x.drops[i]
	}
	return nil
}

func (x *exchange) finishLeftOut() {
	var own drop
	if d := x.ownDrop(); d != nil {
		own = *d
	}
	f := round.LeftOut(x.call.Kind, x.call.Rank, own.cause)
	f.Missing = own.missing
	x.finish(f)
}

// failIfQuorumBroken fails the round if it cannot succeed after drops.
func (x *exchange) failIfQuorumBroken(drops []drop) bool {
	s, c := x.series.scope, x.call
	for i := range drops {
		switch d := &drops[i]; {
		case d.rank == x.seats[c.Root] && (x.verdict == nil || !x.inline):
			x.failFor(d)
			return true
		case x.phase == moving && slices.Contains(x.yetToSend, d.rank):
			x.failAll(&round.Failure{Rank: s.placeOf(s.members, d.rank), Cause: d.cause})
			return true
		}
	}
	// A call that is giving up has an error on its way, which names the missing.
	spare := len(x.seats) - c.Quorum
	if x.verdict != nil || len(drops) <= spare || x.arrivalCheck != nil {
		return false
	}
	d := drops[spare]
	if i := slices.IndexFunc(drops, func(d drop) bool { return round.IsDeadline(d.cause) }); i >= 0 && x.isQuorumRoot() {
		d = drops[i]
		d.missing = x.absentees()
	}
	f := &round.Failure{Rank: round.QuorumCulprit(c.Root, s.placeOf(s.members, d.rank), d.missing, d.cause), Missing: d.missing, Cause: d.cause}
	if x.isQuorumRoot() {
		x.failAll(f)
		return true
	}
	x.tellRoot(x.failMessage(f))
	x.noteSentFailure(f.Cause)
	x.fail(f)
	return true
}

func (x *exchange) awaitQuorum() {
	c := x.call
	switch {
	case c.Rank == c.Root:
		x.decideQuorum()
	case x.verdict == nil:
		x.awaitRoot()
	case !x.verdict.flag:
		x.finishLeftOut()
	case x.inline:
		x.finish(nil)
	default:
		root, ok := decodeRecords(x.verdict.records, 1)
		if !ok {
			x.failAll(x.malformed())
			return
		}
		records := make([]moves.Record, len(x.seats))
		records[c.Root] = root[0]
		x.start(x.newJob(func(j *moves.Job) { j.Send(c.Root, c.Src) }, records))
	}
}

// awaitRoot tells nobody if the root is silent. Only this rank's connection may have broken,
// and then the others can still make a quorum. Each of them waits on the root itself.
func (x *exchange) awaitRoot() {
	root := x.call.Root
	if cause := x.series.scope.silence(x.seats[root]); cause != nil {
		x.fail(&round.Failure{Rank: root, Cause: cause})
		return
	}
	x.needs(x.seats[root])
}

func (x *exchange) decideQuorum() {
	s, c, drops := x.series.scope, x.call, x.dropped()
	contributes := func(seat int) bool {
		return seat == x.seat || len(x.offers) > 0 && x.offers[seat] != nil && !includes(drops, x.seats[seat])
	}
	count, awaited := 0, 0
	for seat, rank := range x.seats {
		switch {
		case contributes(seat):
			count++
		case includes(drops, rank):
		case s.silence(rank) != nil:
			x.drops = append(x.drops, drop{rank: rank, cause: s.silence(rank)})
			x.progress()
			return
		default:
			awaited++
			x.needs(rank)
		}
	}
	if count < c.Quorum || awaited > 0 && !x.cutOff {
		if x.endCheckIfAnswered(); x.call != nil && x.arrivalCheck != nil && awaited == 0 {
			x.endArrivalCheck()
		}
		return
	}
	contributors := make([]int, 0, count)
	for seat := range x.seats {
		if contributes(seat) {
			contributors = append(contributors, seat)
		}
	}
	x.announceVerdict(contributors)
}

func (x *exchange) announceVerdict(contributors []int) {
	s, c := x.series.scope, x.call
	records, offered := make([]moves.Record, len(x.seats)), make([]*summary, len(x.seats))
	records[x.seat].Bytes = len(c.Src)
	total := len(c.Src)
	offered[x.seat] = &summary{inline: true, payload: c.Src}
	for _, seat := range contributors {
		if seat == x.seat {
			continue
		}
		offer := &x.offers[seat].summary
		r := records[seat:][:1]
		ok := decodeRecordsInto(r, offer.records)
		if !ok || offer.inline && r[0].Bytes != len(offer.payload) || c.Kind.Reduces() && r[0].Bytes != len(c.Src) {
			x.failAll(x.malformed())
			return
		}
		offered[seat], total = offer, total+r[0].Bytes
		if !offer.inline {
			x.yetToSend = append(x.yetToSend, x.seats[seat])
		}
	}
	x.verdict = x.message(verdictMessage)
	x.verdict.desc, x.verdict.records = c.Desc, appendRecord(x.verdict.records, moves.Record{Serial: x.serial})
	for seat, rank := range x.seats {
		x.verdict.flag = offered[seat] != nil
		if x.verdict.canWait = s.openedBy(s.rank) && x.verdict.flag && offered[seat].inline; seat != x.seat && !s.gone.Get(rank) {
			s.send(x.verdict, rank)
		}
	}
	c.Contributors, s.answered = contributors, contributors
	j := x.newJob(func(j *moves.Job) { collectOffers(j, offered) }, records)
	if len(x.yetToSend) > 0 || total > maxInline {
		x.start(j)
	} else if err := j.Run(nil); err != nil { // it needs no pipes, and is too small to hand over
		x.fail(x.jobFailure(err))
	} else {
		x.finish(nil)
	}
}

// collectOffers is the job of a quorum's root. offered is by seat, and has nil for
// those left out.
func collectOffers(j *moves.Job, offered []*summary) {
	c := j.Call
	if !j.AllocateParts() {
		return
	}
	var parts [][]byte
	for seat, offer := range offered {
		switch {
		case offer == nil:
			c.Got[seat] = nil
			continue
		case offer.inline:
			copy(c.Got[seat], offer.payload)
		default:
			j.Receive(seat, c.Got[seat])
		}
		parts = append(parts, c.Got[seat])
	}
	if j.Flush() && c.Kind.Reduces() {
		kernels.Reduce(c.Elem, c.Op, [][]byte{c.Dst}, parts, 0, c.Len)
	}
}
