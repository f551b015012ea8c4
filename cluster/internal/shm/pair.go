package shm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
)

// ErrDeclined is wrapped by the error of a [Pair] that left its connection usable.
var ErrDeclined = errors.New("no shared memory")

var errPeerCannot = errors.New("the other process cannot share it")

// Pair shares memory with the process at the other end of conn, which calls it too.
// Exactly one of them leads. Both succeed, or both get [ErrDeclined] and may go on
// using conn. Any other error is conn's own. Pair waits for nothing but conn.
func Pair(conn io.ReadWriter, own Offer, leads bool) (*Peer, error) {
	p := pairing{conn: conn}
	if peer := p.run(own, leads); peer != nil {
		return peer, nil
	}
	return nil, cmp.Or(p.broken, fmt.Errorf("%w: %w", ErrDeclined, p.declined))
}

// A pairing goes in steps. After each, both ends say how it went.
type pairing struct {
	conn     io.ReadWriter
	broken   error
	declined error
}

// agree reports whether a step went well at both ends.
func (p *pairing) agree(err error) bool {
	word := []byte{0}
	if err == nil {
		word[0] = 1
	}
	p.send(word)
	if p.receive(word); p.broken == nil && word[0] != 1 {
		err = cmp.Or(err, errPeerCannot)
	}
	p.declined = err
	return err == nil && p.broken == nil
}

func (p *pairing) send(b []byte) {
	if p.broken == nil {
		_, p.broken = p.conn.Write(b)
	}
}

func (p *pairing) receive(b []byte) {
	if p.broken == nil {
		_, p.broken = io.ReadFull(p.conn, b)
	}
}
