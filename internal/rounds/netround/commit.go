package netround

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// commit follows the exchange: every seat has come, and all agree.
func (x *exchange) commit() {
	c := x.call
	if x.inline && !c.Atomic && (c.Kind == round.AllReduce || c.Kind == round.Barrier) {
		if c.Kind == round.AllReduce { // the commonest rounds need no records
			conclude(c, c.Dst, x.payload, len(x.seats))
		}
		x.finish(nil)
		return
	}
	records, ok := decodeRecords(x.records, len(x.seats))
	if ok && c.Kind.Partitioned() {
		part := func(seat int) (int, int) { return records[seat].part, records[seat].at }
		if rank, err := round.CheckPartition(c.Len, len(records), part); err != nil {
			x.fail(&round.Failure{Rank: rank, Cause: err})
			return
		}
	}
	if !ok || !x.fits(records) {
		x.failAll(x.malformed())
		return
	}
	x.ballot = round.Ballot{Origin: x.seats[0], Serial: records[0].serial}
	switch {
	case c.Kind == round.Resync:
		x.series.scope.realign(uint64(x.number) + 1)
	case c.Kind == round.Split:
		x.series.scope.split(c, records)
		if x.call == nil { // one subgroup too many has fenced the process
			return
		}
	case c.Kind == round.Barrier:
	case x.inline:
		x.unpack(records)
	default:
		x.move(&Job{records: records})
		return
	}
	x.delivered()
}

// fits reports whether the records agree with the description and the payload.
func (x *exchange) fits(records []record) bool {
	c, total := x.call, 0
	for _, r := range records {
		total += r.bytes
		if c.Kind.Partitioned() && (r.part < 0 || r.part > c.Len) ||
			c.Kind == round.AllGatherInto && r.bytes != r.part*c.Elem.Size() {
			return false
		}
	}
	return !x.inline || folds(c) || total == len(x.payload)
}

// unpack delivers results that rode in the exchange.
func (x *exchange) unpack(records []record) {
	c := x.call
	switch c.Kind {
	case round.AllReduce, round.Agree, round.Reduce:
		if c.Kind != round.Reduce || c.Rank == c.Root {
			conclude(c, c.Dst, x.payload, len(records))
		}
	case round.ReduceScatter:
		conclude(c, c.Dst, partsOf(x.payload, records, accumulator(c.Elem).Size())[x.seat], len(records))
	case round.Broadcast, round.AllGatherInto:
		elem.Copy(c.Dst, x.payload)
	default:
		if receivesParts(c) {
			block := elem.Alloc(len(x.payload))
			copy(block, x.payload)
			setParts(c, block, records)
		}
	}
}

// receivesParts reports whether c gets a copy of what every seat contributes.
func receivesParts(c *round.Call) bool {
	switch c.Kind {
	case round.Transfer:
		return c.Seat() == round.ReceiverSeat
	case round.Gather, round.ReduceValue:
		return c.Rank == c.Root
	}
	return true
}

// setParts cuts block into c's results, one for each seat.
func setParts(c *round.Call, block []byte, records []record) {
	c.Got, c.Tags = make([][]byte, len(records)), make([]int, len(records))
	for i, r := range records {
		c.Got[i], c.Tags[i], block = block[:r.bytes:r.bytes], r.tag, block[r.bytes:]
	}
}

// allocateParts is setParts for data that has yet to come.
func allocateParts(c *round.Call, records []record) error {
	total := 0
	for _, r := range records {
		if total += r.bytes; total > dense.MaxBytes() {
			return errs.New(errs.ResourceExhausted, "the results would pass this machine's %d bytes of memory", dense.MaxBytes())
		}
	}
	setParts(c, elem.Alloc(total), records)
	return nil
}

// partsOf cuts the whole of a partitioned round, whose elements have size bytes.
func partsOf(whole []byte, records []record, size int) [][]byte {
	parts := make([][]byte, len(records))
	for i, r := range records {
		parts[i], whole = whole[:r.part*size], whole[r.part*size:]
	}
	return parts
}

// split admits c to the subgroup of its colour.
func (s *scope) split(c *round.Call, records []record) {
	if c.Part < 0 {
		return
	}
	colours, orders := make([]int, len(records)), make([]int, len(records))
	for i, r := range records {
		colours[i], orders[i] = r.part, r.at
	}
	colours[c.Rank] = c.Part
	members := round.Subgroup(colours, orders, c.Part)
	sub := s.scope(scopeID{kind: ownedScope, origin: s.members[members[0]], serial: records[members[0]].serial})
	for i, place := range members {
		members[i] = s.members[place]
	}
	c.Admission = round.Admission{NewScope: sub, NewRank: s.placeOf(members, s.rank), NewSize: len(members)}
	sub.enterUnder(s, members)
}
