package control

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"

	"github.com/troupe-engine/troupe/cluster/internal/control/wire"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
)

// setupLimit is how long an authenticated connection may take to become a link.
const setupLimit = 10 * time.Second

// Accept makes e take the links that come to l. Call it once, before l serves.
func (e *Endpoint) Accept(l *secure.Listener) {
	s := &server{endpoint: e, addr: l.Addr(), conns: make(chan net.Conn)}
	s.open, s.close = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(
		grpc.MaxRecvMsgSize(maxEnvelope), grpc.MaxConcurrentStreams(1), grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(setupLimit), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: setupLimit}))
	wire.RegisterActorsServer(s.grpc, s)
	s.serving.Go(func() { s.grpc.Serve(s) })
	l.Handle(secure.Messages, s.take)
	e.server = s
}

// server is the gRPC service, and the net.Listener that feeds it.
type server struct {
	wire.UnimplementedActorsServer
	endpoint *Endpoint
	grpc     *grpc.Server
	addr     net.Addr
	conns    chan net.Conn
	open     context.Context
	close    context.CancelFunc
	serving  sync.WaitGroup
}

// An accepted connection is its own remote address, which is all that gRPC
// shows a handler of it.
type accepted struct {
	net.Conn
	release func() bool
}

func (c *accepted) RemoteAddr() net.Addr { return c }
func (c *accepted) Network() string      { return "tcp" }
func (c *accepted) String() string       { return c.Conn.RemoteAddr().String() }

func (c *accepted) Close() error {
	c.release()
	return c.Conn.Close()
}

func (s *server) take(conn *secure.Conn, _ []byte) {
	// gRPC's Stop would wait for a connection that is still silent.
	c := &accepted{conn, context.AfterFunc(s.open, func() { conn.Close() })}
	select {
	case s.conns <- c:
	case <-s.open.Done():
		c.Close()
	}
}

func (s *server) Accept() (net.Conn, error) {
	select {
	case c := <-s.conns:
		return c, nil
	case <-s.open.Done():
		return nil, net.ErrClosed
	}
}

func (s *server) Addr() net.Addr { return s.addr }

func (s *server) Close() error {
	s.close()
	return nil
}

func (s *server) stop() {
	s.close()
	s.grpc.Stop()
	s.serving.Wait()
}

func (s *server) Link(stream wire.Actors_LinkServer) error {
	from, _ := peer.FromContext(stream.Context())
	if l := s.endpoint.open(from.Addr.(*accepted), stream); l != nil {
		defer s.endpoint.running.Done()
		l.run()
	}
	return nil
}
