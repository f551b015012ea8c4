package control

import (
	"cmp"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"github.com/troupe-engine/troupe/actors/mailbox"
	"github.com/troupe-engine/troupe/cluster/internal/control/wire"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

const (
	// MaxBody is the size of the largest message. Bulk data has connections of its own.
	MaxBody = 4 << 20
	// maxBacklog bounds what waits to be sent on one link.
	maxBacklog = 64 << 20
	// overhead is what a message costs besides its body.
	overhead    = 256
	maxEnvelope = MaxBody + overhead
	// linger is how long a link that is closing waits for its peer.
	linger = time.Second
)

// A Message goes from an actor in one process to an actor in another.
type Message struct {
	Link *Link  // the one that it came or goes by
	Body []byte // at most MaxBody bytes
}

// A LinkEnded says that a link has ended. It follows the link's last Message.
type LinkEnded struct {
	Link *Link // the one that has ended
	Err  error // as given to Close at either end, or else errs.Unavailable
}

// Route implements messaging.Message.
func (m *Message) Route() messaging.Route { return messaging.Route{Lane: m.Link.lane} }

// Fail ends the link, since its order cannot be kept with a message missing.
func (m *Message) Fail(err error) { m.Link.Close(err) }

// Route implements messaging.Message.
func (e *LinkEnded) Route() messaging.Route { return messaging.Route{Lane: e.Link.lane, Exempt: true} }

// Fail implements messaging.Message. An actor that has stopped needs no news.
func (e *LinkEnded) Fail(error) {}

// stream is what the two ends of a gRPC stream have in common.
type stream interface {
	Send(*wire.Envelope) error
	Recv() (*wire.Envelope, error)
}

// A Link joins two processes, in both directions.
type Link struct {
	endpoint *Endpoint
	conn     net.Conn
	stream   stream
	remote   messaging.Remote
	lane     uint64
	watchers []messaging.Recipient // the reader's alone

	mu      sync.Mutex
	changed sync.Cond
	outbox  []*wire.Envelope
	backlog int
	err     error       // set once nothing more may be sent or delivered
	cutoff  *time.Timer // set by Close
}

var lanes atomic.Uint64

func newLink(e *Endpoint, conn net.Conn, s stream) *Link {
	l := &Link{endpoint: e, conn: conn, stream: s, lane: lanes.Add(1)}
	l.changed.L = &l.mu
	l.remote = mailbox.Internal(seal.Key{}).Connect(e.system, l.post)
	return l
}

// A Peer is an actor at the other end of a link.
type Peer struct {
	link  *Link
	actor messaging.Recipient
}

// Peer returns the actor that the other process published under name.
func (l *Link) Peer(name string) Peer { return Peer{l, l.remote.Actor(name)} }

// Send never waits, and keeps body. Once the link has ended it does nothing.
func (p Peer) Send(body []byte) { p.actor.Send(&Message{p.link, body}) }

func (l *Link) post(to string, m messaging.Message) {
	envelope := &wire.Envelope{To: to, Body: m.(*Message).Body}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.err != nil:
	case len(envelope.Body) > MaxBody:
		l.closeLocked(errs.New(errs.ResourceExhausted, "a message of %d bytes is over the limit of %d", len(envelope.Body), MaxBody))
	case l.backlog+cost(envelope) > maxBacklog:
		l.closeLocked(errs.New(errs.ResourceExhausted, "the peer has fallen %d bytes behind", l.backlog))
	default:
		l.enqueue(envelope)
	}
}

func cost(e *wire.Envelope) int { return len(e.Body) + overhead }

func (l *Link) enqueue(e *wire.Envelope) {
	l.outbox = append(l.outbox, e)
	l.backlog += cost(e)
	l.changed.Signal()
}

// Close ends the link after what was sent before, and tells the peer why. It
// does not wait.
func (l *Link) Close(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.closeLocked(cmp.Or(why, errClosed))
	}
}

// closeLocked leaves it to the peer to close the socket, which shows that it has read all.
func (l *Link) closeLocked(why error) {
	l.err = why
	l.enqueue(&wire.Envelope{Closing: errs.Encode(why)})
	l.cutoff = time.AfterFunc(linger, func() { l.conn.Close() })
}

func (l *Link) run() {
	var writer sync.WaitGroup
	writer.Go(l.write)
	err := l.read()
	l.conn.Close()

	l.mu.Lock()
	l.err, l.outbox = cmp.Or(l.err, err), nil
	if l.cutoff != nil {
		l.cutoff.Stop()
	}
	ended := &LinkEnded{l, l.err}
	l.changed.Signal()
	l.mu.Unlock()

	writer.Wait()
	l.remote.Close()
	l.endpoint.forget(l)
	for _, actor := range l.watchers {
		actor.Send(ended)
	}
}

func (l *Link) read() error {
	for {
		envelope, err := l.stream.Recv()
		if err != nil {
			return errs.New(errs.Unavailable, "%s", plain(err))
		}
		if len(envelope.Closing) > 0 {
			return errs.Decode(envelope.Closing)
		}
		l.mu.Lock()
		closing := l.err != nil
		l.mu.Unlock()
		if closing {
			continue
		}
		actor := l.endpoint.lookup(envelope.To)
		if actor == nil {
			l.Close(errs.New(errs.NotFound, "the process has no actor named %.64q", envelope.To))
			continue
		}
		if !slices.Contains(l.watchers, actor) {
			l.watchers = append(l.watchers, actor)
		}
		actor.Send(&Message{l, envelope.Body})
	}
}

// write ends on an error without a word, since the reader meets it too.
func (l *Link) write() {
	for e := l.next(); e != nil && l.stream.Send(e) == nil; e = l.next() {
	}
}

func (l *Link) next() *wire.Envelope {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.outbox) == 0 {
		if l.err != nil {
			return nil
		}
		l.changed.Wait()
	}
	e := l.outbox[0]
	l.outbox[0], l.outbox = nil, l.outbox[1:]
	l.backlog -= cost(e)
	return e
}

// plain strips gRPC's framing from an error's text.
func plain(err error) string { return status.Convert(err).Message() }
