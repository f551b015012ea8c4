package mesh

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/shm"
)

const (
	// maxBacklog bounds what waits for a peer that does not read. Past it the
	// connection counts as broken.
	maxBacklog = 256 << 20
	// goodbyeLimit is how long the last frames of a process that has left may take.
	goodbyeLimit = 2 * time.Second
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
	silent  atomic.Pointer[error]       // set once the machine is told that nothing more can come
	boards  atomic.Pointer[shm.Segment] // the peer's, if it shares memory
	ended   chan struct{}

	delay    delay
	delivery delivery
	silence  silence
	backlog  atomic.Int64 // bytes that its channel has yet to take

	mu         sync.Mutex // also keeps frames whole
	state      linkState
	early      []byte // frames sent before there was a connection
	held       []byte // frames that wait for another to go with
	holdTimer  *time.Timer
	stopDial   func()
	why        error  // it ended
	farewell   []byte // if the membership has brought it
	hasLeft    bool
	pairing    bool // the peer's connection is being offered shared memory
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
	l.silence.wrote = true
	head = l.withHeld(head)
	switch l.state {
	case connected:
		return l.open.Load().write(head, body)
	case idle:
		l.dial()
		fallthrough
	case dialling:
		l.backlog.Add(int64(len(head) + len(body)))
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
	err := l.sendLocked(head, body)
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
	l.withHeld(nil)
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
		if l.mesh.cfg.Impatient {
			l.giveUpIfBroken()
		}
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
	if l.mesh.unwatched.Load() {
		l.connect()
	}
}

// connect dials, unless the link has been used.
func (l *link) connect() {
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
		if m.cfg.Describe != nil {
			why = fmt.Errorf("the connection to %s broke: %w", m.cfg.Describe(l.process), why)
		}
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
		return l.pairing
	}
	return l.state != ended && l.sendLocked(nil, frame) == nil
}
