package netround

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// MaxMessageBytes bounds an encoded message. The largest has a batch of keys, a
// payload, or a record for each rank.
const MaxMessageBytes = 8 << 20

// Alignment is where the payload of an encoded message begins.
const Alignment = moves.Alignment

// padding returns how many bytes lie between the head of a message and its payload.
func (k messageKind) padding(headBytes int) int {
	if !k.has(hasData) {
		return 0
	}
	return -headBytes & (Alignment - 1)
}

var errMalformed = errors.New("a malformed message")

// Encode appends m to b, but for the payload, which is to follow it. A deadline
// travels as the time that is left, since clocks differ.
func (m *Message) Encode(b []byte, now func() time.Time) (head, payload []byte) {
	if m.kind == stepMessage {
		return m.encodeStep(b), m.payload
	}
	w := writer{b}
	w.ints(int(m.kind), m.From, m.To, m.rank)
	w.scope(m.scope)
	w.int64(int64(m.epoch))
	w.bool(m.flag)
	if m.kind.has(aboutRound) {
		w.series(m.series)
		w.int64(m.number)
	}
	if m.kind.has(hasDesc) {
		w.desc(&m.desc)
		w.bool(m.inline)
		w.bytes(m.records)
	}
	if m.kind.has(hasOutcome) {
		w.ints(len(m.ranks))
		w.ints(m.ranks...)
		if m.encodedCause == nil { // once, for all its receivers
			m.encodedCause = errs.Encode(asPeersSeeIt(m.cause))
		}
		w.bytes(m.encodedCause)
		w.ints(len(m.counts))
		for _, c := range m.counts {
			w.series(c.series)
			w.int64(c.calls)
		}
	}
	if m.kind == openMessage {
		w.scope(m.parent)
		if w.bool(!m.deadline.IsZero()); !m.deadline.IsZero() {
			w.int64(int64(m.deadline.Sub(now())))
		}
	}
	if m.kind.has(hasNumber) {
		w.int64(m.number)
	}
	w.ints(len(m.payload))
	return append(w.b, make([]byte, m.kind.padding(len(w.b)-len(b)))...), m.payload
}

// Decode reads one message from the start of b, and keeps no part of b.
func Decode(b []byte, now func() time.Time) (_ *Message, rest []byte, err error) {
	if len(b) > 0 && b[0] == byte(stepMessage) {
		return decodeStep(b)
	}
	r := reader{b: b}
	m := spareMessages.Get().(*Message)
	space := m.summary
	*m = Message{kind: messageKind(r.below(int(numMessageKinds))), From: r.int(), To: r.int(), rank: r.int(), delivery: m.delivery}
	m.scope, m.epoch, m.flag = r.scope(), uint64(r.int64()), r.bool()
	if m.kind.has(aboutRound) {
		m.series, m.number = r.series(), r.int64()
	}
	if m.kind.has(hasDesc) {
		m.desc, m.inline, m.records = r.desc(), r.bool(), r.bytes()
	}
	if m.kind.has(hasOutcome) {
		for n := r.length(); n > 0 && !r.failed; n-- {
			m.ranks = append(m.ranks, r.int())
		}
		m.cause = errs.Decode(r.bytes())
		for n := r.length(); n > 0 && !r.failed; n-- {
			m.counts = append(m.counts, count{r.series(), r.int64()})
		}
	}
	if m.kind == openMessage {
		if m.parent = r.scope(); r.bool() {
			m.deadline = now().Add(time.Duration(r.int64()))
		}
	}
	if m.kind.has(hasNumber) {
		m.number = r.int64()
	}
	payloadBytes := r.length()
	r.take(m.kind.padding(len(b) - len(r.b)))
	m.payload = r.take(payloadBytes)
	if r.failed || m.kind == stepMessage || m.cause == nil && m.kind.has(needsCause) {
		return nil, nil, errMalformed
	}
	m.records, m.payload = append(space.records[:0], m.records...), alignedCopy(space.payload, m.payload)
	return m, r.b, nil
}

type writer struct{ b []byte }

func (w *writer) int64(v int64) { w.b = binary.AppendVarint(w.b, v) }

func (w *writer) ints(values ...int) {
	b := w.b
	for _, v := range values {
		b = binary.AppendVarint(b, int64(v))
	}
	w.b = b
}

func (w *writer) bool(v bool) {
	var n int64
	if v {
		n = 1
	}
	w.int64(n)
}

func (w *writer) bytes(b []byte) {
	w.ints(len(b))
	w.b = append(w.b, b...)
}

func (w *writer) string(s string) {
	w.ints(len(s))
	w.b = append(w.b, s...)
}

func (w *writer) scope(id scopeID) {
	w.ints(int(id.kind), id.origin)
	w.int64(int64(id.serial))
}

func (w *writer) series(k seriesKey) {
	w.ints(int(k.Class), k.From, k.To)
	w.string(k.Key)
	w.bool(k.receiving)
}

func (w *writer) desc(d *round.Desc) {
	w.ints(int(d.Kind), int(d.Elem), int(d.Op))
	w.bool(d.Atomic)
	w.bool(d.Stepped)
	w.ints(d.Root, d.Len, d.Quorum)
	w.int64(d.Step)
	w.string(d.Type)
	w.string(d.Shape)
}

// A reader returns zeros once it has failed, so callers check only at the end.
type reader struct {
	b      []byte
	failed bool
}

func (r *reader) int64() int64 {
	if len(r.b) > 0 && r.b[0] < 0x80 { // most numbers take one byte
		b := int64(r.b[0])
		r.b = r.b[1:]
		return b>>1 ^ -(b & 1)
	}
	v, n := binary.Varint(r.b)
	if n <= 0 {
		r.b, r.failed = nil, true
		return 0
	}
	r.b = r.b[n:]
	return v
}

func (r *reader) int() int {
	v := r.int64()
	r.failed = r.failed || int64(int(v)) != v
	return int(v)
}

func (r *reader) below(limit int) int {
	v := r.int()
	if v < 0 || v >= limit {
		r.b, r.failed = nil, true
		return 0
	}
	return v
}

func (r *reader) bool() bool   { return r.below(2) == 1 }
func (r *reader) uint8() uint8 { return uint8(r.below(math.MaxUint8 + 1)) }

// length reads how many items follow, each of at least one byte.
func (r *reader) length() int {
	n := r.below(math.MaxInt)
	if n > len(r.b) {
		r.b, r.failed = nil, true
		return 0
	}
	return n
}

func (r *reader) bytes() []byte { return r.take(r.length()) }

func (r *reader) take(n int) []byte {
	if uint(n) > uint(len(r.b)) {
		r.b, r.failed = nil, true
		return nil
	}
	b := r.b[:n]
	r.b = r.b[n:]
	return b
}

func (r *reader) scope() scopeID {
	return scopeID{scopeKind(r.below(int(openScope) + 1)), r.int(), uint64(r.int64())}
}

func (r *reader) series() seriesKey {
	class := round.Class(r.below(int(round.Resyncs) + 1))
	return seriesKey{round.SeriesID{Class: class, From: r.int(), To: r.int(), Key: string(r.bytes())}, r.bool()}
}

func (r *reader) desc() round.Desc {
	return round.Desc{
		Kind: round.Kind(r.uint8()), Elem: elem.Type(r.uint8()), Op: elem.Op(r.uint8()),
		Atomic: r.bool(), Stepped: r.bool(), Root: r.int(), Len: r.int(), Quorum: r.int(),
		Step: r.int64(), Type: string(r.bytes()), Shape: string(r.bytes()),
	}
}
