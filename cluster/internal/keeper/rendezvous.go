package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/control"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// The names under which the two actors are published.
const (
	keeperActor = "keeper"
	memberActor = "member"
)

// Rendezvous is the Keeper that process 0 serves at that address.
type Rendezvous string

// Addr implements Keeper.
func (r Rendezvous) Addr() (string, error) { return string(r), nil }

// Awaited says what a process waits for while the rendezvous does not answer.
func (r Rendezvous) Awaited() string {
	awaited := fmt.Sprintf("process 0 at %q to serve the rendezvous", r)
	host, _, _ := net.SplitHostPort(string(r))
	if net.ParseIP(host) == nil && host != "localhost" {
		awaited += " (if it is running, that name may resolve to a loopback address there, such as 127.0.1.1: see TROUPE_LISTEN)"
	}
	return awaited
}

// Open implements Keeper.
func (r Rendezvous) Open(ctx context.Context, n Node) (Conn, error) {
	terms := membership.Terms{Lease: membership.LeaseTerm(n.Self.Limit), Hosted: true, Keeper: fmt.Sprintf("process 0 at %q", r)}
	if n.Self.Rank == 0 {
		terms.Lease = membership.Forever
		return startServer(n, terms)
	}
	c := &client{node: n, terms: terms, endpoint: control.New(n.System, n.Credentials)}
	var err error
	if c.actor, err = n.System.Spawn("rendezvous", c.receive); err != nil {
		return nil, err
	}
	c.endpoint.Publish(memberActor, c.actor)
	if err := c.connect(ctx, string(r)); err != nil {
		c.Close(ctx)
		return nil, err
	}
	return c, nil
}

// A client is the Conn of every process but process 0.
type client struct {
	node     Node
	terms    membership.Terms
	endpoint *control.Endpoint
	actor    messaging.Ref
	keeper   control.Peer
}

// connect keeps trying, since process 0 may start last.
func (c *client) connect(ctx context.Context, addr string) error {
	var last error
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		link, err := c.endpoint.Dial(ctx, addr, 0, c.actor)
		if err == nil {
			c.keeper = link.Peer(keeperActor)
			return nil
		}
		if errors.Is(err, errs.InvalidArgument) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !Sleep(ctx, pause) {
			return fmt.Errorf("%w while waiting for %s: %w", errs.FromContext(ctx), Rendezvous(addr).Awaited(), last)
		}
	}
}

func (c *client) receive(m messaging.Message) {
	switch m := m.(type) {
	case *control.Message:
		var n membership.Notice
		if decode(m, &n) {
			c.node.Notify(n)
		}
	case *control.LinkEnded:
		c.node.Broken(m.Err)
	}
}

func (c *client) Terms() membership.Terms   { return c.terms }
func (c *client) Send(q membership.Request) { c.keeper.Send(Encode(q)) }

func (c *client) Close(ctx context.Context) {
	c.endpoint.Close(ctx)
	c.actor.Stop()
}

// Encode returns the JSON of one of package membership's types.
func Encode(v any) []byte {
	data, _ := json.Marshal(v) // they hold nothing that JSON cannot
	return data
}

// decode ends the link of a message that is malformed.
func decode(message *control.Message, into any) bool {
	err := json.Unmarshal(message.Body, into)
	if err != nil {
		message.Link.Close(errs.Invalid("a membership message is malformed: %v", err))
	}
	return err == nil
}
