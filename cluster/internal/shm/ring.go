package shm

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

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

// prefetchBytes covers a small message. Its lines would otherwise come from the other
// core one after another, as the reader gets to them.
const prefetchBytes = 2 << 10

var errCorrupt = errors.New("the counts in its shared memory are impossible")

func checkRing(s *Segment) error {
	if n := len(s.Bytes) - headerBytes; n < MinRingBytes || n > MaxRingBytes || n&(n-1) != 0 {
		return errors.New("the peer's ring has an impossible size")
	}
	return nil
}

// A Ring is a channel through two segments, one for each direction. While both ends
// are awake it makes no system call. Bytes are overwritten only once the reader has
// said that it has them, so a process that stalls or dies can never spoil any.
//
// It takes no lock to read or write, so its memory stays mapped until [Peer.Close].
type Ring struct {
	out, in      *Segment
	mine, theirs *header
	sent, got    []byte // what follows the two headers
	bytesBell    bell
	roomBell     bell

	ended       atomic.Bool // the peer has closed or died
	interrupted atomic.Bool
	closed      atomic.Bool

	read          atomic.Uint64
	known         uint64 // the peer's count of bytes written, when last seen
	written, room uint64 // room is what was free when last seen

	asking sync.Mutex
	muted  bool
	asks   uint64
}

func newRing(out, in *Segment, bytesSocket, roomSocket *os.File) *Ring {
	r := &Ring{out: out, in: in, mine: headerOf(out), theirs: headerOf(in), sent: out.Bytes[headerBytes:], got: in.Bytes[headerBytes:]}
	r.bytesBell.init(bytesSocket)
	r.roomBell.init(roomSocket)
	return r
}

func headerOf(s *Segment) *header { return (*header)(unsafe.Pointer(unsafe.SliceData(s.Bytes))) }

// Pending reports whether there are bytes to read. Any goroutine may ask.
func (r *Ring) Pending() bool { return r.theirs.written.Load() != r.read.Load() }

// Peek returns the next bytes where they lie, as far as they are in one piece. They must
// only be read, and last until the next Skip or TryRead. It counts as reading.
func (r *Ring) Peek() []byte {
	read := r.read.Load()
	next := r.got[read&uint64(len(r.got)-1):]
	if r.known == read {
		if known := r.theirs.written.Load(); known != read && known-read <= uint64(len(r.got)) {
			r.known = known
			prefetch(next[:min(uint64(len(next)), known-read, prefetchBytes)])
		}
	}
	return next[:min(uint64(len(next)), r.known-read)]
}

// Skip passes over n of the bytes that Peek returned.
func (r *Ring) Skip(n int) {
	if read := r.read.Add(uint64(n)); read-r.mine.read.Load() >= readBatch {
		r.mine.read.Store(read)
		r.roomBell.ringFor(&r.theirs.wantsRoom)
	}
}

// TryRead and the methods below are those of channel.Channel.
func (r *Ring) TryRead(p []byte) (int, error) {
	if r.closed.Load() {
		return 0, net.ErrClosed
	}
	ended := r.ended.Load() // first, so that its last bytes are seen
	if n := copy(p, r.Peek()); n > 0 {
		r.Skip(n)
		return n, nil
	}
	switch {
	case r.theirs.written.Load()-r.read.Load() > uint64(len(r.got)):
		return 0, errCorrupt
	case ended:
		return 0, io.EOF
	}
	return 0, channel.ErrWouldBlock
}

// TryWrite takes what fits.
func (r *Ring) TryWrite(head, body []byte) (n int) {
	if r.closed.Load() {
		return 0
	}
	if n = r.put(head); n == len(head) && len(body) > 0 {
		n += r.put(body)
	}
	if n > 0 {
		r.mine.written.Store(r.written)
		r.bytesBell.ringFor(&r.theirs.wantsBytes)
	}
	return n
}

// put copies as much of p as fits. A peer whose count is impossible leaves no room.
func (r *Ring) put(p []byte) int {
	size := uint64(len(r.sent))
	if r.room < uint64(len(p)) {
		r.room = size - min(r.written-r.theirs.read.Load(), size)
	}
	p = p[:min(uint64(len(p)), r.room)]
	if n := copy(r.sent[r.written&(size-1):], p); n < len(p) {
		copy(r.sent, p[n:])
	}
	r.written, r.room = r.written+uint64(len(p)), r.room-uint64(len(p))
	return len(p)
}

// Write sleeps whenever the ring is full.
func (r *Ring) Write(p []byte) error {
	defer r.ask(&r.mine.wantsRoom, false)
	for {
		r.ask(&r.mine.wantsRoom, true)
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
func (r *Ring) ask(request *word, wanted bool) {
	r.asking.Lock()
	defer r.asking.Unlock()
	switch {
	case !wanted, r.muted && request == &r.mine.wantsBytes:
		request.Store(0)
	default:
		r.asks++
		request.Store(r.asks)
	}
}

// WhenReadable sleeps on a socket, which the peer writes to when asked.
func (r *Ring) WhenReadable(drain func() error) error {
	for !r.interrupted.Load() {
		r.ask(&r.mine.wantsBytes, true)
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

// Polls is always true.
func (r *Ring) Polls() bool { return true }

// Mute spares the peer a system call for each message.
func (r *Ring) Mute(on bool) {
	r.asking.Lock()
	r.muted = on
	r.asking.Unlock()
	if r.ask(&r.mine.wantsBytes, true); !on && r.Pending() {
		r.bytesBell.endWait()
	}
}

// Interrupt ends WhenReadable.
func (r *Ring) Interrupt() {
	r.interrupted.Store(true)
	r.bytesBell.endWait()
}

// Close closes the sockets, which tells the peer.
func (r *Ring) Close() error {
	if r.closed.Swap(true) {
		return nil
	}
	return errors.Join(r.bytesBell.socket.Close(), r.roomBell.socket.Close())
}
