package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// Rendezvous is the Keeper that rank 0 serves at that address.
type Rendezvous string

// Addr implements Keeper.
func (r Rendezvous) Addr() (string, error) { return string(r), nil }

// Open implements Keeper.
func (r Rendezvous) Open(ctx context.Context, n Node) (Session, error) {
	terms := membership.Terms{Lease: membership.LeaseTerm(n.Self.Limit), Hosted: true, Keeper: fmt.Sprintf("rank 0 at %q", r)}
	if n.Self.Rank == 0 {
		terms.Lease = membership.Forever
		return startHost(n, terms)
	}
	g := &guest{node: n, terms: terms, endpoint: control.New(n.System, n.Credentials)}
	var err error
	if g.actor, err = n.System.Spawn("rendezvous", g.receive); err != nil {
		return nil, err
	}
	g.endpoint.Publish(memberActor, g.actor)
	if err := g.connect(ctx, string(r)); err != nil {
		g.Close(ctx)
		return nil, err
	}
	return g, nil
}

// A guest is the session of every process but rank 0.
type guest struct {
	node     Node
	terms    membership.Terms
	endpoint *control.Endpoint
	actor    messaging.Ref
	keeper   control.Peer
}

// connect keeps trying, since rank 0 may start last.
func (g *guest) connect(ctx context.Context, addr string) error {
	var last error
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		link, err := g.endpoint.Dial(ctx, addr, 0, g.actor)
		if err == nil {
			g.keeper = link.Peer(keeperActor)
			return nil
		}
		if errors.Is(err, errs.InvalidArgument) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !Sleep(ctx, pause) {
			return fmt.Errorf("%w while waiting for rank 0 to serve the rendezvous: %w", errs.FromContext(ctx), last)
		}
	}
}

func (g *guest) receive(m messaging.Message) {
	switch m := m.(type) {
	case *control.Letter:
		var n membership.Notice
		if decode(m, &n) {
			g.node.Notify(n)
		}
	case *control.Hangup:
		g.node.Broken(m.Err)
	}
}

func (g *guest) Terms() membership.Terms   { return g.terms }
func (g *guest) Send(q membership.Request) { g.keeper.Send(Encode(q)) }

func (g *guest) Close(ctx context.Context) {
	g.endpoint.Close(ctx)
	g.actor.Stop()
}

// Encode returns the JSON of one of package membership's types.
func Encode(v any) []byte {
	data, _ := json.Marshal(v) // they hold nothing that JSON cannot
	return data
}

// decode ends the link of a letter that is malformed.
func decode(letter *control.Letter, into any) bool {
	err := json.Unmarshal(letter.Body, into)
	if err != nil {
		letter.Link.Close(errs.Invalid("a membership message is malformed: %v", err))
	}
	return err == nil
}
