package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
)

const (
	// maxBacklog bounds what waits for a peer that does not read. Past it the
	// connection counts as broken.
	maxBacklog = 256 << 20
	// crossedDialLimit is how long a process whose dial was turned down waits for
	// the peer's.
	crossedDialLimit = 10 * time.Second
	// goodbyeLimit is how long the last frames of a process that has left may take.
	goodbyeLimit = 2 * time.Second
)

// The byte that answers a dial.
const (
	welcome = iota + 1
	crossed // the peer is dialling too, and its connection is the one to keep
)

var (
	errBacklog = fmt.Errorf("more than %d bytes are waiting for it to read", maxBacklog)
	errGoodbye = errors.New("its process has closed")
)

// A link is the way to one other process. It has one connection at most, ever,
// so its frames arrive in order or not at all.
type link struct {
	mesh    *Mesh
	process int
	open    atomic.Pointer[connection]
	silent  atomic.Pointer[error] // set once the machine is told that nothing more can come
	ended   chan struct{}

	delay    delay
	delivery delivery

	mu         sync.Mutex // also keeps frames whole
	state      linkState
	early      []byte // frames sent before there was a connection
	stopDial   func()
	why        error  // it ended
	farewell   []byte // if the membership has brought it
	hasLeft    bool
	concluded  bool
	wantToSend map[*inbox]struct{}
}

type linkState uint8

const (
	idle linkState = iota
	dialling
	connected
	ended
)

func newLink(m *Mesh, process int) *link {
	return &link{mesh: m, process: process, ended: make(chan struct{}), stopDial: func() {}}
}

func (l *link) ranks(yield func(int) bool) {
	for rank := l.mesh.firsts[l.process]; l.holds(rank) && yield(rank); rank++ {
	}
}

func (l *link) holds(rank int) bool {
	return rank >= l.mesh.firsts[l.process] && rank < l.mesh.firsts[l.process+1]
}

// send takes a frame in two pieces, and never waits for the peer.
func (l *link) send(head, body []byte) {
	l.mu.Lock()
	err := l.sendLocked(head, body)
	l.mu.Unlock()
	if err != nil {
		l.end(err)
	}
}

// signal sends a frame that has no body.
func (l *link) signal(h header) {
	var head [headerBytes]byte
	h.put(head[:])
	l.send(head[:], nil)
}

func (l *link) sendLocked(head, body []byte) error {
	switch l.state {
	case connected:
		return l.open.Load().write(head, body)
	case idle:
		l.dial()
		fallthrough
	case dialling:
		if l.early = append(append(l.early, head...), body...); len(l.early) > maxBacklog {
			return errBacklog
		}
	}
	return nil
}

// sendChunk is send for bulk data, which waits its turn. If it reports false,
// box is woken when there is room.
func (l *link) sendChunk(head, body []byte, box *inbox) bool {
	l.mu.Lock()
	if l.state == idle {
		l.dial()
	}
	c := l.open.Load()
	if c == nil || c.backedUp() {
		if l.wantToSend == nil {
			l.wantToSend = map[*inbox]struct{}{}
		}
		if l.state != ended { // or else the verdict on the peer wakes it
			l.wantToSend[box] = struct{}{}
		}
		l.mu.Unlock()
		return false
	}
	l.delivery.sent.Add(uint64(len(body)))
	err := c.write(head, body)
	l.mu.Unlock()
	if err != nil {
		l.end(err)
	}
	return err == nil
}

func (l *link) wakeSenders() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wakeSendersLocked()
}

func (l *link) wakeSendersLocked() {
	for box := range l.wantToSend {
		box.wake()
	}
	clear(l.wantToSend)
}

// dial needs the lock.
func (l *link) dial() {
	ctx, stop := context.WithCancel(l.mesh.ctx)
	l.state, l.stopDial = dialling, stop
	l.mesh.spawn(func() {
		defer stop()
		c, err := l.call(ctx)
		l.mu.Lock()
		wanted := l.state == dialling
		if wanted && err == nil {
			err = l.adopt(c)
		}
		if wanted && err != nil {
			l.endLocked(fmt.Errorf("connecting: %w", err))
		}
		l.mu.Unlock()
		switch {
		case wanted && err != nil:
			l.react()
		case !wanted && c != nil:
			c.Raw().Close()
		}
	})
}

// call returns a connection that the peer has agreed to use.
func (l *link) call(ctx context.Context) (Conn, error) {
	c, err := l.mesh.cfg.Dial(ctx, l.process)
	if err != nil {
		return nil, err
	}
	var answer [1]byte
	stop := context.AfterFunc(ctx, func() { c.Raw().Close() })
	_, err = io.ReadFull(c, answer[:])
	if stop() && err == nil && answer[0] == welcome {
		return c, nil
	}
	c.Raw().Close()
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
	case <-time.After(crossedDialLimit):
	}
	return nil, errors.New("it turned the connection down, and made none of its own")
}

