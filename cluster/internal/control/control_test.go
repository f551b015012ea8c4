package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/actors/mailbox"
	"github.com/troupe-engine/troupe/cluster/internal/control/wire"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

// A process has one published actor, which passes on what it gets.
type process struct {
	*Endpoint
	t        *testing.T
	listener *secure.Listener
	actor    messaging.Ref
	got      chan messaging.Message
}

func start(t *testing.T) *process {
	system := mailbox.Internal(seal.Key{}).Start(messaging.Config{})
	credentials, err := secure.NewCredentials(secure.Settings{Secret: "0123456789abcdef"})
	p := &process{Endpoint: New(system, credentials), t: t, got: make(chan messaging.Message, 2000)}
	if err == nil {
		p.listener, err = credentials.Listen(t.Context(), "127.0.0.1:0", slog.New(slog.DiscardHandler))
	}
	if err == nil {
		p.actor, err = system.Spawn("inbox", func(m messaging.Message) { p.got <- m })
	}
	if err != nil {
		t.Fatal(err)
	}
	p.Publish("inbox", p.actor)
	p.Accept(p.listener)
	p.listener.Serve()
	t.Cleanup(func() {
		p.Close(t.Context())
		p.listener.Close()
		system.Close()
	})
	return p
}

func (p *process) dial(to *process) *Link {
	link, err := p.Dial(p.t.Context(), to.listener.Addr().String(), to.listener.ID(), p.actor)
	if err != nil {
		p.t.Fatal(err)
	}
	return link
}

func (p *process) message(want string) *Message {
	p.t.Helper()
	m := <-p.got
	message, ok := m.(*Message)
	if !ok || string(message.Body) != want {
		p.t.Fatalf("got %.40v, want the message %.40q", m, want)
	}
	return message
}

func (p *process) linkEnded(kind error, want string) {
	p.t.Helper()
	m := <-p.got
	if h, ok := m.(*LinkEnded); !ok || !errors.Is(h.Err, kind) || !strings.Contains(h.Err.Error(), want) {
		p.t.Fatalf("got %.200v, want an end that is %v and says %q", m, kind, want)
	}
}

func TestLettersArriveInOrderAndBeforeTheReasonForClosing(t *testing.T) {
	a, b := start(t), start(t)
	link := a.dial(b)
	link.Peer("inbox").Send([]byte("ping"))
	b.message("ping").Link.Peer("inbox").Send([]byte("pong"))
	a.message("pong")

	inbox := link.Peer("inbox")
	for i := range 200 {
		inbox.Send(fmt.Append(nil, i))
	}
	link.Close(errs.New(errs.NotFound, "no such thing"))
	inbox.Send([]byte("too late"))
	for i := range 200 {
		b.message(fmt.Sprint(i))
	}
	b.linkEnded(errs.NotFound, "no such thing")
	a.linkEnded(errs.NotFound, "no such thing")
	link.Peer("inbox").Send([]byte("after the address is gone"))
}

func TestABadMessageEndsOnlyItsLink(t *testing.T) {
	a, b := start(t), start(t)
	good := a.dial(b).Peer("inbox")

	a.dial(b).Peer("nobody").Send(nil)
	a.linkEnded(errs.NotFound, `"nobody"`)

	a.dial(b).Peer("inbox").Send(make([]byte, MaxBody+1))
	a.linkEnded(errs.ResourceExhausted, "over the limit")

	a.dial(b).stream.Send(&wire.Envelope{To: "inbox", Body: make([]byte, maxEnvelope)}) // a sender that does not check
	a.linkEnded(errs.Unavailable, "")

	conn, err := a.credentials.Dial(t.Context(), b.listener.Addr().String(), secure.Request{Purpose: secure.Messages})
	if err != nil {
		t.Fatal(err)
	}
	conn.Write([]byte(strings.Repeat("not gRPC", 10)))
	io.Copy(io.Discard, conn)
	conn.Close()

	largest := strings.Repeat("x", MaxBody)
	good.Send([]byte(largest))
	b.message(largest)
}

type stuck chan struct{}

func (s stuck) Send(messaging.Message) { <-s }

func TestAPeerThatDoesNotReadEndsItsLink(t *testing.T) {
	a, b := start(t), start(t)
	release := make(stuck)
	defer close(release)
	b.Publish("stuck", release)
	peer, body := a.dial(b).Peer("stuck"), make([]byte, 1<<20)
	for range 2 * maxBacklog / len(body) {
		peer.Send(body)
	}
	a.linkEnded(errs.ResourceExhausted, "behind")
}

func TestCloseDoesNotWaitForASilentConnection(t *testing.T) {
	a, b := start(t), start(t)
	silent, err := a.credentials.Dial(t.Context(), b.listener.Addr().String(), secure.Request{Purpose: secure.Messages})
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	a.dial(b).Peer("inbox").Send([]byte("hello"))
	b.message("hello")
	ctx, cancel := context.WithTimeout(t.Context(), setupLimit/2)
	defer cancel()
	if b.Close(ctx); ctx.Err() != nil {
		t.Error("Close waited")
	}
	a.linkEnded(errs.Unavailable, "has closed")
}
