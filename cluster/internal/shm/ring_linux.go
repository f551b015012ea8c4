package shm

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
)

// A header opens a ring's segment, and the bytes that its owner sends follow. Each
// word has a pair of cache lines to itself, since processors fetch them in pairs.
type header struct {
	written word // bytes that the owner has sent
	read    word // bytes that the owner has taken from the peer's segment
	// Each is 0, or a number that is new each time that the owner asks to be woken.
	wantsBytes, wantsRoom word
}

type word struct {
	atomic.Uint64
	_ [120]byte
}

const headerBytes = 4096

// readBatch is how much a reader takes before it tells the writer. Telling at once
// would cost each small message a store that waits for the other core.
const readBatch = MinRingBytes / 4

var errCorrupt = errors.New("the counts in its shared memory are impossible")

func checkRing(s *Segment) error {
	if n := len(s.Bytes) - headerBytes; n < MinRingBytes || n > MaxRingBytes || n&(n-1) != 0 {
		return errors.New("the peer's ring has an impossible size")
	}
	return nil
}

// A ring is a channel through two segments, one for each direction. While both ends
// are awake it makes no system call. Bytes are overwritten only once the reader has
// said that it has them, so a process that stalls or dies can never spoil any.
type ring struct {
	out, in      *Segment
	mine, theirs *header
	// These lie in mine. Even taking a field's address would fault once that is unmapped.
	wantsBytes, wantsRoom *word
	bytesBell             bell
	roomBell              bell

	ended       atomic.Bool // the peer has closed or died
	interrupted atomic.Bool

	// Close takes all three locks, and so unmaps nothing that is in use.
	closed bool

	reading     sync.Mutex
	read, known uint64 // known is the peer's count when last seen

	writing       sync.Mutex
	written, room uint64 // room is what was free when last seen

	asking sync.Mutex
	muted  bool
	asks   uint64
}

func newRing(out, in *Segment, bytesSocket, roomSocket *os.File) *ring {
	r := &ring{out: out, in: in, mine: headerOf(out), theirs: headerOf(in)}
	r.wantsBytes, r.wantsRoom = &r.mine.wantsBytes, &r.mine.wantsRoom
	r.bytesBell.init(bytesSocket)
	r.roomBell.init(roomSocket)
	return r
}

func headerOf(s *Segment) *header { return (*header)(unsafe.Pointer(unsafe.SliceData(s.Bytes))) }

func (r *ring) TryRead(p []byte) (int, error) {
	r.reading.Lock()
	n, err := r.readLocked(p)
	r.reading.Unlock()
	return n, err
}

func (r *ring) readLocked(p []byte) (int, error) {
	if r.closed {
		return 0, net.ErrClosed
	}
	data := r.in.Bytes[headerBytes:]
	if r.known-r.read < uint64(len(p)) {
		ended := r.ended.Load() // first, so that its last bytes are seen
		known := r.theirs.written.Load()
		switch {
		case known-r.read > uint64(len(data)):
			return 0, errCorrupt
		case known == r.read && ended:
			return 0, io.EOF
		case known == r.read:
			return 0, channel.ErrWouldBlock
		}
		r.known = known
	}
	p = p[:min(uint64(len(p)), r.known-r.read)]
	if n := copy(p, data[r.read&uint64(len(data)-1):]); n < len(p) {
		copy(p[n:], data)
	}
	if r.read += uint64(len(p)); r.read-r.mine.read.Load() >= readBatch {
		r.mine.read.Store(r.read)
		r.roomBell.ringFor(&r.theirs.wantsRoom)
	}
	return len(p), nil
}

func (r *ring) TryWrite(head, body []byte) (n int) {
	r.writing.Lock()
	if !r.closed {
		if n = r.put(head); n == len(head) {
			n += r.put(body)
		}
		if n > 0 {
			r.mine.written.Store(r.written)
			r.bytesBell.ringFor(&r.theirs.wantsBytes)
		}
	}
	r.writing.Unlock()
	return n
}

