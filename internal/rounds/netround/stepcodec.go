package netround

import (
	"encoding/binary"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Nearly all messages are steps, and the varints of the others would take a quarter of
// a small round. So a step opens with fields at fixed places: bytes, then 32-bit numbers,
// then 64-bit ones. Its key, type, shape and records follow, and then its aligned payload.
const (
	stepBytes  = 8
	stepWords  = 14
	stepLongs  = 5
	stepFields = stepBytes + 4*stepWords + 8*stepLongs
)

// stepHead is those fields. The first byte is 0, as the varint of stepMessage is.
type stepHead [stepFields]byte

func (h *stepHead) word(i int) int { return int(int32(binary.LittleEndian.Uint32(h[stepBytes+4*i:]))) }
func (h *stepHead) long(i int) int64 {
	return int64(binary.LittleEndian.Uint64(h[stepBytes+4*stepWords+8*i:]))
}

func (h *stepHead) setWord(i, v int) { binary.LittleEndian.PutUint32(h[stepBytes+4*i:], uint32(v)) }
func (h *stepHead) setLong(i int, v int64) {
	binary.LittleEndian.PutUint64(h[stepBytes+4*stepWords+8*i:], uint64(v))
}

func bit(on bool, place int) byte {
	if on {
		return 1 << place
	}
	return 0
}

func (m *Message) encodeStep(b []byte) []byte {
	start, d := len(b), &m.desc
	b = slices.Grow(b, stepFields)[:start+stepFields]
	h := (*stepHead)(b[start:])
	h[0], h[1], h[2], h[3] = byte(stepMessage), byte(m.step), byte(m.scope.kind), byte(m.series.Class)
	h[4], h[5], h[6] = byte(d.Kind), byte(d.Elem), byte(d.Op)
	h[7] = bit(m.series.receiving, 0) | bit(d.Atomic, 1) | bit(d.Stepped, 2) | bit(m.inline, 3)
	h.setWord(0, m.From)
	h.setWord(1, m.To)
	h.setWord(2, m.rank)
	h.setWord(3, m.last)
	h.setWord(4, m.scope.origin)
	h.setWord(5, m.series.From)
	h.setWord(6, m.series.To)
	h.setWord(7, d.Root)
	h.setWord(8, d.Quorum)
	h.setWord(9, len(m.series.Key))
	h.setWord(10, len(d.Type))
	h.setWord(11, len(d.Shape))
	h.setWord(12, len(m.records))
	h.setWord(13, len(m.payload))
	h.setLong(0, int64(m.scope.serial))
	h.setLong(1, int64(m.epoch))
	h.setLong(2, m.number)
	h.setLong(3, int64(d.Len))
	h.setLong(4, d.Step)
	if len(m.series.Key)+len(d.Type)+len(d.Shape) > 0 {
		b = append(append(append(b, m.series.Key...), d.Type...), d.Shape...)
	}
	b = append(b, m.records...)
	return append(b, make([]byte, stepMessage.padding(len(b)-start))...)
}

func decodeStep(b []byte) (_ *Message, rest []byte, err error) {
	if len(b) < stepFields {
		return nil, nil, errMalformed
	}
	h, r := (*stepHead)(b), reader{b: b[stepFields:]}
	m := spareMessages.Get().(*Message)
	d := &m.desc
	m.step, m.scope.kind, m.series.Class = int(h[1]), scopeKind(h[2]), round.Class(h[3])
	d.Kind, d.Elem, d.Op = round.Kind(h[4]), elem.Type(h[5]), elem.Op(h[6])
	m.series.receiving, d.Atomic, d.Stepped, m.inline = h[7]&1 != 0, h[7]&2 != 0, h[7]&4 != 0, h[7]&8 != 0
	m.From, m.To, m.rank, m.last = h.word(0), h.word(1), h.word(2), h.word(3)
	m.scope.origin, m.series.From, m.series.To, d.Root, d.Quorum = h.word(4), h.word(5), h.word(6), h.word(7), h.word(8)
	m.scope.serial, m.epoch, m.number, d.Len, d.Step = uint64(h.long(0)), uint64(h.long(1)), h.long(2), int(h.long(3)), h.long(4)
	setText(&m.series.Key, r.take(h.word(9)))
	setText(&d.Type, r.take(h.word(10)))
	setText(&d.Shape, r.take(h.word(11)))
	m.records = append(m.records[:0], r.take(h.word(12))...)
	r.take(stepMessage.padding(len(b) - len(r.b)))
	m.payload = alignedCopy(m.payload, r.take(h.word(13)))
	if r.failed || m.scope.kind > openScope || m.series.Class > round.Resyncs {
		return nil, nil, errMalformed
	}
	return m, r.b, nil
}

// setText allocates nothing if a reused message had the same text.
func setText(text *string, b []byte) {
	if *text != string(b) {
		*text = string(b)
	}
}
