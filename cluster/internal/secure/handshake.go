package secure

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A handshake is one end's progress.
type handshake struct {
	*Conn
	ring       *keyring
	transcript []byte // all that both ends have said, which plain mode signs
}

func (c *Credentials) greet(raw net.Conn, host string, request Request) (*Conn, error) {
	mode := c.modeFor(request.Purpose)
	ours := newOpening(mode)
	if _, err := raw.Write(ours[:]); err != nil {
		return nil, err
	}
	theirs, err := readOpening(raw)
	if err == nil {
		err = theirs.agrees(mode)
	}
	if err != nil {
		return nil, err
	}
	h := handshake{newConn(raw), c.keyring(), append(ours[:], theirs[:]...)}
	if mode != modePlain {
		config := cmp.Or(c.own, h.ring.pinned).Clone()
		config.ServerName = cmp.Or(config.ServerName, host)
		h.Conn.Conn = tls.Client(h.socket, config)
	}
	if err := h.say("client", request.encode()); err != nil {
		return nil, err
	}
	answer, err := h.hear("server")
	if err == nil {
		err = parseAnswer(answer)
	}
	return h.Conn, err
}

// welcome is the server's side. judge gives the answer to an authenticated request.
func (c *Credentials) welcome(raw net.Conn, judge func(Request) byte) (*Conn, Request, error) {
	theirs, err := readOpening(raw)
	if err != nil {
		return nil, Request{}, err
	}
	mode := c.tlsMode
	if theirs.mode() == modePlain {
		mode = c.modeFor(Bulk)
	}
	// The opening goes out even if they disagree, so that the client can say how.
	ours := newOpening(mode)
	_, err = raw.Write(ours[:])
	if err = cmp.Or(theirs.agrees(mode), err); err != nil {
		return nil, Request{}, err
	}
	h := handshake{newConn(raw), c.keyring(), append(theirs[:], ours[:]...)}
	if mode != modePlain {
		h.Conn.Conn = tls.Server(h.socket, cmp.Or(c.own, h.ring.pinned))
	}
	body, err := h.hear("client")
	if mode == modePlain && errors.Is(err, ErrWrongSecret) {
		// A signature of zeros tells the client why, and nothing about the key.
		raw.Write(append(frame(nil), make([]byte, SignatureSize)...))
	}
	if err != nil {
		return nil, Request{}, err
	}
	request, err := parseRequest(body)
	if err != nil {
		return nil, Request{}, err
	}
	answer := judge(request)
	if c.modeFor(request.Purpose) != mode {
		answer = answerUnserved
	}
	err = h.say("server", []byte{answer})
	return h.Conn, request, cmp.Or(err, parseAnswer([]byte{answer}))
}

func (h *handshake) say(role string, body []byte) error {
	message := frame(body)
	h.transcript = append(h.transcript, message...)
	if !h.Encrypted() {
		message = append(message, h.ring.keys[0].Sign(role, h.transcript)...)
	}
	_, err := h.Write(message)
	return explainTLS(err)
}

func (h *handshake) hear(role string) ([]byte, error) {
	body, err := readFrame(h)
	if err != nil || h.Encrypted() {
		return body, explainTLS(err)
	}
	h.transcript = append(h.transcript, frame(body)...)
	signature := make([]byte, SignatureSize)
	if _, err := io.ReadFull(h, signature); err != nil {
		return nil, err
	}
	if !h.ring.accepts(role, h.transcript, signature) {
		return nil, ErrWrongSecret
	}
	return body, nil
}

// explainTLS marks the refusals that trying again cannot cure.
func explainTLS(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errs.Invalid("the peer's certificate is refused: %w", err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return errs.Invalid("the peer refused this process's credentials: %w", err)
	}
	return err
}
