package round

import (
	"iter"
	"maps"

	"github.com/troupe-engine/troupe/internal/errs"
)

// AnySender is the From of a receive from any rank. Such a call waits outside the
// rounds, as an Accept does. Once there is a send for it, the machine sets its From,
// and it takes its turn like any other receive.
const AnySender = -2

// CheckRoom fails a transfer whose bytes do not fit the receiver's buffer. room is
// the receiver's At, and c is either end.
func CheckRoom(c *Call, bytes, room int) error {
	if room == Apart || bytes <= room {
		return nil
	}
	size := max(c.Elem.Size(), 1)
	return errs.New(ErrMismatch, "%v: rank %d sent %d elements; rank %d has room for %d", ErrMismatch, c.From, bytes/size, c.To, room/size)
}

// An EarlySend is a transfer in which the sender has taken its turn and the receiver
// has not. It is part of the machine's record of the round, so listing it allocates nothing.
type EarlySend struct {
	series       *SeriesID // nil unless it is listed
	older, newer *EarlySend
}

// A Matcher knows what the receives from any rank in one scope are to get.
type Matcher struct {
	oldest, newest *EarlySend
	reported       map[report]bool
}

// A report is the news of a failed rank, for the receives of one rank with one key.
type report struct {
	failed, to int
	key        string
	final      bool
}

// maxReports bounds the reports that a Matcher remembers. Past it, it repeats them.
const maxReports = 1 << 16

// Add lists send as the newest. series must not change until it is removed.
func (m *Matcher) Add(send *EarlySend, series *SeriesID) {
	*send = EarlySend{series: series, older: m.newest}
	if m.newest != nil {
		m.newest.newer = send
	} else {
		m.oldest = send
	}
	m.newest = send
}

// Remove does nothing if send is not listed.
func (m *Matcher) Remove(send *EarlySend) {
	if send.series == nil {
		return
	}
	if send.older != nil {
		send.older.newer = send.newer
	} else {
		m.oldest = send.newer
	}
	if send.newer != nil {
		send.newer.older = send.older
	} else {
		m.newest = send.older
	}
	*send = EarlySend{}
}

// Realign follows a resync, which ends every round and brings every rank back in step.
func (m *Matcher) Realign() {
	maps.DeleteFunc(m.reported, func(r report, _ bool) bool { return !r.final })
	for m.oldest != nil {
		m.Remove(m.oldest)
	}
}

// Senders visits the senders of the early sends to a rank with a key, oldest first.
func (m *Matcher) Senders(to int, key string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for send := m.oldest; send != nil; send = send.newer {
			if id := send.series; id.To == to && id.Key == key && !yield(id.From) {
				return
			}
		}
	}
}

// An Absence is a rank that cannot send.
type Absence struct {
	Rank  int
	Cause error
	Final bool // otherwise it is out of step until a resync
}

// Failure returns why c, a receive from any of size ranks for which there is no early
// send, is not to wait, or nil. absent has one Final entry at most for each rank.
//
// c may be waiting for the very rank that has failed, so it must hear of that. But the
// other ranks may still send, so each failure is reported only once for each key.
func (m *Matcher) Failure(c *Call, size int, absent iter.Seq[Absence]) *Failure {
	others := size - 1
	for a := range absent {
		if a.Rank == c.Rank {
			continue
		}
		if news := (report{a.Rank, c.Rank, c.Key, a.Final}); a.Cause != ErrLeft && !m.reported[news] {
			if m.reported == nil || len(m.reported) >= maxReports {
				m.reported = map[report]bool{}
			}
			m.reported[news] = true
			return &Failure{Rank: a.Rank, Cause: a.Cause}
		}
		if a.Final {
			others--
		}
	}
	if others == 0 && size > 1 {
		return &Failure{Rank: Nobody, Cause: errNoSenders}
	}
	return nil
}

var errNoSenders = errs.New(errs.FailedPrecondition, "every other rank has ended its part, and makes no more calls")
