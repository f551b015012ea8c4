package secure

import (
	"io"
	"net"
)

// A Conn is a connection whose peer is authenticated. Nothing has been read
// ahead of its user, except by crypto/tls. Never give it a write deadline: a
// timeout ruins a TLS connection for good.
type Conn struct {
	net.Conn // the TLS connection, or the socket
	socket   *socket
}

// A socket is what TLS reads and writes its records through.
type socket struct {
	net.Conn
	through io.ReadWriter
}

func (s *socket) Read(p []byte) (int, error)  { return s.through.Read(p) }
func (s *socket) Write(p []byte) (int, error) { return s.through.Write(p) }

func newConn(raw net.Conn) *Conn { return &Conn{Conn: raw, socket: &socket{raw, raw}} }

// Raw returns the TCP connection.
func (c *Conn) Raw() net.Conn { return c.socket.Conn }

// Encrypted reports whether Read and Write go through TLS.
func (c *Conn) Encrypted() bool { return c.Conn != c.Raw() }

// Redirect makes TLS read and write its records through rw instead of Raw. Call
// it before any Read or Write.
func (c *Conn) Redirect(rw io.ReadWriter) { c.socket.through = rw }

// Close closes the socket at once. TLS's own Close can block for 5 s.
func (c *Conn) Close() error { return c.Raw().Close() }
