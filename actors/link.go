package actors

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

const (
	// maxCopied is the largest payload that is copied, to share a write with other frames.
	maxCopied = 16 << 10
	// maxKeptBuffer is the largest emptied buffer that a link keeps.
	maxKeptBuffer = 1 << 20
	// beats is how many heartbeats there are in the limit of silence.
	beats = 5
)

// A link is one connection. The end that dialled sends calls on it (outgoing.go), and the
// other answers them (incoming.go). A link that has ended is never used again.
type link struct {
	system   *System
	network  *network
	peer     peers.Process
	dialled  bool
	hello    hello
	ctx      context.Context // ends with the link
	stop     context.CancelCauseFunc
	silent   chan struct{} // closed once an accepted link will deliver nothing more
	heard    atomic.Bool   // since the last heartbeat
	answered atomic.Bool   // the peer has ever been heard
	waiting  atomic.Int32  // requests that are being served
	wake     chan struct{}

	introduced []uint64 // the meshes that the peer was told of here; under the system's lock

	mu      sync.Mutex
	conn    net.Conn // nil while it is dialled
	ended   error
	leaving bool     // this end has said bye
	full    [][]byte // to be written before open
	open    []byte
	spare   []byte
	unsent  int
	writing bool      // some goroutine will write what is unsent
	drained sync.Cond // unsent has fallen
	lastID  uint64
	calls   map[uint64]*call // that have not been answered
	gates   map[uint64]*gate // by actor
}

func newLink(n *network, peer peers.Process, h hello, conn net.Conn) *link {
	l := &link{
		system: n.system, network: n, peer: peer, dialled: conn == nil, hello: h, conn: conn,
		silent: make(chan struct{}), wake: make(chan struct{}, 1), calls: map[uint64]*call{}, gates: map[uint64]*gate{},
	}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	l.drained.L = &l.mu
	return l
}

// run dials if it must, and returns when the link has ended.
func (l *link) run() {
	if l.dialled {
		greeting, _ := binary.Append(nil, binary.LittleEndian, l.hello)
		conn, err := l.network.Network.Dial(l.ctx, l.peer, greeting)
		if err != nil {
			l.broke(err)
			return
		}
		defer conn.Close()
		l.mu.Lock()
		ended := l.ended
		l.conn = conn
		l.mu.Unlock()
		if ended != nil {
			return
		}
	}
	if !l.dialled {
		l.say(beatFrame, 0, nil, nil) // which tells the dialler that it is welcome
	}
	var helpers sync.WaitGroup
	helpers.Go(l.keepWriting)
	helpers.Go(l.keepBeating)
	l.broke(l.keepReading())
	helpers.Wait()
}

// queue needs the lock, and flushAndUnlock must follow. It keeps a large payload.
func (l *link) queue(kind frameKind, id uint64, head, payload []byte) {
	if l.ended != nil {
		return
	}
	l.open = append(header{kind, id, len(head), len(payload)}.append(l.open), head...)
	if l.unsent += headerBytes + len(head) + len(payload); len(payload) <= maxCopied {
		l.open = append(l.open, payload...)
	} else {
		l.full, l.open = append(l.full, l.open, payload), nil
	}
}

// flushAndUnlock has the writer send what is queued, with whatever else comes meanwhile.
// If alone, nothing else is on its way, so the socket has room and the caller writes a
// small frame itself, which saves waking the writer.
func (l *link) flushAndUnlock(alone bool) {
	if l.writing || l.unsent == 0 {
		l.mu.Unlock()
		return
	}
	l.writing = true
	if alone && l.conn != nil && l.unsent <= maxCopied {
		l.write()
		l.writing = l.unsent > 0
	}
	wake := l.writing
	l.mu.Unlock()
	if wake {
		l.wake <- struct{}{}
	}
}

func (l *link) say(kind frameKind, id uint64, head, payload []byte) {
	l.mu.Lock()
	l.queue(kind, id, head, payload)
	l.flushAndUnlock(false)
}

// write needs the lock, and lets go of it meanwhile. After an error it leaves the ending
// to the reader, since the peer's last frames may be unread.
func (l *link) write() {
	full, last, bytes := l.full, l.open, l.unsent
	l.full, l.open, l.spare = nil, l.spare, nil
	l.mu.Unlock()
	for _, b := range full {
		_, _ = l.conn.Write(b)
	}
	if len(last) > 0 {
		_, _ = l.conn.Write(last)
	}
	l.mu.Lock()
	if l.unsent -= bytes; cap(last) <= maxKeptBuffer {
		l.spare = last[:0]
	}
	l.drained.Broadcast()
}

