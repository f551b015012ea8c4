package secure

import (
	"container/list"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// maxHandshakes bounds the connections that are not yet authenticated. One more
// ends the oldest, so that silent clients cannot keep others out.
const maxHandshakes = 1024

// A Handler takes ownership of an authenticated connection. It runs on that
// connection's own goroutine, which Close waits for.
type Handler func(c *Conn, detail []byte)

// A Listener accepts connections of every purpose on one port. It serves Watch itself.
type Listener struct {
	id          uint64
	socket      net.Listener
	credentials *Credentials
	logger      *slog.Logger
	handlers    map[Purpose]Handler

	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	handshakes list.List // of net.Conn, oldest first
}

// Listen binds addr. Connections wait until Serve.
func (c *Credentials) Listen(ctx context.Context, addr string, logger *slog.Logger) (*Listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, errs.New(errs.Unavailable, "cannot listen on %q: %w", addr, err)
	}
	var id [8]byte
	rand.Read(id[:])
	l := &Listener{id: max(1, binary.BigEndian.Uint64(id[:])), socket: socket, credentials: c, logger: logger}
	l.handlers = map[Purpose]Handler{Watch: l.hold}
	l.open, l.close = context.WithCancel(context.Background())
	return l, nil
}

// ID is random, and tells this listener from any other on the same address.
func (l *Listener) ID() uint64 { return l.id }

// Addr returns the address that is bound.
func (l *Listener) Addr() *net.TCPAddr { return l.socket.Addr().(*net.TCPAddr) }

// Handle sets the handler of a purpose. Call it before Serve.
func (l *Listener) Handle(p Purpose, h Handler) { l.handlers[p] = h }

// Serve starts to accept connections.
func (l *Listener) Serve() { l.running.Go(l.accept) }

// Close frees the port, and ends the connections that no handler has taken.
func (l *Listener) Close() {
	l.socket.Close() // first, so that a watcher who sees its connection end finds the port closed
	l.close()
	l.running.Wait()
}

func (l *Listener) accept() {
	failures, refusals := observe.NewThrottle(), observe.NewThrottle()
	for {
		raw, err := l.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of file descriptors, most likely
			failures.Warn(l.logger, "accepting a connection failed", "error", err)
			select {
			case <-time.After(100 * time.Millisecond):
			case <-l.open.Done():
			}
			continue
		}
		forget := l.track(raw)
		l.running.Go(func() {
			conn, request, err := l.authenticate(raw)
			forget()
			if err == nil {
				l.handlers[request.Purpose](conn, request.Detail)
				return
			}
			raw.Close()
			if from := raw.RemoteAddr().String(); routine(err) {
				l.logger.Debug("a connection ended in its handshake", "from", from, "error", err)
			} else {
				refusals.Warn(l.logger, "a handshake was refused", "from", from, "error", err)
			}
		})
	}
}

// routine reports whether a handshake failed with nothing for an operator to mend: it
// was a port probe, its client went away, or it was meant for an earlier process.
func routine(err error) bool {
	if errors.Is(err, errs.InvalidArgument) {
		return errors.Is(err, errNotTroupe)
	}
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrStranger) ||
		errors.Is(err, context.Canceled)
}

func (l *Listener) track(raw net.Conn) (forget func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.handshakes.Len() == maxHandshakes {
		l.handshakes.Remove(l.handshakes.Front()).(net.Conn).Close()
	}
	entry := l.handshakes.PushBack(raw)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.handshakes.Remove(entry)
	}
}

func (l *Listener) authenticate(raw net.Conn) (*Conn, Request, error) {
	ctx, cancel := peerwait.WithLimit(l.open, l.credentials.handshakeLimit)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	conn, request, err := l.credentials.welcome(raw, l.judge)
	if err != nil {
		// Closing with bytes unread would reset the connection, and the client
		// could lose the reason.
		raw.(*net.TCPConn).CloseWrite()
		io.CopyN(io.Discard, raw, 64<<10)
	}
	if !keep() && err == nil {
		err = ctx.Err()
	}
	return conn, request, err
}

func (l *Listener) judge(r Request) byte {
	switch {
	case r.To != 0 && r.To != l.id:
		return answerStranger
	case l.handlers[r.Purpose] == nil:
		return answerUnserved
	}
	return answerYes
}

func (l *Listener) hold(c *Conn, _ []byte) { c.AwaitEnd(l.open) }

// AwaitEnd returns when the peer of a Watch connection closes it or ctx ends,
// and closes c.
func (c *Conn) AwaitEnd(ctx context.Context) {
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	c.Read(make([]byte, 1))
}
