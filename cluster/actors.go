package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster/internal/actornet"
	"github.com/troupe-engine/troupe/cluster/internal/remote"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

var actorsInside = actors.Internal(seal.Key{})

// An actorNetwork tells users' actors who is in their cluster. A nil one does nothing.
type actorNetwork struct {
	network  *actornet.Network
	endpoint peers.Endpoint
}

// attachActors returns nil if system is. Call it before the listener serves.
func attachActors(system *actors.System, engine wiring.Engine, c *secure.Credentials, l *secure.Listener, cfg peers.Config) (_ *actorNetwork, err error) {
	if system == nil {
		return nil, nil
	}
	if err := actorsInside.Check(system, engine); err != nil {
		return nil, err
	}
	a := &actorNetwork{network: actornet.New(c, engine.Rounds(), cfg.Silence)}
	cfg.Network = a.network
	if a.endpoint, err = actorsInside.Attach(system, cfg); err != nil {
		a.network.Close()
		return nil, err
	}
	a.network.Accept(l, a.endpoint)
	return a, nil
}

// close comes before the listener's, which waits for the connections that it has handed out.
func (a *actorNetwork) close() {
	if a != nil {
		a.endpoint.Close()
		a.network.Close()
	}
}

func (n *Node) attachActors(system *actors.System) (err error) {
	self := processAt(membership.Place{ID: n.self.ID, Rank: n.self.Rank, Addr: n.self.Addr, Host: n.self.Host, Local: n.self.Local})
	n.actors, err = attachActors(system, n.engine, n.credentials, n.listener, peers.Config{Self: self, Role: peers.Member, Silence: n.heartbeatLimit})
	return err
}

func processAt(p membership.Place) peers.Process {
	return peers.Process{ID: uint64(p.ID), Name: fmt.Sprint("process ", p.Rank), Addr: p.Addr, Host: p.Host, Ranks: p.Local}
}

func (n *Node) showActors(view *membership.View) {
	if n.actors == nil {
		return
	}
	processes := make([]peers.Process, len(view.Places))
	for i, p := range view.Places {
		if processes[i] = processAt(p); p.Rank == 0 {
			processes[i].Addr = cmp.Or(n.rendezvous, p.Addr)
		}
	}
	n.actors.endpoint.SetRoster(view.Generation, processes)
}

func (a *actorNetwork) departed(who membership.Place, why error) {
	switch {
	case a == nil:
	case why == nil:
		a.endpoint.Left(processAt(who))
	default:
		a.endpoint.Lost(uint64(who.ID), why)
	}
}

// fence spares the actors of a process that only has to regroup, or has lost its keeper.
func (a *actorNetwork) fence(cause error) {
	if a != nil && errors.Is(cause, ErrExpelled) {
		a.endpoint.Fence(cause)
	}
}

func attachWorker(system *actors.System, engine wiring.Engine, c *secure.Credentials, l *secure.Listener) (*actorNetwork, error) {
	self := peers.Process{ID: l.ID(), Name: "the worker", Addr: l.Addr().String()}
	return attachActors(system, engine, c, l, peers.Config{Self: self, Role: peers.Worker, Silence: defaultHeartbeatLimit})
}

// clientActors is a client's actorNetwork, which begins with its first worker, since only
// that shows where to listen. A nil one does nothing.
type clientActors struct {
	system      *actors.System
	engine      wiring.Engine
	credentials *secure.Credentials
	config      peers.Config

	mu       sync.Mutex
	closed   bool
	listener *secure.Listener
	network  *actorNetwork
	updates  int
}

func newClientActors(engine wiring.Engine, c *secure.Credentials, cfg *ClientConfig) (*clientActors, error) {
	if cfg.Actors == nil {
		return nil, nil
	}
	self := peers.Process{Name: "the client", Host: cfg.Transport.host()}
	config := peers.Config{Self: self, Role: peers.Client, Silence: cmp.Or(cfg.HeartbeatLimit, defaultHeartbeatLimit)}
	return &clientActors{system: cfg.Actors, engine: engine, credentials: c, config: config}, actorsInside.Check(cfg.Actors, engine)
}

// follow makes the roster that of the client's tasks, after a change that returned changeErr.
func (c *clientActors) follow(ctx context.Context, client *remote.Client, changeErr error) error {
	if c == nil {
		return changeErr
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	contacts := client.Contacts()
	if c.closed || c.network == nil && len(contacts) == 0 {
		return changeErr
	}
	if c.network == nil {
		if err := c.attach(ctx, contacts[0].Addr); err != nil {
			return cmp.Or(changeErr, err)
		}
	}
	processes := []peers.Process{c.config.Self}
	for _, t := range contacts {
		processes = append(processes, peers.Process{ID: t.Listener, Client: c.config.Self.ID, Name: peers.TaskName(t.Task), Addr: t.Addr, Host: t.Host})
	}
	c.updates++
	c.network.endpoint.SetRoster(c.updates, processes)
	for _, t := range contacts {
		if t.Lost != nil {
			c.network.endpoint.Lost(t.Listener, t.Lost)
		}
	}
	return changeErr
}

func (c *clientActors) attach(ctx context.Context, worker string) error {
	host, err := secure.InterfaceTo(ctx, worker)
	if err != nil {
		return err
	}
	listener, err := c.credentials.WithHeartbeatLimit(c.config.Silence).Listen(ctx, address{host: host}.String(), c.engine.Logger())
	if err != nil {
		return err
	}
	self := &c.config.Self
	self.ID, self.Client, self.Addr = listener.ID(), listener.ID(), listener.Addr().String()
	if c.network, err = attachActors(c.system, c.engine, c.credentials, listener, c.config); err != nil {
		listener.Close()
		return err
	}
	c.listener = listener
	listener.Serve()
	return nil
}

func (c *clientActors) close() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed = true; c.network != nil {
		c.network.close()
		c.listener.Close()
	}
}
