package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// commit follows the exchange: every seat has come, and all agree.
func (x *exchange) commit() {
	c := x.call
	if x.inline && !c.Atomic && (c.Kind == round.AllReduce || c.Kind == round.Barrier) {
		if c.Kind == round.AllReduce { // the commonest rounds need no records
			moves.FinishReduction(c, c.Dst, x.payload, len(x.seats))
		}
		x.finish(nil)
		return
	}
	x.decoded = slices.Grow(x.decoded[:0], len(x.seats))[:len(x.seats)]
	records, ok := x.decoded, decodeRecordsInto(x.decoded, x.records)
	if ok && c.Kind == round.Transfer {
		if err := round.CheckRoom(c, records[round.SenderSeat].Bytes, records[round.ReceiverSeat].At); err != nil {
			x.fail(&round.Failure{Rank: round.Nobody, Cause: err})
			return
		}
	}
	if ok && c.Kind.Partitioned() {
		part := func(seat int) (int, int) { return records[seat].Part, records[seat].At }
		if rank, err := round.CheckPartition(c.Len, len(records), part); err != nil {
			x.fail(&round.Failure{Rank: rank, Cause: err})
			return
		}
	}
	if !ok || !x.fits(records) {
		x.failAll(x.malformed())
		return
	}
	x.ballot = round.Ballot{Origin: x.seats[0], Serial: records[0].Serial}
	switch {
	case c.Kind == round.Resync:
		x.series.scope.realign(uint64(x.number) + 1)
	case c.Kind == round.Split:
		x.series.scope.split(c, records)
		if x.call == nil { // one subgroup too many has fenced the process
			return
		}
	case !x.collective.MovesData():
	case x.inline:
		x.collective.Unpack(c, moves.Payload{Data: x.payload, Records: records, Seat: x.seat})
	default:
		x.moveData(records)
		return
	}
	x.delivered()
}

// fits reports whether the records agree with the description and the payload.
func (x *exchange) fits(records []moves.Record) bool {
	c, total := x.call, 0
	for _, r := range records {
		total += r.Bytes
		if c.Kind.Partitioned() && (r.Part < 0 || r.Part > c.Len) || x.collective.Fits != nil && !x.collective.Fits(c, r) {
			return false
		}
	}
	return !x.inline || x.mayInline() && (x.reducesInline() || total == len(x.payload))
}
