package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A quorum round cannot wait for the exchange, which needs every rank. So each
// rank also makes an offer straight to the root, who tells all its verdict.

func (x *exchange) offer() {
	if c := x.call; c.Rank != c.Root {
		m := x.message(offerMessage)
		m.desc, m.summary = c.Desc, x.summary
		x.series.scope.send(m, x.seats[c.Root])
	}
	x.records, x.payload = nil, nil
}

// retractOffer waits for the root to have heard, or to have counted the offer
// already, so that a rank that is told it was left out really was.
func (x *exchange) retractOffer(cause error) {
	if x.dropOut(cause, nil) {
		x.giveUpLater(cause, x.finishLeftOut)
		x.series.scope.send(x.message(checkMessage), x.seats[x.call.Root])
	}
}

func (x *exchange) finishLeftOut() {
	var why error
	for _, d := range x.drops {
		if d.rank == x.seats[x.seat] {
			why = d.cause
		}
	}
	x.finish(round.LeftOut(x.call.Kind, x.call.Rank, why))
}

// breaksQuorum returns the drop after which the round cannot succeed, if any.
func (x *exchange) breaksQuorum(drops []drop) *drop {
	c := x.call
	root := x.seats[c.Root]
	for i := range drops {
		d := &drops[i]
		switch {
		case x.verdict == nil:
			if d.rank == root || i == len(x.seats)-c.Quorum {
				return d
			}
		case d.rank == root && !x.inline, x.phase == moving && slices.Contains(x.yetToSend, d.rank):
			return d
		}
	}
	return nil
}

func (x *exchange) awaitQuorum() {
	c := x.call
	switch {
	case c.Rank == c.Root:
		x.decideQuorum()
	case x.verdict == nil:
		x.await(x.seats[c.Root])
	case !slices.Contains(x.verdict.ranks, c.Rank):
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

func (x *exchange) decideQuorum() {
	s, c := x.series.scope, x.call
	drops := x.dropped()
	offers := make([]*Message, len(x.seats))
	for _, m := range x.heard {
		if seat := s.placeOf(x.seats, m.From); m.kind == offerMessage && seat >= 0 && !includes(drops, m.From) {
			offers[seat] = m
		}
	}
	var contributors []int
	for seat, rank := range x.seats {
		if seat == x.seat || offers[seat] != nil {
			contributors = append(contributors, seat)
		} else if cause := s.silent[rank]; cause != nil && !includes(drops, rank) {
			x.drops = append(x.drops, drop{rank: rank, cause: cause})
			x.progress()
			return
		} else if cause == nil {
			s.world.Await(rank)
		}
	}
	if len(contributors)+len(drops) == len(x.seats) || x.cutOff && len(contributors) >= c.Quorum {
		x.announceVerdict(contributors, offers)
	}
}

func (x *exchange) announceVerdict(contributors []int, offers []*Message) {
	c := x.call
	records, offered := make([]moves.Record, len(x.seats)), make([]*summary, len(x.seats))
	records[x.seat].Bytes = len(c.Src)
	offered[x.seat] = &summary{inline: true, payload: c.Src}
	for _, seat := range contributors {
		if seat == x.seat {
			continue
		}
		offer := &offers[seat].summary
		r, ok := decodeRecords(offer.records, 1)
		if !ok || offer.inline && r[0].Bytes != len(offer.payload) || c.Kind.Reduces() && r[0].Bytes != len(c.Src) {
			x.failAll(x.malformed())
			return
		}
		records[seat], offered[seat] = r[0], offer
		if !offer.inline {
			x.yetToSend = append(x.yetToSend, x.seats[seat])
		}
	}
	x.verdict = x.message(verdictMessage)
	x.verdict.desc, x.verdict.ranks, x.verdict.records = c.Desc, contributors, appendRecord(nil, moves.Record{Serial: x.serial})
	x.tellOthers(x.verdict)
	c.Contributors = contributors
	x.start(x.newJob(func(j *moves.Job) { collectOffers(j, offered) }, records))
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
