package control

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/troupe-engine/troupe/cluster/internal/control/wire"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

var errClosed = errs.New(errs.Unavailable, "the process has closed its connections")

// An Endpoint is one process's end of its links.
type Endpoint struct {
	system      messaging.System
	credentials *secure.Credentials
	server      *server // nil unless it accepts links
	running     sync.WaitGroup

	mu        sync.Mutex
	published map[string]messaging.Recipient
	links     map[*Link]struct{} // nil once Close has begun
}

// New returns an endpoint that can dial.
func New(system messaging.System, credentials *secure.Credentials) *Endpoint {
	return &Endpoint{
		system: system, credentials: credentials,
		published: map[string]messaging.Recipient{}, links: map[*Link]struct{}{},
	}
}

// Publish lets other processes send to actor under name. It gets each message
// as a *Message, and then a *LinkEnded from every link that brought it one.
func (e *Endpoint) Publish(name string, actor messaging.Recipient) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.published[name] = actor
}

func (e *Endpoint) lookup(name string) messaging.Recipient {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.published[name]
}

// Dial makes a link to the listener at addr with that id, or with any if id is 0.
// owner gets the link's *LinkEnded. ctx bounds the dialling only. The errors are
// those of secure's Dial.
func (e *Endpoint) Dial(ctx context.Context, addr string, id uint64, owner messaging.Recipient) (*Link, error) {
	conn, err := e.credentials.Dial(ctx, addr, secure.Request{Purpose: secure.Messages, To: id})
	if err != nil {
		return nil, err
	}
	client, stream, err := openStream(ctx, conn)
	if err != nil {
		conn.Close()
		return nil, errs.New(errs.Unavailable, "connecting to %q: %v", addr, plain(err))
	}
	l := e.open(conn, stream)
	if l == nil {
		conn.Close()
		client.Close()
		return nil, errClosed
	}
	l.watchers = append(l.watchers, owner)
	go func() {
		defer e.running.Done()
		l.run()
		client.Close()
	}()
	return l, nil
}

func openStream(ctx context.Context, conn *secure.Conn) (*grpc.ClientConn, stream, error) {
	ctx, cancel := context.WithTimeout(ctx, setupLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	unused := make(chan net.Conn, 1)
	unused <- conn
	client, err := grpc.NewClient("passthrough:///link",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			select {
			case conn := <-unused:
				return conn, nil
			default:
				return nil, net.ErrClosed // a link is never made again
			}
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // conn is TLS already
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxEnvelope)),
		grpc.WithIdleTimeout(0), grpc.WithDisableRetry())
	if err != nil {
		return nil, nil, err
	}
	stream, err := wire.NewActorsClient(client).Link(context.Background())
	if err != nil {
		conn.Close()
		client.Close()
		return nil, nil, err
	}
	return client, stream, nil
}

// open returns nil after Close. Otherwise the caller runs the link, and then
// calls e.running.Done.
func (e *Endpoint) open(conn net.Conn, s stream) *Link {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.links == nil {
		return nil
	}
	l := newLink(e, conn, s)
	e.links[l] = struct{}{}
	e.running.Add(1)
	return l
}

func (e *Endpoint) forget(l *Link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.links, l)
}

// Close closes every link, gives each until ctx ends to deliver what was sent,
// and waits for its goroutines.
func (e *Endpoint) Close(ctx context.Context) {
	e.mu.Lock()
	links := slices.Collect(maps.Keys(e.links))
	e.links = nil
	e.mu.Unlock()

	for _, l := range links {
		l.Close(errClosed)
	}
	defer context.AfterFunc(ctx, func() {
		for _, l := range links {
			l.conn.Close()
		}
	})()
	e.running.Wait()
	if e.server != nil {
		e.server.stop()
	}
}
