package round

import (
	"container/list"
	"slices"

	"github.com/troupe-engine/troupe/internal/ring"
)

// A LineID names a series of rounds within a scope. A rank's n-th call on a
// line meets the others' n-th.
type LineID struct {
	Class    Class
	From, To int
	Key      string
}

// Class keeps apart the lines that share a key.
type Class uint8

// The classes of line.
const (
	Collectives Class = iota
	Transfers
	Resyncs
)

// Line returns the line that c takes its turn on.
func (c *Call) Line() LineID {
	switch c.Kind {
	case Transfer:
		return LineID{Class: Transfers, From: c.From, To: c.To, Key: c.Key}
	case Resync:
		return LineID{Class: Resyncs}
	}
	return LineID{Key: c.Key}
}

// The seats of a transfer. They are not ranks, so a rank can send to itself.
const (
	SenderSeat = iota
	ReceiverSeat
)

// Seat returns c's place on its line, which is its rank unless c is a transfer.
func (c *Call) Seat() int {
	if c.Kind != Transfer {
		return c.Rank
	}
	return c.Part
}

// RankAt is the inverse of Call.Seat.
func (id LineID) RankAt(seat int) int {
	switch {
	case id.Class != Transfers:
		return seat
	case seat == SenderSeat:
		return id.From
	}
	return id.To
}

// Seats returns how many calls make a round on this line of a scope.
func (id LineID) Seats(scopeSize int) int {
	if id.Class == Transfers {
		return 2
	}
	return scopeSize
}

// A line exists only while some seat has a round to come to, so a key that
// is finished with leaves nothing behind.
type line struct {
	id     LineID
	scope  *Scope
	seats  []seat
	first  uint64 // the number of the oldest round
	rounds ring.Queue[*round]
}

type seat struct {
	next    uint64 // the number of the round that its next call joins
	blocked bool
}

type round struct {
	line    *line
	number  uint64
	calls   []*Call // those waiting, by seat
	waiting int
	last    int // the rank that was seated last
	awaited int // seats that have not come and still may
	dropped []departure

	desc      Desc
	described bool
	describer int
	cutOff    bool

	decided bool
	failure *Failure // nil if it committed

	openIndex  int           // in Table.open, until decided
	unattended *list.Element // in Scope.unattended, while no call waits
}

// excuses reports whether the line's rounds no longer wait for a rank that
// departed. A rank that is only out of step is still awaited in a resync.
func (l *line) excuses(d *departure) bool {
	return d != nil && (d.final || l.id.Class != Resyncs)
}

// missing lists the ranks that have not come to r, ascending.
func (r *round) missing() []int {
	var ranks []int
	for i, s := range r.line.seats {
		if s.next <= r.number {
			ranks = append(ranks, r.line.id.RankAt(i))
		}
	}
	return ranks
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

func (t *Table) lineFor(s *Scope, id LineID) *line {
	l := s.find(id)
	if l == nil {
		l = takeSpare(&t.spareLines)
		l.id, l.scope, l.first = id, s, 0
		l.seats = zeroed(l.seats, id.Seats(s.size))
		s.add(l)
	}
	return l
}

func (t *Table) roundFor(l *line, number uint64) *round {
	if i := int(number - l.first); i < l.rounds.Len() {
		return l.rounds.At(i)
	}
	r := takeSpare(&t.spareRounds)
	r.line, r.number, r.awaited = l, number, len(l.seats)
	r.calls = zeroed(r.calls, len(l.seats))
	r.openIndex = len(t.open)
	t.open = append(t.open, r)
	l.rounds.Push(r)
	for _, d := range l.scope.departures {
		r.excuse(d)
	}
	return r
}

// excuse stops r waiting for the seats of a rank that departed.
func (r *round) excuse(d *departure) {
	l := r.line
	if !l.excuses(d) {
		return
	}
	for i, s := range l.seats {
		if l.id.RankAt(i) == d.rank && s.next <= r.number {
			r.awaited--
			r.dropped = append(r.dropped, *d)
		}
	}
}

// tidy forgets the rounds of l that nobody will come to any more.
func (t *Table) tidy(l *line) {
	for l.rounds.Len() > 0 && l.rounds.At(0).awaited == 0 {
		t.forgetOldest(l)
	}
	// A resync line may have forgotten rounds, so its counts must stay.
	if l.rounds.Len() == 0 && l.id.Class != Resyncs {
		l.scope.remove(l)
		l.id, l.scope = LineID{}, nil
		keepSpare(&t.spareLines, l)
	}
}

func (t *Table) forgetOldest(l *line) {
	r := l.rounds.Pop()
	l.first++
	r.markAttended()
	*r = round{calls: r.calls}
	keepSpare(&t.spareRounds, r)
}

func (r *round) markAttended() {
	if r.unattended != nil {
		r.line.scope.unattended.Remove(r.unattended)
		r.unattended = nil
	}
}

// account keeps the scope's list of unattended rounds true to r.
func (r *round) account() {
	switch {
	case r.waiting > 0:
		r.markAttended()
	case r.awaited > 0 && r.unattended == nil:
		r.unattended = r.line.scope.unattended.PushBack(r)
	}
}