func (l *link) keepWriting() {
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-l.wake:
		}
		l.mu.Lock()
		for l.unsent > 0 {
			l.write()
		}
		l.writing = false
		l.mu.Unlock()
	}
}

// keepBeating counts silence in beats, so that a process that was frozen blames nobody.
func (l *link) keepBeating() {
	limit := max(l.hello.Silence, time.Millisecond)
	heart := time.NewTicker(limit / beats)
	defer heart.Stop()
	for missed := 0; ; {
		select {
		case <-l.ctx.Done():
			return
		case <-heart.C:
		}
		if missed++; l.heard.Swap(false) {
			missed = 0
		}
		if missed == beats {
			l.broke(fmt.Errorf("it has been silent for %v", limit))
			return
		}
		l.say(beatFrame, 0, nil, nil)
	}
}

// Read notes signs of life also in the middle of a large frame.
func (l *link) Read(p []byte) (int, error) {
	n, err := l.conn.Read(p)
	if n > 0 && !l.heard.Load() {
		l.heard.Store(true)
		l.answered.Store(true)
	}
	return n, err
}

var errBye = errs.New(peers.ErrGone, "it has left")

// keepReading never waits for an actor.
func (l *link) keepReading() error {
	r := bufio.NewReaderSize(l, 32<<10)
	for l.ctx.Err() == nil {
		b, err := r.Peek(headerBytes)
		if err != nil {
			return err
		}
		h := parseHeader(b)
		_, _ = r.Discard(headerBytes)
		if h.head > maxHead {
			return errMalformed
		}
		var refusal error
		skipped := 0
		if h.payload > l.system.messageLimit+maxHead { // a request has more than the arguments in it
			refusal, skipped, h.payload = l.system.errTooLarge(h.payload), h.payload, 0
		}
		body := make([]byte, h.head+h.payload)
		if _, err = io.ReadFull(r, body); err == nil {
			_, err = r.Discard(skipped)
		}
		switch head, payload := body[:h.head], body[h.head:]; {
		case err != nil:
			return err
		case h.kind == byeFrame:
			return errBye
		case h.kind == beatFrame:
		case l.dialled:
			l.takeReply(h, head, payload, refusal)
		default:
			l.take(h, head, payload, refusal)
		}
	}
	return context.Cause(l.ctx)
}

// broke ends a link that this process did not mean to end.
func (l *link) broke(why error) {
	l.mu.Lock()
	leaving := l.leaving
	l.mu.Unlock()
	if leaving {
		l.end(errLeftCluster)
		return
	}
	if errors.Is(why, io.EOF) || errors.Is(why, io.ErrUnexpectedEOF) {
		why = errors.New("the connection ended")
	}
	// A client has no membership to ask, and a worker frees its actors when this link ends.
	if l.ctx.Err() == nil && (errors.Is(why, peers.ErrGone) || l.dialled && l.network.Role == peers.Client) {
		l.network.drop(l, why)
		l.end(errLost(l.peer, why))
	} else {
		l.end(errs.New(errs.PeerLost, "%v is lost or cut off: %v", l.peer, why))
	}
}

// errLost keeps no kind of why, since a socket's timeout is not the caller's deadline.
func errLost(p peers.Process, why any) error {
	if why == errBye {
		return errs.New(errs.PeerLost, "%v is lost: %w", p, errBye)
	}
	return errs.New(errs.PeerLost, "%v is lost: %v", p, why)
}

// end fails or cancels the calls that have not been answered. The caller holds no lock.
func (l *link) end(cause error) {
	l.network.unlist(l)
	l.mu.Lock()
	if l.ended != nil {
		l.mu.Unlock()
		return
	}
	calls, conn := l.calls, l.conn
	l.ended, l.calls = cause, nil
	for _, g := range l.gates {
		g.shut(cause)
	}
	l.drained.Broadcast()
	l.mu.Unlock()
	if l.stop(cause); conn != nil {
		conn.Close()
	}
	for _, c := range calls {
		if l.dialled {
			c.end(cause)
		} else if !c.tell {
			c.context.interrupt(c.callerGone(cause))
		}
	}
}

// callerGone is why a handler is cancelled when its link ends. In a call to a mesh that fails
// the rounds, so a caller that lives may hear it from another member, and has not cancelled.
func (c *call) callerGone(why error) error {
	gone := errs.New(context.Canceled, "the caller is gone: %v", why)
	if c.seat != nil {
		return errs.New(errs.PeerLost, "%w", gone)
	}
	return gone
}
