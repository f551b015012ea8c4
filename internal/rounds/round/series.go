package round

import (
	"container/list"
	"slices"

	"github.com/troupe-engine/troupe/internal/ring"
)

// A SeriesID names a series of rounds within a scope. A rank's n-th call on a
// series meets the others' n-th.
type SeriesID struct {
	Class    Class
	From, To int
	Key      string
}

// Class keeps apart the series that have the same key.
type Class uint8

// The classes of series.
const (
	Collectives Class = iota
	Transfers
	Resyncs
)

// Series returns the series that c takes its turn on.
func (c *Call) Series() SeriesID {
	switch c.Kind {
	case Transfer:
		return SeriesID{Class: Transfers, From: c.From, To: c.To, Key: c.Key}
	case Resync:
		return SeriesID{Class: Resyncs}
	}
	return SeriesID{Key: c.Key}
}

// The seats of a transfer. They are not ranks, so a rank can send to itself.
const (
	SenderSeat = iota
	ReceiverSeat
)

// Seat returns c's place on its series, which is its rank unless c is a transfer.
func (c *Call) Seat() int {
	if c.Kind != Transfer {
		return c.Rank
	}
	return c.Part
}

// RankAt is the inverse of Call.Seat.
func (id SeriesID) RankAt(seat int) int {
	switch {
	case id.Class != Transfers:
		return seat
	case seat == SenderSeat:
		return id.From
	}
	return id.To
}

// Seats returns how many calls make a round on this series of a scope.
func (id SeriesID) Seats(scopeSize int) int {
	if id.Class == Transfers {
		return 2
	}
	return scopeSize
}

// A keySeries holds the rounds of one SeriesID. It exists only while some seat has a
// round to come to, so a key that is finished with leaves nothing behind.
type keySeries struct {
	id     SeriesID
	scope  *Scope
	seats  []seat
	first  uint64 // the number of the oldest round
	rounds ring.Queue[*round]

	lastForgotten *Failure // of the round before that, if some seat has yet to come to it
}

type seat struct {
	next    uint64 // the number of the round that its next call joins
	blocked bool
}

type round struct {
	series  *keySeries
	number  uint64
	calls   []*Call // those waiting, by seat
	waiting int
	last    int // the rank that was seated last
	awaited int // seats that have not come and still may
	dropped []departure
	absent  []int // what missing last returned, until a seat comes

	desc      Desc
	described bool
	describer int
	cutOff    bool

	decided bool
	failure *Failure // nil if it committed

	openIndex  int           // in Table.open, until decided
	unattended *list.Element // in Scope.unattended, while no call waits
	early      EarlySend     // in Scope.matcher, until the receiver comes
}

// goesOnWithout reports whether the rounds of ks no longer wait for a rank that
// departed. A rank that is only out of step is still awaited in a resync.
func (ks *keySeries) goesOnWithout(d *departure) bool {
	return d != nil && (d.final || ks.id.Class != Resyncs)
}

// missing lists the ranks that have not come to r, ascending. Its callers share the list.
func (r *round) missing() []int {
	if r.absent == nil {
		for i, s := range r.series.seats {
			if s.next <= r.number {
				r.absent = append(r.absent, r.series.id.RankAt(i))
			}
		}
	}
	return r.absent
}

// maxSpare bounds each free list. They keep warm rounds from allocating.
const maxSpare = 32

func takeSpare[T any](spare *[]*T) *T {
	n := len(*spare)
	if n == 0 {
		return new(T)
	}
	v := (*spare)[n-1]
	*spare = (*spare)[:n-1]
	return v
}

func keepSpare[T any](spare *[]*T, v *T) {
	if len(*spare) < maxSpare {
		*spare = append(*spare, v)
	}
}

func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

func (t *Table) seriesFor(s *Scope, id SeriesID) *keySeries {
	ks := s.find(id)
	if ks == nil {
		ks = takeSpare(&t.spareSeries)
		ks.id, ks.scope, ks.first, ks.lastForgotten = id, s, 0, nil
		ks.seats = zeroed(ks.seats, id.Seats(s.size))
		s.add(ks)
	}
	return ks
}

func (t *Table) roundFor(ks *keySeries, number uint64) *round {
	if i := int(number - ks.first); i < ks.rounds.Len() {
		return ks.rounds.At(i)
	}
	r := takeSpare(&t.spareRounds)
	r.series, r.number, r.awaited = ks, number, len(ks.seats)
	r.calls = zeroed(r.calls, len(ks.seats))
	r.openIndex = len(t.open)
	t.open = append(t.open, r)
	ks.rounds.Push(r)
	for _, d := range ks.scope.departures {
		r.stopAwaiting(d)
	}
	return r
}

// stopAwaiting stops r waiting for the seats of a rank that departed.
func (r *round) stopAwaiting(d *departure) {
	ks := r.series
	if !ks.goesOnWithout(d) {
		return
	}
	from, to := d.rank, d.rank+1
	if ks.id.Class == Transfers {
		from, to = 0, len(ks.seats)
	}
	for i := from; i < to; i++ {
		if ks.id.RankAt(i) == d.rank && ks.seats[i].next <= r.number {
			r.awaited--
			r.dropped = append(r.dropped, *d)
		}
	}
}

// forgetFinished forgets the rounds of ks that nobody will come to any more.
func (t *Table) forgetFinished(ks *keySeries) {
	for ks.rounds.Len() > 0 && ks.rounds.At(0).awaited == 0 {
		t.forgetOldest(ks)
	}
	// A resync series may have forgotten rounds, so its counts must stay.
	if ks.rounds.Len() == 0 && ks.id.Class != Resyncs {
		ks.scope.remove(ks)
		ks.id, ks.scope = SeriesID{}, nil
		keepSpare(&t.spareSeries, ks)
	}
}

func (t *Table) forgetOldest(ks *keySeries) {
	r := ks.rounds.Pop()
	ks.first++
	r.markAttended()
	ks.scope.matcher.Remove(&r.early)
	*r = round{calls: r.calls}
	keepSpare(&t.spareRounds, r)
}

func (r *round) markAttended() {
	if r.unattended != nil {
		r.series.scope.unattended.Remove(r.unattended)
		r.unattended = nil
	}
}

// trackUnattended keeps the scope's list of unattended rounds true to r.
func (r *round) trackUnattended() {
	switch {
	case r.waiting > 0:
		r.markAttended()
	case r.awaited > 0 && r.unattended == nil:
		r.unattended = r.series.scope.unattended.PushBack(r)
	}
}
