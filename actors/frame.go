package actors

import (
	"encoding/binary"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A frame is a header, a head and a payload. The header has the lengths of both, so a
// frame that is unknown or too large can be skipped, and fails only its own call.
type header struct {
	kind          frameKind
	id            uint64 // of the call that it is about, counted by the end that dialled
	head, payload int
}

type frameKind byte

// Add only at the end.
const (
	callFrame    frameKind = iota + 1 // the head is a callHead, and the payload its request
	requestFrame                      // the payload is a request
	cancelFrame                       // the head is the cause
	probeFrame                        // the payload is a probe
	replyFrame                        // the payload is a reply; or the head is an error, and a payload marks it as an echo
	beatFrame                         // either end is alive
	byeFrame                          // either end's process is closing
)

const (
	headerBytes = 1 + 8 + 4 + 4
	// maxHead leaves room for the party of a mesh in the largest job.
	maxHead = 4 << 20
)

func (h header) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(append(b, byte(h.kind)), h.id)
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, uint32(h.head)), uint32(h.payload))
}

func parseHeader(b []byte) header {
	const most = 1<<31 - 1 // that an int holds everywhere
	return header{
		frameKind(b[0]), binary.LittleEndian.Uint64(b[1:]),
		int(min(binary.LittleEndian.Uint32(b[9:]), most)), int(min(binary.LittleEndian.Uint32(b[13:]), most)),
	}
}

// A callHead says what to do with a request.
type callHead struct {
	actor   uint64
	timeout time.Duration // 0 if there is no deadline; the clocks of two machines may differ
	tell    bool
	span    trace.SpanContext
	method  string
	party   []byte // in a call to a whole mesh
}

// The flags of a callHead.
const (
	isTell = 1 << iota
	hasSpan
)

const (
	fixedHeadBytes = 8 + 8 + 1 + 2
	spanBytes      = 16 + 8 + 1
)

var errMalformed = errs.Invalid("the message is malformed")

func (h *callHead) append(b []byte) []byte {
	var flags byte
	if h.tell {
		flags |= isTell
	}
	if h.span.IsValid() {
		flags |= hasSpan
	}
	b = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, h.actor), uint64(h.timeout))
	b = append(binary.LittleEndian.AppendUint16(append(b, flags), uint16(len(h.method))), h.method...)
	if flags&hasSpan != 0 {
		traceID, spanID := h.span.TraceID(), h.span.SpanID()
		b = append(append(append(b, traceID[:]...), spanID[:]...), byte(h.span.TraceFlags()))
	}
	return append(b, h.party...)
}

func (h *callHead) parse(b []byte) error {
	if len(b) < fixedHeadBytes {
		return errMalformed
	}
	h.actor, h.timeout = binary.LittleEndian.Uint64(b), time.Duration(binary.LittleEndian.Uint64(b[8:]))
	flags, n := b[16], int(binary.LittleEndian.Uint16(b[17:]))
	if b = b[fixedHeadBytes:]; len(b) < n || flags&hasSpan != 0 && len(b) < n+spanBytes {
		return errMalformed
	}
	h.tell, h.method, b = flags&isTell != 0, string(b[:n]), b[n:]
	if flags&hasSpan != 0 {
		h.span = trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID(b), SpanID: trace.SpanID(b[16:]), TraceFlags: trace.TraceFlags(b[24]), Remote: true,
		})
		b = b[spanBytes:]
	}
	h.party = b
	return nil
}
