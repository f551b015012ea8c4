// Package actornet makes the connections of users' actors: those that carry their calls,
// and those of the teams that carry their meshes' rounds.
package actornet

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// The first byte of a connection's detail says what it is for.
const (
	forCalls = iota + 1
	forTeam
)

// A Network is a peers.Network.
type Network struct {
	credentials *secure.Credentials
	rounds      groups.Config
	silence     time.Duration
	open        context.Context
	close       context.CancelFunc

	mu      sync.Mutex
	teams   map[share]*team
	changed chan struct{}
}

// New returns a network whose teams are made as rounds says. silence is the heartbeat limit.
func New(c *secure.Credentials, rounds groups.Config, silence time.Duration) *Network {
	n := &Network{credentials: c, rounds: rounds, silence: silence, teams: map[share]*team{}, changed: make(chan struct{})}
	n.open, n.close = context.WithCancel(context.Background())
	return n
}

// Accept has l hand over the connections of actors. Call it before l serves.
func (n *Network) Accept(l *secure.Listener, endpoint peers.Endpoint) {
	l.Handle(secure.Actors, func(c *secure.Conn, detail []byte) {
		switch {
		case len(detail) > 0 && detail[0] == forCalls:
			endpoint.Accept(c, detail[1:])
		case len(detail) > 0 && detail[0] == forTeam:
			n.acceptTeam(c, detail[1:])
		default:
			c.Close()
		}
	})
}

// Close turns away the connections that wait for a team.
func (n *Network) Close() { n.close() }

// Dial implements peers.Network.
func (n *Network) Dial(ctx context.Context, to peers.Process, hello []byte) (net.Conn, error) {
	c, err := n.dial(ctx, to, append([]byte{forCalls}, hello...), n.silence)
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, secure.ErrUnserved):
		return nil, errs.New(peers.ErrGone, "%v; is Actors set in its configuration?", err)
	case secure.Absent(err) && !errors.Is(err, errs.InvalidArgument): // a secret may be changing
		return nil, errs.New(peers.ErrGone, "%v", err)
	}
	return nil, err
}

func (n *Network) dial(ctx context.Context, to peers.Process, detail []byte, silence time.Duration) (*secure.Conn, error) {
	if to.ID == 0 { // to the listener, that would mean whichever process is there
		return nil, errs.New(errs.PeerLost, "%v is lost", to)
	}
	return n.credentials.WithHeartbeatLimit(silence).Dial(ctx, to.Addr, secure.Request{Purpose: secure.Actors, To: to.ID, Detail: detail})
}

// NewLedger implements peers.Network.
func (n *Network) NewLedger() func(int, round.Ballot, bool) (bool, error) {
	ledger := new(membership.Ledger)
	return func(epoch int, b round.Ballot, commit bool) (bool, error) {
		return ledger.Decide(membership.Ballot{Generation: epoch, Origin: b.Origin, Serial: b.Serial}, commit)
	}
}