// accept reports whether it took c. When both ends dial, the lower one's wins.
func (l *link) accept(c Conn) bool {
	l.mu.Lock()
	if l.state == ended {
		l.mu.Unlock()
		return false
	}
	// A byte fits in a new socket, so these writes do not wait.
	if l.state == connected || l.state == dialling && l.process > l.mesh.cfg.Self {
		l.mu.Unlock()
		_, _ = c.Write([]byte{crossed})
		return false
	}
	_, err := c.Write([]byte{welcome})
	if err == nil {
		l.stopDial()
		if err = l.adopt(c); err != nil {
			l.endLocked(err)
			defer l.react()
		}
	}
	l.mu.Unlock()
	return err == nil
}

// adopt makes conn the link's connection, on the first kind of channel that can
// serve it. It needs the lock.
func (l *link) adopt(conn Conn) error {
	var ch channel.Channel
	for _, kind := range l.mesh.cfg.Channels {
		if ch = kind.Open(conn.Raw()); ch != nil {
			break
		}
	}
	if ch == nil {
		conn.Raw().Close()
		return errors.New("no kind of channel can serve the connection")
	}
	var tls Conn
	if conn.Encrypted() {
		tls = conn
	}
	c := newConnection(l, ch, tls)
	l.state = connected
	l.open.Store(c)
	if !l.mesh.spawn(c.keepWriting) || !l.mesh.spawn(c.keepReading) {
		ch.Close()
		return l.mesh.ctx.Err()
	}
	early := l.early
	l.early = nil
	l.wakeSendersLocked()
	return c.write(nil, early)
}

func (l *link) poll() {
	if c := l.open.Load(); c != nil {
		c.poll()
	}
}

// end closes the connection for good.
func (l *link) end(why error) {
	l.mu.Lock()
	first := l.endLocked(why)
	l.mu.Unlock()
	if first {
		l.react()
	}
}

func (l *link) endLocked(why error) (first bool) {
	if l.state == ended {
		return false
	}
	l.state, l.why, l.early, l.wantToSend = ended, why, nil, nil
	l.stopDial()
	if c := l.open.Swap(nil); c != nil {
		c.close()
	}
	close(l.ended)
	return true
}

// react follows the end of the connection, which alone is only a suspicion.
func (l *link) react() {
	l.mu.Lock()
	why, hasLeft, farewell, concluded := l.why, l.hasLeft, l.farewell, l.concluded
	l.mu.Unlock()
	switch {
	case concluded || l.mesh.ctx.Err() != nil:
	case hasLeft:
		l.left(farewell)
	case l.mesh.unwatched.Load():
		l.giveUpIfBroken()
	case !l.mesh.closing.Load():
		l.mesh.cfg.Suspect(l.process, why)
	}
}

// conclude ends the link, tells the machine why, and wakes the calls that move data.
func (l *link) conclude(cause error, tell func()) (first bool) {
	l.mu.Lock()
	again := l.concluded
	l.concluded = true
	l.endLocked(cause)
	l.mu.Unlock()
	if !again {
		l.mesh.group.Tell(func() { tell(); l.fallSilent(cause) })
	}
	return !again
}

func (l *link) fallSilent(cause error) {
	l.silent.CompareAndSwap(nil, &cause)
	l.mesh.inboxes.wakeAll()
}

func (l *link) left(farewell []byte) {
	m := l.mesh
	l.conclude(peerLost(errGoodbye), func() { m.machine.Left(m.firsts[l.process], m.cfg.Ranks[l.process], farewell) })
}

// expectGoodbye lets an open connection deliver its last frames first.
func (l *link) expectGoodbye(farewell []byte) {
	l.mu.Lock()
	l.hasLeft, l.farewell = true, farewell
	wait := l.state == connected || l.state == dialling
	l.mu.Unlock()
	if !wait {
		l.left(farewell)
		return
	}
	// A dial may have been answered, and the frames be right behind the answer.
	l.mesh.after(goodbyeLimit, func() { l.left(farewell) })
}

// watch connects to a peer that is waited for, once the membership is gone: only
// a connection can then tell that the peer has closed or died.
func (l *link) watch() {
	if !l.mesh.unwatched.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == idle && !l.mesh.closing.Load() {
		l.dial()
	}
}

func (l *link) giveUpIfBroken() {
	l.mu.Lock()
	why, broken := l.why, l.state == ended && !l.concluded && !l.hasLeft
	l.mu.Unlock()
	if m := l.mesh; broken {
		cause := peerLost(why)
		m.group.Tell(func() {
			for rank := range l.ranks {
				m.machine.Silent(rank, cause)
			}
			l.fallSilent(cause)
		})
	}
}

// sayGoodbye reports whether the peer will answer by closing the connection.
func (l *link) sayGoodbye(frame []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == idle {
		l.early = frame // for a peer that dials now, and would take a refusal for a fault
		return false
	}
	return l.state != ended && l.sendLocked(nil, frame) == nil
}
