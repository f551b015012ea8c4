package mesh

import (
	"net"
	"time"
)

// A socket is a connection's raw bytes, with calls that never wait.
type socket interface {
	// tryRead returns errWouldBlock if nothing has arrived.
	tryRead(p []byte) (int, error)
	// tryWrite returns how much of head and then body it took. It leaves errors
	// for the next write that may wait.
	tryWrite(head, body []byte) int
	// whenReadable calls drain now and whenever bytes arrive, until that gives an
	// error other than errWouldBlock, or the socket is interrupted.
	whenReadable(drain func() error) error
	interrupt()
	// mute asks that arrivals, for now, wake nobody. They can still be read.
	mute(on bool)
}

// wouldBlock is temporary, which tells TLS that the connection is still good.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return "nothing has arrived" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

var errWouldBlock net.Error = wouldBlock{}

// A portableSocket works on any net.Conn, by leaving all the waiting to the
// connection's two goroutines.
type portableSocket struct {
	net.Conn
	unread []byte
}

func (s *portableSocket) tryRead(p []byte) (int, error) {
	if len(s.unread) == 0 {
		return 0, errWouldBlock
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *portableSocket) tryWrite(_, _ []byte) int { return 0 }
func (s *portableSocket) mute(bool)                {}
func (s *portableSocket) interrupt()               { _ = s.SetReadDeadline(time.Unix(1, 0)) }

func (s *portableSocket) whenReadable(drain func() error) error {
	buffer := make([]byte, chunkBytes)
	for {
		if err := drain(); err != errWouldBlock {
			return err
		}
		n, err := s.Read(buffer)
		if s.unread = buffer[:n]; n == 0 && err != nil {
			return err
		}
	}
}
