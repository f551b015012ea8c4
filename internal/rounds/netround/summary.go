package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
)

const (
	// maxInline is the most payload in one message of an exchange. Past it,
	// sending each byte once is worth the extra steps.
	maxInline = 64 << 10
	// maxOffer is larger, because a contributor whose data was not inline can
	// still fail a quorum round after the cut-off.
	maxOffer = 1 << 20
	// inlineCredit bounds what a rank sends ahead, and so what any peer holds for
	// rounds that it has not reached. A round past it moves its data as a job.
	inlineCredit = 16 << 20
)

// A summary is what a step of the exchange says of a run of seats.
type summary struct {
	records []byte // one for each, encoded
	inline  bool   // all their data is in payload: reduced, or end to end
	payload []byte
}

func appendRecord(b []byte, r moves.Record) []byte {
	w := writer{b}
	w.int64(int64(r.Serial))
	w.ints(r.Bytes, r.Part, r.At, r.Tag)
	w.ints(r.Segments, int(r.Board))
	return w.b
}

func decodeRecords(b []byte, n int) ([]moves.Record, bool) {
	records := make([]moves.Record, n)
	return records, decodeRecordsInto(records, b)
}

func decodeRecordsInto(records []moves.Record, b []byte) bool {
	r := reader{b: b}
	for i := range records {
		records[i] = moves.Record{Serial: uint64(r.int64()), Bytes: r.below(moves.MaxBytes), Part: r.int(), At: r.int(), Tag: r.int()}
		records[i].Segments = r.below(moves.MaxSegmentBytes/moves.SegmentBytes + 1)
		records[i].Board = board.Number(r.int())
	}
	return !r.failed && len(r.b) == 0
}

// mayInline reports whether the round's data can travel in the exchange, if it is small.
func (x *exchange) mayInline() bool {
	return x.collective.Inline != moves.NotInline || !x.collective.MovesData()
}

// reducesInline reports whether payloads are reduced, not joined, on their way.
func (x *exchange) reducesInline() bool { return x.collective.Inline == moves.InlineReduced }

// inlineCost returns the most bytes that the call sends to one peer if its data is
// inline, and whether that is allowed.
func (x *exchange) inlineCost() (bytes int, allowed bool) {
	c := x.call
	bytes = len(c.Src)
	switch {
	case c.Quorum > 0:
		return bytes, bytes <= maxOffer
	case x.reducesInline():
		bytes = c.Len * moves.Accumulator(c.Elem).Size()
	case x.collective.Inline == moves.InlineJoined:
		bytes *= len(x.seats)
	}
	return bytes, x.mayInline() && bytes <= maxInline
}

// segments returns the Segments of the call's record.
func (x *exchange) segments() int {
	if c := x.call; c.Len == 0 || c.Len*moves.Accumulator(c.Elem).Size() <= moves.SegmentBytes {
		return 0
	}
	return x.series.scope.world.Segment(x.seats) / moves.SegmentBytes
}

// contribute starts the summary with this rank alone.
func (x *exchange) contribute() {
	s, c := x.series.scope, x.call
	x.takeBoard()
	x.recordSpace = appendRecord(x.recordSpace[:0], moves.Record{Serial: x.serial, Bytes: len(c.Src), Part: c.Part, At: c.At, Tag: c.Tag, Segments: x.segments(), Board: x.board})
	x.records = x.recordSpace
	cost, allowed := x.inlineCost()
	if !allowed || x.board != 0 && x.isLarge() || x.passesWhole() || s.inlineBytes+cost > inlineCredit {
		return
	}
	s.inlineBytes += cost
	x.reserved, x.inline, x.payload = cost, true, c.Src
	if x.reducesInline() && c.Quorum == 0 && moves.Accumulator(c.Elem) != c.Elem {
		x.payload = elem.Alloc(cost)
		moves.Widen(c.Elem, x.payload, c.Src)
	}
}

// merge adds a peer's summary, which it may overwrite. It reports whether it fits.
func (x *exchange) merge(theirs summary, st step) bool {
	c := x.call
	if x.phase == voting {
		return true
	}
	if !x.payloadFits(&theirs) {
		return false
	}
	if st.whole {
		x.summary = theirs
		return true
	}
	low, high := x.summary, theirs
	at := len(x.records)
	if st.peer < x.seat {
		low, high, at = high, low, 0
	}
	x.recordSpace = slices.Insert(x.records, at, theirs.records...)
	x.summary = summary{records: x.recordSpace, inline: low.inline && high.inline}
	switch {
	case !x.inline:
	case x.reducesInline():
		x.payload = theirs.payload
		moves.Combine(c, x.payload, low.payload, high.payload)
	case len(low.payload) == 0:
		x.payload = high.payload
	case len(high.payload) == 0:
		x.payload = low.payload
	default:
		x.payload = slices.Concat(low.payload, high.payload)
	}
	return true
}

func (x *exchange) payloadFits(theirs *summary) bool {
	return !x.reducesInline() || !theirs.inline || len(theirs.payload) == x.call.Len*moves.Accumulator(x.call.Elem).Size()
}
