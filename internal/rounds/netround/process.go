package netround

import (
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// maxFarewellBytes bounds a farewell. Cutting one short can only fail a round
// that might have succeeded.
const maxFarewellBytes = 1 << 20

var errClosedPeer = errs.New(round.ErrPeerLost, "%v: its process has closed, or has gone on to regroup", round.ErrPeerLost)

// asPeersSeeIt adds a kind to the cause of an op that its engine's Close has ended. That
// comes before the farewell, and means the same to the other processes.
func asPeersSeeIt(cause error) error {
	if errs.IsClose(cause) {
		return errs.New(round.ErrPeerLost, "%w", cause)
	}
	return cause
}

// Lost says that a rank's process has died or been cut off. It counts after Left
// too, since ranks that got no farewell fail their rounds and tell nobody.
func (m *Machine) Lost(rank int, cause error) {
	m.markAbsent(&departure{rank: rank, cause: cause, final: true, total: true})
	m.Silent(rank, cause)
}

// Left takes the farewell of a process, after the last of its messages. The
// rounds that it finished go on.
func (m *Machine) Left(first, count int, farewell []byte) {
	for len(farewell) > 0 && m.refusal == nil {
		msg, rest, err := Decode(farewell, time.Now) // no message in a farewell has a deadline
		if err != nil || msg.From < first || msg.From >= first+count {
			break
		}
		farewell = rest
		if msg.kind == lostMessage {
			if msg.rank >= 0 && msg.rank < m.size && m.endpointOf(msg.rank) == nil {
				m.Lost(msg.rank, msg.cause)
			}
			continue
		}
		if msg.kind == workEndedMessage {
			m.workEnded(msg)
			continue
		}
		for _, e := range m.endpoints {
			if msg.kind == countsMessage && (msg.ranks == nil || slices.Contains(msg.ranks, e.rank)) ||
				msg.kind == dropMessage && msg.series.concerns(e.rank) && e.scopes.Get(msg.scope) != nil {
				e.receive(msg)
			}
		}
	}
	for rank := first; rank < first+count; rank++ {
		m.markAbsent(&departure{rank: rank, cause: errClosedPeer, final: true, relay: true})
	}
	for rank := first; rank < first+count; rank++ {
		m.Silent(rank, errClosedPeer)
	}
}

func (m *Machine) markAbsent(d *departure) {
	switch i := slices.IndexFunc(m.absent, func(old *departure) bool { return old.rank == d.rank }); {
	case m.refusal != nil || i >= 0 && (m.absent[i].total || !d.total):
		return
	case i >= 0:
		m.absent[i] = d
	default:
		m.absent = append(m.absent, d)
	}
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			if s.loseOpener(d.rank, d.cause); s.knowsCalls(d) {
				s.depart(d)
			}
		}
	}
	m.deliverLocal()
}

// Silent says that no more messages can come from a rank. The rounds that need
// one fail, and tell the others.
func (m *Machine) Silent(rank int, cause error) {
	if m.refusal != nil || m.silent[rank] != nil {
		return
	}
	m.silent[rank] = cause
	for _, x := range m.liveInOrder() {
		x.progress()
	}
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			s.loseOpener(rank, cause)
			s.stopAcceptingFrom(rank, cause)
			s.reconsiderReceives()
			s.endIfDone()
		}
	}
	m.deliverLocal()
}

// loseOpener cancels s if that rank has opened it, and has not left it.
func (s *scope) loseOpener(rank int, cause error) {
	if d := s.departureOf(rank); s.openedBy(rank) && (d == nil || !d.final || s.members == nil) {
		s.cancelPart(cause)
	}
}

// Reawait calls Await again for every call that waits. A World that has nobody
// left to tell it of losses has to watch those ranks itself.
func (m *Machine) Reawait() {
	for _, x := range m.liveInOrder() {
		x.progress()
	}
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			for _, c := range s.accepting {
				s.awaitSenders(c)
			}
		}
	}
	m.deliverLocal()
}

// Fence fails every open and later call, and sends nothing more.
func (m *Machine) Fence(cause error) {
	f := &round.Failure{Rank: round.Nobody, Cause: cause}
	if len(m.absent) > 0 && m.absent[0].total {
		f.Rank = m.absent[0].rank
	}
	m.stop(f, f)
}

// Close fails whatever waits with cause, and later calls with refusal.
func (m *Machine) Close(cause, refusal error) {
	m.stop(&round.Failure{Rank: round.Nobody, Cause: cause}, &round.Failure{Rank: round.Nobody, Cause: refusal})
	m.refusal = &round.Failure{Rank: round.Nobody, Cause: refusal}
}

func (m *Machine) stop(open, later *round.Failure) {
	if m.refusal != nil {
		return
	}
	m.refusal = later
	m.composeFarewell()
	for _, x := range m.liveInOrder() {
		x.fail(open)
	}
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			s.stopAccepting(func(*round.Call) bool { return true }, open)
			s.interrupt(open.Cause)
			s.release()
		}
	}
}

// maxSentFailures bounds how many are kept. Only the latest can still be on their way.
const maxSentFailures = 64

// A sentFailure is a round that this process has told the others it gave up on. The
// farewell repeats it: a rank whose connection broke before it heard would take
// the round for finished, and wait for ranks that have given up too.
type sentFailure struct {
	series *keySeries
	number int64
	cause  error
}

func (x *exchange) noteSentFailure(cause error) {
	sentFailures := &x.series.scope.sentFailures
	if sentFailures.Push(sentFailure{x.series, x.number, cause}); sentFailures.Len() > maxSentFailures {
		sentFailures.Pop()
	}
}

// composeFarewell says who was lost first, which rounds this process gives up
// on, how many it has come to, and whether its work has failed.
func (m *Machine) composeFarewell() {
	for _, d := range m.absent {
		if d.total {
			m.farewell = append(m.farewell, &Message{kind: lostMessage, From: m.first, rank: d.rank, cause: d.cause})
		}
	}
	for _, x := range m.liveInOrder() {
		msg := x.message(dropMessage)
		msg.cause, msg.flag = errClosedPeer, true // a rank that does not know the scope yet skips it
		m.farewell = append(m.farewell, msg)
	}
	for i := range m.sentFailures.Len() {
		if r := m.sentFailures.At(i); r.series.scope.series.Get(r.series.key) == r.series {
			msg := r.series.scope.message(dropMessage)
			msg.series, msg.number, msg.cause, msg.flag = r.series.key, r.number-r.series.ownReported, r.cause, true
			m.farewell = append(m.farewell, msg)
		}
	}
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			if len(s.unreported) == 0 {
				continue
			}
			msg := s.message(countsMessage)
			if msg.counts = s.takeCounts(); s.id.kind != streamScope {
				msg.ranks = s.listedMembers()
			}
			m.farewell = append(m.farewell, msg)
		}
	}
	if m.work.failure != nil { // a process with no connection to this one has not heard
		m.farewell = append(m.farewell, m.work.failure)
	}
}

// Farewell returns, after Close, what every other process is to pass to Left.
func (m *Machine) Farewell() []byte {
	var b []byte
	for _, msg := range m.farewell {
		longer, _ := msg.Encode(b, time.Now)
		if len(longer) > maxFarewellBytes {
			break
		}
		b = longer
	}
	return b
}
