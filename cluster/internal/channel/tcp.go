package channel

import (
	"net"
	"time"
)

// tcp is what the channels on a socket have in common.
type tcp struct{ socket net.Conn }

func (c tcp) Write(p []byte) error {
	_, err := c.socket.Write(p)
	return err
}

func (c tcp) Interrupt()   { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }
func (c tcp) Close() error { return c.socket.Close() }

// portableReadBytes is the most that a portableTCP reads at once.
const portableReadBytes = 512 << 10

// A portableTCP works on any net.Conn, by doing all its work in the calls that
// may wait: WhenReadable and Write.
type portableTCP struct {
	tcp
	unread []byte
}

func openPortableTCP(socket net.Conn) Channel { return &portableTCP{tcp: tcp{socket}} }

func (c *portableTCP) TryRead(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return 0, ErrWouldBlock
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *portableTCP) WhenReadable(drain func() error) error {
	buffer := make([]byte, portableReadBytes)
	for {
		if err := drain(); err != ErrWouldBlock {
			return err
		}
		n, err := c.socket.Read(buffer)
		if c.unread = buffer[:n]; n == 0 && err != nil {
			return err
		}
	}
}

func (c *portableTCP) Polls() bool              { return false }
func (c *portableTCP) Mute(bool)                {}
func (c *portableTCP) TryWrite(_, _ []byte) int { return 0 }
