package round

import (
	"cmp"
	"container/list"
	"maps"
	"slices"
)

// A Scope is a set of rounds of its own, among size ranks. A Table keeps no
// record of an idle scope, so dropping one frees it.
type Scope struct {
	size       int
	keyless    *line // kept out of the map, which would slow the commonest round
	lines      map[LineID]*line
	peakLines  int
	unattended list.List // rounds in which no call waits, oldest first

	departures []*departure // in the order they happened
	left       int          // how many of them are final
	aborted    *Failure

	parent      *Scope
	members     []int // each rank's number in the parent; nil if the same
	inherited   int   // the parent's left, when last looked at
	hasChildren bool

	session *session
}

// A departure is a rank that rounds no longer wait for.
type departure struct {
	rank  int
	cause error
	final bool // it has left; otherwise it is out of step until a resync
}

func (d *departure) failure() *Failure { return &Failure{Rank: d.rank, Cause: d.cause} }

// NewScope returns a scope that depends on no other.
func NewScope(size int) *Scope { return &Scope{size: size} }

// child returns a scope that a rank leaves when it leaves s.
func (s *Scope) child(size int, members []int) *Scope {
	s.hasChildren = true
	return &Scope{size: size, parent: s, members: members}
}

func (s *Scope) find(id LineID) *line {
	if id == (LineID{}) {
		return s.keyless
	}
	return s.lines[id]
}

func (s *Scope) add(l *line) {
	if l.id == (LineID{}) {
		s.keyless = l
		return
	}
	if s.lines == nil {
		s.lines = map[LineID]*line{}
	}
	s.lines[l.id] = l
	s.peakLines = max(s.peakLines, len(s.lines))
}

func (s *Scope) remove(l *line) {
	if l == s.keyless {
		s.keyless = nil
		return
	}
	delete(s.lines, l.id)
	if len(s.lines) == 0 && s.peakLines > maxSpare { // a map never gives memory back
		s.lines, s.peakLines = nil, 0
	}
}

// allLines returns the lines in a fixed order, so that effects replay.
func (s *Scope) allLines() []*line {
	lines := slices.SortedFunc(maps.Values(s.lines), func(a, b *line) int { return a.id.Compare(b.id) })
	if s.keyless != nil {
		lines = append(lines, s.keyless)
	}
	return lines
}

// Compare orders lines.
func (id LineID) Compare(other LineID) int {
	return cmp.Or(cmp.Compare(id.Class, other.Class), cmp.Compare(id.Key, other.Key),
		cmp.Compare(id.From, other.From), cmp.Compare(id.To, other.To))
}

func (s *Scope) departureOf(rank int) *departure {
	for _, d := range s.departures {
		if d.rank == rank {
			return d
		}
	}
	return nil
}

// Abort fails the open rounds of a scope and all later calls. It returns the
// failure of a round that somebody had come to, or nil.
func (t *Table) Abort(scope any, rank int, cause error) *Failure {
	t.seatHeld()
	s := scope.(*Scope)
	first := t.clearLines(s, rank, cause)
	if s.aborted == nil {
		s.aborted = cmp.Or(first, &Failure{Rank: rank, Cause: cause})
	}
	return first
}

// realign makes every count in s start again.
func (t *Table) realign(s *Scope) {
	t.clearLines(s, Nobody, ErrResynced)
	s.departures = slices.DeleteFunc(s.departures, func(d *departure) bool { return !d.final })
}

// clearLines fails and forgets every round of s but its resyncs.
func (t *Table) clearLines(s *Scope, rank int, cause error) (first *Failure) {
	for _, l := range s.allLines() {
		if l.id.Class == Resyncs {
			continue
		}
		for l.rounds.Len() > 0 {
			r := l.rounds.At(0)
			if !r.decided {
				t.fail(r, rank, cause)
			}
			first = cmp.Or(first, r.failure)
			t.forgetOldest(l)
		}
		t.tidy(l)
	}
	return first
}
