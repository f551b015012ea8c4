package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// retireBatch is how many lines a rank uses before it reports their counts.
const retireBatch = 256

var resyncLine = lineKey{LineID: round.LineID{Class: round.Resyncs}}

// A line is one rank's view of a series of rounds.
//
// No rank may forget a count alone, or two different calls would meet. So each
// now and then reports its count, and numbers its later messages from there.
// Receivers add what it has reported. When all have reported the same count,
// that offset changes nothing, and the line is forgotten.
type line struct {
	key   lineKey
	scope *scope

	next      int64         // the number of this rank's next call
	retired   int64         // what this rank has reported
	reported  map[int]int64 // what each rank has, this one included
	forgotten int64         // the ends of earlier rounds were not kept
	blocked   bool
	rounds    map[int64]*exchange
}

func (s *scope) line(key lineKey) *line {
	l := s.lines[key]
	if l == nil {
		l = &line{key: key, scope: s, rounds: map[int64]*exchange{}}
		s.lines[key] = l
	}
	return l
}

func (l *line) round(number int64) *exchange {
	x := l.rounds[number]
	if x == nil {
		x = l.scope.newRound(l, number)
		l.rounds[number] = x
	}
	return x
}

// advance takes this rank's next turn.
func (l *line) advance() (number int64) {
	if l.next == l.retired {
		l.scope.unretired = append(l.scope.unretired, l)
	}
	l.next++
	return l.next - 1
}

// tidy forgets l if a new line would behave the same. The count of resyncs
// stays, since epochs are named after it.
func (l *line) tidy() {
	s := l.scope
	if len(l.rounds) > 0 || l.retired != l.next || l.key == resyncLine || s.lines[l.key] != l {
		return
	}
	if l.next == 0 && len(l.reported) == 0 || l.confirmed() {
		delete(s.lines, l.key)
	}
}

// confirmed reports whether every rank has reported this rank's count, or never will.
func (l *line) confirmed() bool {
	s := l.scope
	ranks := s.members
	if l.key.Class == round.Transfers {
		ranks = []int{l.key.otherEnd()}
	}
	if ranks == nil || len(l.reported)+len(s.departures) < len(ranks) {
		return false
	}
	return !slices.ContainsFunc(ranks, func(rank int) bool {
		return l.reported[rank] > l.next || l.reported[rank] < l.next && s.departureOf(rank) == nil
	})
}

// takeCounts returns the counts that this rank has yet to report.
func (s *scope) takeCounts() []count {
	counts := make([]count, len(s.unretired))
	for i, l := range s.unretired {
		counts[i] = count{l.key, l.next - l.retired}
		l.retired = l.next
	}
	retired := s.unretired
	s.unretired = nil
	for _, l := range retired {
		l.tidy()
	}
	return counts
}

func (s *scope) retireIfDue() {
	if len(s.unretired) < retireBatch {
		return
	}
	m := s.message(retireMessage)
	m.counts = s.takeCounts()
	for _, rank := range s.members {
		if slices.ContainsFunc(m.counts, func(c count) bool { return c.line.concerns(rank) }) {
			s.send(m, rank)
		}
	}
}

func (s *scope) applyCounts(m *Message) {
	for _, c := range m.counts {
		if !c.line.concerns(s.rank) || m.epoch != s.epoch && c.line != resyncLine || s.saidGone {
			continue
		}
		key := c.line.mirrored()
		if s.lines[key] == nil && s.ignores(key) {
			continue
		}
		l := s.line(key)
		if l.reported == nil {
			l.reported = map[int]int64{}
		}
		l.reported[m.From] += c.calls
		l.tidy()
	}
}

// ignores reports whether this rank will start no more rounds on a line.
func (s *scope) ignores(key lineKey) bool {
	return s.left != nil || s.lagging != nil && key != resyncLine
}

func (s *scope) receiveForRound(m *Message) {
	key := m.line.mirrored()
	if m.epoch != s.epoch && key != resyncLine || s.saidGone {
		return
	}
	l := s.line(key)
	number := m.number + l.reported[m.From]
	if m.kind == rollCallMessage {
		answer := s.message(answerMessage)
		answer.line, answer.number, answer.flag = key, number-l.retired, number < l.next
		s.send(answer, m.From)
	}
	awaitsCall := number >= max(l.next, l.forgotten) && !s.ignores(key)
	switch x := l.rounds[number]; {
	case m.kind == rollCallMessage && (m.cause == nil || !awaitsCall):
	case x != nil:
		x.receive(m)
	case awaitsCall && m.kind != answerMessage:
		l.round(number).receive(m)
	}
	l.tidy()
}
