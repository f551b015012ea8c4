package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/round"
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

// A summary stands for a run of seats.
type summary struct {
	records []byte // one for each, encoded
	inline  bool   // all their data is in payload: reduced, or end to end
	payload []byte
}

// A record is what the others need to know of one seat.
type record struct {
	serial        uint64
	bytes         int // that it contributes
	part, at, tag int
}

func (r record) appendTo(b []byte) []byte {
	w := writer{b}
	w.int64(int64(r.serial))
	w.ints(r.bytes, r.part, r.at, r.tag)
	return w.b
}

func decodeRecords(b []byte, n int) ([]record, bool) {
	r, records := reader{b: b}, make([]record, n)
	for i := range records {
		records[i] = record{uint64(r.int64()), r.below(maxBytes), r.int(), r.int(), r.int()}
	}
	return records, !r.failed && len(r.b) == 0
}

// maxBytes keeps sums of lengths from overflowing.
const maxBytes = min(1<<46, 1<<(32<<(^uint(0)>>63)-1)-1)

// contribution returns the bytes that a call brings to every other.
func contribution(c *round.Call) []byte {
	if c.Kind == round.Broadcast && c.Rank == c.Root {
		return c.Dst
	}
	return c.Src
}

// folds reports whether payloads are reduced, not joined, on their way.
func folds(c *round.Call) bool { return c.Kind.Reduces() && c.Kind != round.Scan }

// inlineCost returns the most bytes that c sends to one peer if its data is inline.
func inlineCost(c *round.Call, seats int) (bytes int, mayInline bool) {
	bytes = len(contribution(c))
	switch {
	case c.Quorum > 0:
		return bytes, bytes <= maxOffer
	case c.Kind == round.Scan, c.Kind == round.Scatter, c.Kind == round.AllToAll:
		return 0, false
	case folds(c):
		bytes = c.Len * accumulator(c.Elem).Size()
	case c.Kind != round.Broadcast && c.Kind != round.Transfer:
		bytes *= seats
	}
	return bytes, bytes <= maxInline
}

// contribute starts the summary with this rank alone.
func (x *exchange) contribute() {
	s, c := x.series.scope, x.call
	data := contribution(c)
	x.recordSpace = record{x.serial, len(data), c.Part, c.At, c.Tag}.appendTo(x.recordSpace[:0])
	x.records = x.recordSpace
	cost, mayInline := inlineCost(c, len(x.seats))
	if !mayInline || s.inlineBytes+cost > inlineCredit {
		return
	}
	s.inlineBytes += cost
	x.reserved, x.inline, x.payload = cost, true, data
	if folds(c) && c.Quorum == 0 && accumulator(c.Elem) != c.Elem {
		x.payload = elem.Alloc(cost)
		widen(c.Elem, x.payload, data)
	}
}

// merge adds a peer's summary, which it may overwrite. It reports whether it fits.
func (x *exchange) merge(theirs summary, st step) bool {
	c := x.call
	if x.phase == voting || c.Quorum > 0 {
		return true
	}
	if folds(c) && theirs.inline && len(theirs.payload) != c.Len*accumulator(c.Elem).Size() {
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
	case folds(c):
		x.payload = theirs.payload
		fold(c, x.payload, low.payload, high.payload)
	case len(low.payload) == 0:
		x.payload = high.payload
	case len(high.payload) == 0:
		x.payload = low.payload
	default:
		x.payload = slices.Concat(low.payload, high.payload)
	}
	return true
}

// accumulator returns the type in which partial results travel, so that 16-bit
// floats are rounded only once.
func accumulator(t elem.Type) elem.Type {
	if t == elem.Float16 || t == elem.BFloat16 {
		return elem.Float32
	}
	return t
}

func widen(t elem.Type, dst, src []byte) {
	kernels.Widen(t, elem.Slice[float32](dst), elem.Slice[uint16](src))
}

// fold combines two partial results, of lower and of higher ranks.
func fold(c *round.Call, dst, low, high []byte) {
	t, op := accumulator(c.Elem), c.Op
	if op == elem.Mean {
		op = elem.Sum
	}
	kernels.Reduce(t, op, [][]byte{dst}, [][]byte{low, high}, 0, len(dst)/t.Size())
}

// conclude turns the fold of all ranks into the result. total may be dst.
func conclude(c *round.Call, dst, total []byte, ranks int) {
	t := accumulator(c.Elem)
	if t == c.Elem {
		elem.Copy(dst, total)
		total = dst
	}
	if c.Op == elem.Mean {
		kernels.Divide(t, total, ranks)
	}
	if t != c.Elem {
		kernels.Narrow(c.Elem, elem.Slice[uint16](dst), elem.Slice[float32](total))
	}
}