// put copies as much of p as fits. A peer whose count is impossible leaves no room.
func (r *ring) put(p []byte) int {
	data := r.out.Bytes[headerBytes:]
	if r.room < uint64(len(p)) {
		r.room = uint64(len(data)) - min(r.written-r.theirs.read.Load(), uint64(len(data)))
	}
	p = p[:min(uint64(len(p)), r.room)]
	if n := copy(data[r.written&uint64(len(data)-1):], p); n < len(p) {
		copy(data, p[n:])
	}
	r.written, r.room = r.written+uint64(len(p)), r.room-uint64(len(p))
	return len(p)
}

func (r *ring) Write(p []byte) error {
	defer r.ask(r.wantsRoom, false)
	for {
		r.ask(r.wantsRoom, true)
		if p = p[r.TryWrite(p, nil):]; len(p) == 0 {
			return nil
		}
		if err := r.roomBell.wait(); err != nil {
			return err
		}
	}
}

// ask says whether this end wants to be woken. The asker then looks once more, and
// the peer looks at the request after each change, so one of them sees the other.
func (r *ring) ask(request *word, wanted bool) {
	r.asking.Lock()
	defer r.asking.Unlock()
	switch {
	case r.closed:
	case !wanted, r.muted && request == r.wantsBytes:
		request.Store(0)
	default:
		r.asks++
		request.Store(r.asks)
	}
}

func (r *ring) WhenReadable(drain func() error) error {
	for !r.interrupted.Load() {
		r.ask(r.wantsBytes, true)
		if err := drain(); err != channel.ErrWouldBlock {
			return err
		}
		switch err := r.bytesBell.wait(); {
		case errors.Is(err, os.ErrClosed):
			return net.ErrClosed
		case err != nil:
			r.ended.Store(true)
		}
	}
	return os.ErrDeadlineExceeded
}

func (r *ring) Polls() bool { return true }

func (r *ring) Mute(on bool) {
	r.asking.Lock()
	r.muted = on
	r.asking.Unlock()
	r.ask(r.wantsBytes, true)

	r.reading.Lock()
	defer r.reading.Unlock()
	if !on && !r.closed && r.theirs.written.Load() != r.read {
		r.bytesBell.endWait()
	}
}

func (r *ring) Interrupt() {
	r.interrupted.Store(true)
	r.bytesBell.endWait()
}

func (r *ring) Close() error {
	for _, lock := range []*sync.Mutex{&r.reading, &r.writing, &r.asking} {
		lock.Lock()
		defer lock.Unlock()
	}
	if r.closed {
		return nil
	}
	r.closed = true
	r.out.Close()
	r.in.Close()
	return errors.Join(r.bytesBell.socket.Close(), r.roomBell.socket.Close())
}

// A bell wakes the other end of a socket, whose closing also tells of its death.
// One goroutine at a time may ring it, and one may wait.
type bell struct {
	socket   *os.File
	raw      syscall.RawConn
	answered uint64 // the request that it last rang for
	rings    [64]byte
}

func (b *bell) init(socket *os.File) {
	b.socket = socket
	b.raw, _ = socket.SyscallConn() // which fails only for a nil file
}

// ringFor rings once for each of the peer's requests.
func (b *bell) ringFor(request *word) {
	if asked := request.Load(); asked != 0 && asked != b.answered {
		b.answered = asked
		// If the socket is full, the peer has rings enough to hear.
		_ = b.raw.Control(func(fd uintptr) { _ = unix.Send(int(fd), []byte{0}, unix.MSG_NOSIGNAL) })
	}
}

// wait returns nil after a ring or an endWait, either of which may have come before.
func (b *bell) wait() error {
	_, err := b.socket.Read(b.rings[:])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return b.socket.SetReadDeadline(time.Time{})
	}
	return err
}

func (b *bell) endWait() { _ = b.socket.SetReadDeadline(time.Unix(1, 0)) }
