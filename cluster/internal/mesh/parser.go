package mesh

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/cluster/internal/shm"
	"github.com/troupe-engine/troupe/internal/rounds/netround"
	"github.com/troupe-engine/troupe/internal/spin"
)

// aheadBytes is how far a parser reads without knowing where the bytes belong.
// It is enough for a small round, and little of a chunk has to be copied.
const aheadBytes = 2 << 10

// A parser turns a connection's bytes into frames, however they are cut up.
type parser struct {
	link *link
	read func([]byte) (int, error)

	ahead  [aheadBytes]byte
	unused []byte // of ahead

	frame      header
	missing    int     // of its body
	body       []byte  // of a message or a goodbye
	landing    landing // of a chunk
	ended      bool    // a frame has, since advance began
	unreported int     // bytes of messages that no receipt has been asked for
	farewell   []byte
	failure    error
}

// drain reads until that would block, or the connection has ended.
func (p *parser) drain() error {
	for p.link.open.Load() != nil {
		if err := p.step(); err != nil {
			return err
		}
	}
	return net.ErrClosed
}

// advance reads until a frame is complete, or that would block.
func (p *parser) advance() (err error) {
	for p.ended = false; err == nil && !p.ended; {
		err = p.step()
	}
	return err
}

// step reads once, and acts on every frame that is then complete.
func (p *parser) step() error {
	if p.failure != nil {
		return p.failure
	}
	err := p.readOnce()
	switch {
	case err == nil || err == channel.ErrWouldBlock:
		return err
	case errors.Is(err, io.EOF):
		err = errors.New("it closed the connection")
	}
	p.failure = err
	return err
}

func (p *parser) readOnce() error {
	if p.missing > aheadBytes {
		return p.fill(p.read)
	}
	kept := copy(p.ahead[:], p.unused)
	n, readErr := p.read(p.ahead[kept:])
	p.link.silence.noteRead(n)
	p.unused = p.ahead[:kept+n]
	for {
		var err error
		switch {
		case p.missing > 0 && len(p.unused) > 0:
			err = p.fill(p.readUnused)
		case p.missing == 0 && len(p.unused) >= headerBytes:
			err = p.beginFrame()
		default:
			return readErr
		}
		if err != nil {
			return err
		}
	}
}

func (p *parser) readUnused(b []byte) (int, error) {
	n := copy(b, p.unused)
	p.unused = p.unused[n:]
	return n, nil
}

func (p *parser) beginFrame() (err error) {
	if p.frame, err = parseHeader(p.unused); err != nil {
		return err
	}
	h, inboxes := p.frame, &p.link.mesh.inboxes
	p.unused = p.unused[headerBytes:]
	if (h.kind == chunkFrame || h.kind == creditFrame) && !p.link.holds(h.rank) {
		return fmt.Errorf("it sent a frame as rank %d, which it does not hold", h.rank)
	}
	switch {
	case h.kind == messageFrame && h.length <= len(p.unused): // so it needs no copy
		body := p.unused[:h.length]
		p.unused, p.ended = p.unused[h.length:], true
		p.noteArrival(h.length)
		return p.deliver(body)
	case h.kind == creditFrame:
		inboxes.find(h.serial).credit(h.rank, h.length)
		return p.endFrame()
	case h.kind == chunkFrame:
		if p.landing, err = inboxes.find(h.serial).land(h.rank, h.length); err != nil {
			return err
		}
	default:
		p.body = slices.Grow(p.body[:0], h.length)[:h.length]
	}
	if p.missing = h.length; p.missing == 0 {
		return p.endFrame()
	}
	return nil
}

// fill reads some of the body into its place.
func (p *parser) fill(read func([]byte) (int, error)) error {
	var n int
	var readErr error
	switch at := p.frame.length - p.missing; p.frame.kind {
	case chunkFrame:
		n, readErr = p.landing.fill(at, read)
	default:
		n, readErr = read(p.body[at:])
	}
	if p.missing -= n; p.missing == 0 {
		if err := p.endFrame(); err != nil {
			return err
		}
	}
	p.link.silence.noteRead(n)
	p.noteArrival(n)
	return readErr
}

// noteArrival follows the reading of n bytes of a frame's body.
func (p *parser) noteArrival(n int) {
	if p.unreported += n; p.unreported >= receiptBytes || n > 0 && p.frame.kind == chunkFrame {
		p.unreported = 0
		p.link.sendReceiptSoon()
	}
}

func (p *parser) endFrame() error {
	p.ended = true
	switch p.frame.kind {
	case chunkFrame:
		p.landing.complete()
		p.landing = landing{}
		p.link.delivery.received.Add(uint64(p.frame.length))
	case receiptFrame:
		p.link.delivery.confirm(p.frame.serial, spin.Now())
	case pingFrame:
		p.link.signalQuietly(header{kind: pongFrame, serial: p.frame.serial})
	case pongFrame:
		if p.frame.serial == livenessPing {
			p.link.silence.pinged.Store(false)
		} else {
			p.link.delay.end(spin.Now())
		}
	case goodbyeFrame:
		p.farewell = p.body
		return errGoodbye
	case messageFrame:
		body := p.body
		if cap(body) > maxKeptBuffer {
			p.body = nil
		}
		return p.deliver(body)
	}
	return nil
}

// deliver gives a message to the group's actor.
func (p *parser) deliver(body []byte) error {
	msg := p.decode(body)
	if msg == nil {
		return errors.New("it sent a malformed message")
	}
	p.link.mesh.group.Tell(msg.Delivery(p.link.mesh.machine))
	return nil
}

// decode returns nil for a malformed message.
func (p *parser) decode(body []byte) *netround.Message {
	msg, rest, err := netround.Decode(body, time.Now)
	if err != nil || len(rest) > 0 || !p.link.holds(msg.From) {
		return nil
	}
	return msg
}

// takeMessage returns the next frame of a ring, if that is a good message and is there
// in one piece. It leaves anything else to step.
func (p *parser) takeMessage(ring *shm.Ring) *netround.Message {
	next := ring.Peek()
	if p.missing > 0 || len(p.unused) > 0 || p.failure != nil || len(next) < headerBytes {
		return nil
	}
	h, err := parseHeader(next)
	if err != nil || h.kind != messageFrame || h.length > len(next)-headerBytes {
		return nil
	}
	msg := p.decode(next[headerBytes:][:h.length])
	if msg != nil {
		ring.Skip(headerBytes + h.length)
		p.frame = h
		p.noteArrival(h.length)
	}
	return msg
}
