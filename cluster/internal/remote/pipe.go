package remote

import (
	"context"
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/control"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/ring"
)

const (
	// maxRecord bounds an op's name, attributes and small inputs together.
	maxRecord = 3 << 20
	// A message takes no more records once it has fullMessage bytes.
	fullMessage = 64 << 10
	// window is how many bytes may be on their way to the peer's actor. Each message
	// counts for messageCost more, so that they always fit its mailbox.
	window      = 4 << 20
	messageCost = 256
	// A message starts with how many bytes of the peer's window it gives back.
	creditBytes = 4
	// beats is how many heartbeats there are in the limit.
	beats = 5
)

// A pipe packs records into the messages of a link, no faster than the peer reads
// them, and notices when the peer falls silent. What waits in it is bounded by the
// ops in flight.
type pipe struct {
	link  *control.Link
	peer  control.Peer
	wake  chan struct{}
	heard atomic.Bool
	limit atomic.Int64 // of silence

	mu         sync.Mutex
	open       writer
	full       ring.Queue[[]byte]
	sent, owed int
}

func newPipe(link *control.Link, peer string, limit time.Duration) *pipe {
	p := &pipe{link: link, peer: link.Peer(peer), wake: make(chan struct{}, 1)}
	p.limit.Store(int64(limit))
	return p
}

// post has write append one record. It fails only if that is too long.
func (p *pipe) post(write func(*writer)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.b == nil {
		p.open.b = make([]byte, creditBytes, 256)
	}
	before := len(p.open.b)
	write(&p.open)
	if size := len(p.open.b) - before; size > maxRecord {
		p.open.b = append([]byte(nil), p.open.b[:before]...)
		return errs.New(errs.ResourceExhausted, "its attributes and small inputs take %d bytes, and the limit on a remote device is %d", size, maxRecord)
	}
	if len(p.open.b) >= fullMessage {
		p.full.Push(p.open.b)
		p.open.b = nil
	}
	p.wakeSender()
	return nil
}

// say posts a record that is only numbers.
func (p *pipe) say(numbers ...uint64) {
	p.post(func(w *writer) {
		for _, n := range numbers {
			w.uint(n)
		}
	})
}

func (p *pipe) wakeSender() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// read passes each record of a message to handle, and returns the first mistake.
func (p *pipe) read(message []byte, handle func(kind uint64, r *reader)) error {
	if len(message) < creditBytes {
		return errMalformed
	}
	p.mu.Lock()
	stalled := p.sent >= window
	p.sent -= int(binary.LittleEndian.Uint32(message))
	if p.owed += costOf(message); stalled || p.owed >= window/4 {
		p.wakeSender()
	}
	p.mu.Unlock()

	r := reader{b: message[creditBytes:]}
	for r.more() {
		handle(r.uint(), &r)
	}
	return r.err
}

func costOf(message []byte) int {
	if len(message) == creditBytes {
		return 0
	}
	return len(message) + messageCost
}

// run sends until ctx ends. It returns an error if the peer falls silent first.
// Silence is counted in beats, so that a process that was frozen blames nobody.
func (p *pipe) run(ctx context.Context) error {
	limit := p.limit.Load()
	heart := time.NewTicker(time.Duration(limit / beats))
	defer heart.Stop()
	for silent := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-p.wake:
			runtime.Gosched() // whoever posted may have more
			p.flush(false)
		case <-heart.C:
			if silent++; p.heard.Swap(false) {
				silent = 0
			}
			if silent == beats-1 {
				return errs.New(errs.Unavailable, "it has been silent for too long: the heartbeat limit is %v", time.Duration(limit))
			}
			p.flush(true)
		}
		if now := p.limit.Load(); now != limit {
			limit = now
			heart.Reset(time.Duration(limit / beats))
		}
	}
}

func (p *pipe) flush(beat bool) {
	for message := p.next(beat); message != nil; message = p.next(false) {
		p.peer.Send(message)
	}
}

func (p *pipe) next(beat bool) (message []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.sent < window && p.full.Len() > 0:
		message = p.full.Pop()
	case p.sent < window && len(p.open.b) > creditBytes:
		message, p.open.b = p.open.b, nil
	case beat || p.owed >= window/4:
		message = make([]byte, creditBytes)
	default:
		return nil
	}
	binary.LittleEndian.PutUint32(message, uint32(p.owed))
	p.sent, p.owed = p.sent+costOf(message), 0
	return message
}
