package secure

import (
	"context"
	"errors"
	"net"
	"runtime"
	"syscall"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// Dial connects to the listener at addr. If trying again cannot help, as with a
// wrong secret, the error is errs.InvalidArgument; otherwise it is errs.Unavailable.
func (c *Credentials) Dial(ctx context.Context, addr string, request Request) (*Conn, error) {
	ctx, cancel := peerwait.WithLimit(ctx, c.handshakeLimit)
	defer cancel()
	conn, err := c.dial(ctx, addr, request)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, errs.InvalidArgument):
		return nil, errs.Invalid("connecting to %q: %w", addr, err)
	case errors.Is(err, context.DeadlineExceeded), context.Cause(ctx) == context.DeadlineExceeded:
		// A silent peer is not the caller's own deadline, and must not look like it.
		return nil, errs.New(errs.Unavailable, "connecting to %q: no answer in time", addr)
	}
	return nil, errs.New(errs.Unavailable, "connecting to %q: %w", addr, err)
}

func (c *Credentials) dial(ctx context.Context, addr string, request Request) (*Conn, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	raw, err := connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	conn, err := c.greet(raw, host, request)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

// connect tries until ctx ends, or addr refuses. Each try has a timeout, since a Dialer
// needs one to move on from a name's silent address to its next.
func connect(ctx context.Context, addr string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: peerwait.ConnectLimit(0)}
	for {
		began := time.Now()
		raw, err := dialer.DialContext(ctx, "tcp", addr)
		if err == nil || ctx.Err() != nil || time.Since(began) < dialer.Timeout {
			return raw, err
		}
	}
}

// Absent reports whether an error of Dial shows that the process meant is not
// at that address, as opposed to slow or cut off. A refused handshake does not: a
// live process may have other secrets by now, or a certificate that has expired.
func Absent(err error) bool {
	refused := syscall.ECONNREFUSED
	if runtime.GOOS == "windows" {
		refused = syscall.Errno(10061) // WSAECONNREFUSED
	}
	return errors.Is(err, refused) || errors.Is(err, ErrStranger)
}

// InterfaceTo returns this machine's address on the route to addr. It sends nothing.
func InterfaceTo(ctx context.Context, addr string) (string, error) {
	// A listener on a name with both kinds of address takes the IPv4 one.
	conn, err := new(net.Dialer).DialContext(ctx, "udp4", addr)
	if err != nil {
		conn, err = new(net.Dialer).DialContext(ctx, "udp", addr)
	}
	if err != nil {
		return "", errs.New(errs.Unavailable, "finding the interface that reaches %q: %w", addr, err)
	}
	defer conn.Close()
	host, _, err := net.SplitHostPort(conn.LocalAddr().String())
	return host, err
}
