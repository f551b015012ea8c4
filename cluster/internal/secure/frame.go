package secure

import (
	"crypto/rand"
	"encoding/binary"
	"io"

	"github.com/troupe-engine/troupe/internal/errs"
)

// version covers everything that two processes say to each other.
const version = 2

const (
	magic     = "TROUPE"
	nonceSize = 32
	// maxBody bounds a request and an answer.
	maxBody = 1024
)

// A mode is how a connection is protected.
type mode byte

const (
	modePinned mode = iota + 1
	modeCertificates
	modePlain
)

func (m mode) String() string {
	switch m {
	case modePinned:
		return "TLS with a shared secret"
	case modeCertificates:
		return "TLS with certificates"
	case modePlain:
		return "no encryption"
	}
	return "an unknown kind of security"
}

var errNotTroupe = errs.Invalid("the peer does not speak Troupe's protocol")

// An opening is the first thing that each end sends. Its layout is the same in
// every version, so that versions can name each other.
type opening [len(magic) + 3 + nonceSize]byte

func newOpening(m mode) (o opening) {
	rest := o[copy(o[:], magic):]
	binary.BigEndian.PutUint16(rest, version)
	rest[2] = byte(m)
	rand.Read(rest[3:])
	return o
}

func readOpening(r io.Reader) (o opening, err error) {
	if _, err := io.ReadFull(r, o[:len(magic)]); err != nil {
		return o, err
	}
	if string(o[:len(magic)]) != magic {
		return o, errNotTroupe
	}
	_, err = io.ReadFull(r, o[len(magic):])
	return o, err
}

func (o *opening) mode() mode { return mode(o[len(magic)+2]) }

// agrees checks the peer's opening against this end's.
func (o *opening) agrees(ours mode) error {
	if v := binary.BigEndian.Uint16(o[len(magic):]); v != version {
		return errs.Invalid("the peer speaks version %d of the protocol, and this process version %d", v, version)
	}
	if o.mode() != ours {
		return errs.Invalid("the peer uses %v, and this process %v", o.mode(), ours)
	}
	return nil
}

// A Purpose says which part of the process a connection is for.
type Purpose byte

const (
	// Messages carries actors' messages.
	Messages Purpose = iota + 1
	// Bulk carries rounds and tensors. It alone may be unencrypted.
	Bulk
	// Watch carries nothing. It is open for as long as both ends live.
	Watch
	// Actors carries the calls of users' actors, and the rounds of their meshes.
	Actors
)

// A Request says what a connection is for.
type Request struct {
	// Purpose chooses the handler that gets the connection.
	Purpose Purpose
	// To is the id of the listener that is meant, or 0 for whichever answers.
	To uint64
	// Detail reaches the purpose's handler. It has at most 1,000 bytes.
	Detail []byte
}

const requestHeader = 9

func (r Request) encode() []byte {
	return append(binary.BigEndian.AppendUint64([]byte{byte(r.Purpose)}, r.To), r.Detail...)
}

func parseRequest(body []byte) (Request, error) {
	if len(body) < requestHeader {
		return Request{}, errs.Invalid("a request of %d bytes is too short", len(body))
	}
	return Request{Purpose(body[0]), binary.BigEndian.Uint64(body[1:]), body[requestHeader:]}, nil
}

// An answer is one byte.
const (
	answerYes = iota + 1
	answerStranger
	answerUnserved
)

// ErrStranger says that the address now belongs to another process than the one meant.
var ErrStranger = errs.New(errs.Unavailable, "another process listens there")

// ErrUnserved says that the listener has no handler for the purpose.
var ErrUnserved = errs.Invalid("the peer serves no connection of this kind")

func parseAnswer(body []byte) error {
	if len(body) == 1 {
		switch body[0] {
		case answerYes:
			return nil
		case answerStranger:
			return ErrStranger
		case answerUnserved:
			return ErrUnserved
		}
	}
	return errs.Invalid("the peer's answer to the handshake is malformed")
}

func frame(body []byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...)
}

// readFrame reads no byte past the frame.
func readFrame(r io.Reader) ([]byte, error) {
	var header [2]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint16(header[:])
	if size > maxBody {
		return nil, errs.Invalid("a handshake frame of %d bytes is over the limit of %d", size, maxBody)
	}
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	return body, err
}
