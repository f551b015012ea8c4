package mesh

import (
	"encoding/binary"
	"fmt"

	"github.com/troupe-engine/troupe/internal/rounds/netround"
)

const (
	// chunkBytes is the most bulk data in one frame, and so the most that a
	// message can have to wait behind for each round in progress.
	chunkBytes = 512 << 10
	// maxCredit is the most credit in one frame.
	maxCredit = 8 << 20
	// maxFarewellBytes is the size limit of a goodbye frame.
	maxFarewellBytes = 1 << 20
)

type frameKind uint8

// The numbers cross processes, so add only at the end.
const (
	messageFrame frameKind = iota + 1 // the body is a netround.Message
	chunkFrame                        // the body is bulk data, from rank to the call serial
	creditFrame                       // no body: the call serial may send rank length more bytes
	goodbyeFrame                      // the body is a farewell, and nothing follows
	pingFrame                         // no body: asks for a pong with the same serial
	pongFrame                         // no body
	receiptFrame                      // no body: bytes are arriving, and serial counts those of all whole chunks
)

// A header opens every frame: 1 byte of kind, 3 of length, 4 of rank and 8 of
// serial, least significant first. The rest is padding.
type header struct {
	kind   frameKind
	length int
	rank   int
	serial uint64
}

const headerBytes = netround.Alignment

func (h header) put(b []byte) {
	binary.LittleEndian.PutUint32(b, uint32(h.kind)|uint32(h.length)<<8)
	binary.LittleEndian.PutUint32(b[4:], uint32(h.rank))
	binary.LittleEndian.PutUint64(b[8:], h.serial)
}

var maxLength = [...]int{
	messageFrame: netround.MaxMessageBytes,
	chunkFrame:   chunkBytes,
	creditFrame:  maxCredit,
	goodbyeFrame: maxFarewellBytes,
	pingFrame:    0,
	receiptFrame: 0,
	pongFrame:    0,
}

func parseHeader(b []byte) (header, error) {
	h := header{
		kind:   frameKind(b[0]),
		length: int(binary.LittleEndian.Uint32(b) >> 8),
		rank:   int(int32(binary.LittleEndian.Uint32(b[4:]))),
		serial: binary.LittleEndian.Uint64(b[8:]),
	}
	switch {
	case h.kind == 0 || int(h.kind) >= len(maxLength):
		return h, fmt.Errorf("it sent a frame of unknown kind %d", h.kind)
	case h.length > maxLength[h.kind]:
		return h, fmt.Errorf("it sent a frame of %d bytes, and the limit is %d", h.length, maxLength[h.kind])
	}
	return h, nil
}
