package shm

import (
	"errors"
	"os"
	"syscall"
	"time"
)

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
		_ = b.raw.Control(sendByte)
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
