package netround

import (
	"sync"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A small round reuses its messages and its record, since collecting them would
// take a good part of its time.

var spareMessages = sync.Pool{New: func() any { return new(Message) }}

// maxSpareBytes is the largest payload whose space a spare message keeps.
const maxSpareBytes = maxInline

// copyOf returns a message like m, that shares no bytes with it.
func copyOf(m *Message) *Message {
	own := spareMessages.Get().(*Message)
	records, payload := append(own.records[:0], m.records...), alignedCopy(own.payload, m.payload)
	delivery := own.delivery
	*own = *m
	own.records, own.payload, own.delivery = records, payload, delivery
	return own
}

// recycle is for a message from copyOf or Decode, to which nothing points any more.
func (m *Message) recycle() {
	if m.kind != stepMessage { // decodeStep sets only the fields of a step
		*m = Message{summary: summary{records: m.records, payload: m.payload}, delivery: m.delivery}
		if cap(m.payload) > maxSpareBytes {
			m.payload = nil
		}
	}
	spareMessages.Put(m)
}

func alignedCopy(space, b []byte) []byte {
	if cap(space) < len(b) {
		space = elem.Alloc(len(b))
	}
	return space[:copy(space[:len(b)], b)]
}

const maxSpareRounds = 16

// newRound wipes a record only now, so that the code that finished it could
// still look at it.
func (m *Machine) newRound(ks *keySeries, number int64) *exchange {
	last := len(m.spareRounds) - 1
	if last < 0 {
		return &exchange{series: ks, number: number}
	}
	x := m.spareRounds[last]
	m.spareRounds = m.spareRounds[:last]
	*x = exchange{series: ks, number: number, heard: x.heard, merged: x.merged, offers: x.offers, recordSpace: x.recordSpace, decoded: x.decoded}
	return x
}

func (m *Machine) recycle(x *exchange) {
	for _, msg := range x.merged {
		msg.recycle()
	}
	for _, msg := range x.offers {
		if msg != nil {
			msg.recycle()
		}
	}
	if x.verdict != nil {
		x.verdict.recycle()
	}
	clear(x.offers)
	x.offers, x.verdict = x.offers[:0], nil
	clear(x.heard)
	clear(x.merged)
	x.heard, x.merged, x.summary = x.heard[:0], x.merged[:0], summary{}
	if len(m.spareRounds) < maxSpareRounds {
		m.spareRounds = append(m.spareRounds, x)
	}
}
