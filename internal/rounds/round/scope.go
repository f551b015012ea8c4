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
	keyless    *keySeries // kept out of the map, which would slow the commonest round
	keyed      map[SeriesID]*keySeries
	peakKeyed  int
	unattended list.List // rounds in which no call waits, oldest first
	matcher    Matcher

	departures []*departure // in the order they happened
	departed   []*departure // the same by rank, once there is one
	left       int          // how many of them are final
	aborted    *Failure

	parent      *Scope
	members     []int // each rank's number in the parent; nil if the same
	inherited   int   // the parent's left, when last looked at
	hasChildren bool

	opened  *openedScope
	invites map[invitee]*list.List // of the scopes that were opened in this one, oldest first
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

func (s *Scope) find(id SeriesID) *keySeries {
	if id == (SeriesID{}) {
		return s.keyless
	}
	return s.keyed[id]
}

func (s *Scope) add(ks *keySeries) {
	if ks.id == (SeriesID{}) {
		s.keyless = ks
		return
	}
	if s.keyed == nil {
		s.keyed = map[SeriesID]*keySeries{}
	}
	s.keyed[ks.id] = ks
	s.peakKeyed = max(s.peakKeyed, len(s.keyed))
}

func (s *Scope) remove(ks *keySeries) {
	if ks == s.keyless {
		s.keyless = nil
		return
	}
	delete(s.keyed, ks.id)
	if len(s.keyed) == 0 && s.peakKeyed > maxSpare { // a map never gives memory back
		s.keyed, s.peakKeyed = nil, 0
	}
}

// allSeries returns the series in a fixed order, so that effects replay.
func (s *Scope) allSeries() []*keySeries {
	keyed := slices.SortedFunc(maps.Values(s.keyed), func(a, b *keySeries) int { return a.id.Compare(b.id) })
	if s.keyless != nil {
		keyed = append(keyed, s.keyless)
	}
	return keyed
}

// Compare orders series.
func (id SeriesID) Compare(other SeriesID) int {
	return cmp.Or(cmp.Compare(id.Class, other.Class), cmp.Compare(id.Key, other.Key),
		cmp.Compare(id.From, other.From), cmp.Compare(id.To, other.To))
}

func (s *Scope) departureOf(rank int) *departure {
	if s.departed == nil {
		return nil
	}
	return s.departed[rank]
}

func (s *Scope) hasLeft(rank int) bool {
	d := s.departureOf(rank)
	return d != nil && d.final
}

func (s *Scope) noteDeparture(d *departure) {
	if s.departed == nil {
		s.departed = make([]*departure, s.size)
	}
	if before := s.departed[d.rank]; before != nil {
		s.departures = slices.DeleteFunc(s.departures, func(old *departure) bool { return old == before })
	}
	s.departures, s.departed[d.rank] = append(s.departures, d), d
}

// placeOf returns the number in s of a rank of its parent, or -1.
func (s *Scope) placeOf(rank int) int {
	if s.members == nil {
		return rank
	}
	return slices.Index(s.members, rank)
}

func (s *Scope) inParent(rank int) int {
	if s.members == nil {
		return rank
	}
	return s.members[rank]
}

func (s *Scope) inGroup(rank int) int {
	for ; s != nil; s = s.parent {
		rank = s.inParent(rank)
	}
	return rank
}

// Abort fails the open rounds of a scope and all later calls. It returns the
// failure of a round that somebody had come to, or nil.
func (t *Table) Abort(scope any, rank int, cause error) *Failure {
	t.seatHeld()
	s := scope.(*Scope)
	first := t.clearSeries(s, rank, cause)
	if s.aborted == nil {
		s.aborted = cmp.Or(first, &Failure{Rank: rank, Cause: cause})
	}
	return first
}

// realign makes every count in s start again.
func (t *Table) realign(s *Scope) {
	t.clearSeries(s, Nobody, ErrResynced)
	s.matcher.Realign()
	s.departures = slices.DeleteFunc(s.departures, func(d *departure) bool {
		if !d.final {
			s.departed[d.rank] = nil
		}
		return !d.final
	})
}

// clearSeries fails and forgets every round of s but its resyncs.
func (t *Table) clearSeries(s *Scope, rank int, cause error) (first *Failure) {
	for _, ks := range s.allSeries() {
		if ks.id.Class == Resyncs {
			continue
		}
		for ks.rounds.Len() > 0 {
			r := ks.rounds.At(0)
			if !r.decided {
				t.fail(r, rank, cause)
			}
			first = cmp.Or(first, r.failure)
			t.forgetOldest(ks)
		}
		t.forgetFinished(ks)
	}
	return first
}
