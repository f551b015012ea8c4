package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/rounds/smallmap"
)

// reportBatch is how many series a rank uses before it reports their counts.
const reportBatch = 256

var resyncSeries = seriesKey{SeriesID: round.SeriesID{Class: round.Resyncs}}

// A keySeries is one rank's view of a series of rounds.
//
// No rank may forget a count alone, or two different calls would meet. So each
// now and then reports its count, and numbers its later messages from there.
// Receivers add what it has reported. When all have reported the same count,
// that offset changes nothing, and the series is forgotten.
type keySeries struct {
	key   seriesKey
	scope *scope

	next          int64                    // the number of this rank's next call
	ownReported   int64                    // what this rank has reported
	reported      smallmap.Map[int, int64] // what each rank has, this one included
	forgotten     int64                    // the ends of earlier rounds were not kept
	lastForgotten *round.Failure           // that of the latest of those, if it failed
	blocked       bool
	rounds        smallmap.Map[int64, *exchange]
}

type seriesMap = smallmap.Map[seriesKey, *keySeries]

func (s *scope) seriesFor(key seriesKey) *keySeries {
	ks := s.series.Get(key)
	if ks == nil {
		ks = &keySeries{key: key, scope: s}
		s.series.Add(key, ks)
	}
	return ks
}

func (ks *keySeries) round(number int64) *exchange {
	x := ks.rounds.Get(number)
	if x == nil {
		x = ks.scope.newRound(ks, number)
		ks.rounds.Add(number, x)
	}
	return x
}

// advance takes this rank's next turn.
func (ks *keySeries) advance() (number int64) {
	if ks.next == ks.ownReported {
		ks.scope.unreported = append(ks.scope.unreported, ks)
	}
	ks.next++
	return ks.next - 1
}

// forgetIfUnused forgets ks if a new series would behave the same. The count of resyncs
// stays, since epochs are named after it.
func (ks *keySeries) forgetIfUnused() {
	s := ks.scope
	if ks.rounds.Len() > 0 || ks.ownReported != ks.next || ks.key == resyncSeries || s.series.Get(ks.key) != ks {
		return
	}
	if ks.next == 0 && ks.reported.Len() == 0 || ks.confirmed() {
		s.series.Delete(ks.key)
	}
}

// confirmed reports whether every rank has reported this rank's count, or never will.
func (ks *keySeries) confirmed() bool {
	s := ks.scope
	ranks := s.members
	if ks.key.Class == round.Transfers {
		ranks = []int{ks.key.otherEnd()}
	}
	if ranks == nil || ks.reported.Len()+len(s.departures)+len(s.quit)+len(s.silent) < len(ranks) {
		return false
	}
	return !slices.ContainsFunc(ranks, func(rank int) bool {
		return ks.reported.Get(rank) > ks.next || ks.reported.Get(rank) < ks.next && s.departureOf(rank) == nil && s.silence(rank) == nil
	})
}

// takeCounts returns the counts that this rank has yet to report.
func (s *scope) takeCounts() []count {
	counts := make([]count, len(s.unreported))
	for i, ks := range s.unreported {
		counts[i] = count{ks.key, ks.next - ks.ownReported}
		ks.ownReported = ks.next
	}
	reported := s.unreported
	s.unreported = nil
	for _, ks := range reported {
		ks.forgetIfUnused()
	}
	return counts
}

func (s *scope) reportIfDue() {
	if len(s.unreported) >= reportBatch {
		s.report()
	}
}

func (s *scope) report() {
	m := s.message(countsMessage)
	m.counts = s.takeCounts()
	for _, rank := range s.members {
		if (rank == s.rank || !s.gone.Get(rank)) && slices.ContainsFunc(m.counts, func(c count) bool { return c.series.concerns(rank) }) {
			s.send(m, rank)
		}
	}
}

func (s *scope) applyCounts(m *Message) {
	for _, c := range m.counts {
		if !c.series.concerns(s.rank) || m.epoch != s.epoch && c.series != resyncSeries || s.saidGone {
			continue
		}
		key := c.series.mirrored()
		if s.series.Get(key) == nil && s.ignores(key) {
			continue
		}
		ks := s.seriesFor(key)
		ks.reported.Set(m.From, ks.reported.Get(m.From)+c.calls)
		ks.forgetIfUnused()
	}
}

// ignores reports whether this rank will start no more rounds on a series.
func (s *scope) ignores(key seriesKey) bool {
	return s.left != nil || s.lagging != nil && key != resyncSeries
}

func (s *scope) receiveForRound(m *Message) {
	key := m.series.mirrored()
	if m.epoch != s.epoch && key != resyncSeries || s.saidGone {
		return
	}
	ks := s.seriesFor(key)
	number := m.number + ks.reported.Get(m.From)
	if m.kind == checkMessage {
		answer := s.message(answerMessage)
		answer.series, answer.number, answer.flag = key, number-ks.ownReported, number < ks.next
		if x := ks.rounds.Get(number); x != nil {
			answer.ranks = x.lateFor(m.From)
		}
		s.send(answer, m.From)
	}
	awaitsCall := number >= max(ks.next, ks.forgotten) && !s.ignores(key)
	switch x := ks.rounds.Get(number); {
	case m.kind == checkMessage && (m.cause == nil || !awaitsCall):
	case x != nil:
		x.receive(m)
	case awaitsCall && m.kind != answerMessage:
		x = ks.round(number)
		if x.receive(m); key.receiving && ks.rounds.Get(number) == x {
			s.noteEarlySend(x)
		}
	}
	ks.forgetIfUnused()
}
