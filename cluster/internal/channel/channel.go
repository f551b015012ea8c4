// Package channel carries bytes between two processes. It knows nothing of
// frames, rounds or encryption, which package mesh adds on top.
package channel

import "net"

// A Channel is an ordered stream of bytes in each direction. One goroutine may
// read while another writes, and any may call the other methods.
type Channel interface {
	// TryRead reads what has arrived, and never waits. It returns ErrWouldBlock if
	// nothing has. Once the peer has closed and all has been read, it or WhenReadable
	// returns io.EOF.
	TryRead(p []byte) (int, error)
	// WhenReadable calls drain now and whenever bytes arrive, until that gives an
	// error other than ErrWouldBlock, or the channel ends or is interrupted.
	WhenReadable(drain func() error) error
	// Polls reports whether TryRead may also be called from outside drain, by a
	// goroutine that polls. Callers see to it that only one reads at a time.
	Polls() bool
	// Mute asks that arrivals, for now, do not call drain, because someone polls.
	// Unmuting calls it for whatever has come meanwhile.
	Mute(on bool)
	// Interrupt makes WhenReadable return an error, now or when it is next called.
	Interrupt()

	// TryWrite returns how much of head and then body it could take without
	// waiting, which may be nothing. It leaves errors for Write to report.
	TryWrite(head, body []byte) int
	// Write waits until it has taken all of p, or the channel has ended.
	Write(p []byte) error

	// Close ends the channel, and any Write. It may wait for drain to return.
	Close() error
}

// A Kind is one implementation of Channel.
type Kind struct {
	// Name is for people to read.
	Name string
	// Open returns a channel to the process at the other end of socket, which is
	// authenticated. The channel owns the socket. If this kind cannot serve it, Open
	// returns nil and leaves the socket as it was.
	Open func(socket net.Conn) Channel
}

// Kinds lists the kinds that this system has, the fastest first. The last can
// serve any socket.
func Kinds() []Kind { return append(systemKinds(), Kind{"portable-tcp", openPortableTCP}) }

// ErrWouldBlock says that nothing has arrived. It is a temporary error, which
// tells TLS that the connection is still good.
var ErrWouldBlock net.Error = wouldBlock{}

type wouldBlock struct{}

func (wouldBlock) Error() string   { return "nothing has arrived" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }
