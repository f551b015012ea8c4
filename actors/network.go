package actors

import (
	"context"
	"encoding/binary"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// closeLimit is how long closing waits for other processes to take the last frames.
const closeLimit = time.Second

var (
	errNoCluster   = errs.New(errs.FailedPrecondition, "the system is in no cluster: give it to package cluster, in the field Actors")
	errLeftCluster = errs.New(context.Canceled, "cancelled because this process left its cluster")
)

// A network is a system's part in a cluster. It is the peers.Endpoint.
type network struct {
	peers.Config
	system  *System
	ctx     context.Context // ends when Close stops waiting for others
	cancel  context.CancelFunc
	running sync.WaitGroup // links, and teams that are closing
	closing sync.Once

	// Guarded by the system's lock.
	closed            bool
	rosters           map[uint64]*roster       // by client, or under 0 in a job
	draining          map[string]peers.Process // those that have left, by name: they may still call
	changed           chan struct{}
	links             map[*link]struct{}
	outbound, inbound map[uint64]*link // by process; one each, which keeps a sender's order
	lastSerial        uint64
	teams             map[*team]struct{}
}

func (s *System) attach(cfg peers.Config) (*network, error) {
	n := &network{
		Config: cfg, system: s, rosters: map[uint64]*roster{}, changed: make(chan struct{}), teams: map[*team]struct{}{},
		links: map[*link]struct{}{}, outbound: map[uint64]*link{}, inbound: map[uint64]*link{}, draining: map[string]peers.Process{},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errClosed
	case s.network != nil:
		return nil, errs.New(errs.AlreadyExists, "the system of actors is in a cluster already")
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	s.network = n
	return n, nil
}

// self needs the lock.
func (s *System) self() peers.Process {
	if s.network == nil {
		return peers.Process{}
	}
	return s.network.Self
}

func (s *System) lockedSelf() peers.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.self()
}

// isSelf needs the lock. p and follows are as in an address.
func (s *System) isSelf(p *peers.Process, follows bool) bool {
	if p == nil || p.ID == s.self().ID {
		return true
	}
	if s.network == nil || !follows {
		return false
	}
	found, _ := s.network.lookUp(p, true)
	return found != nil && found.ID == s.network.Self.ID
}

// reach returns the link to a process, or nil for this one. It needs the lock.
func (s *System) reach(p *peers.Process, follows bool) (*link, error) {
	n := s.network
	switch {
	case s.closed:
		return nil, errClosed
	case p == nil || p.ID == s.self().ID:
		return nil, nil
	case n == nil || n.closed:
		return nil, errNoCluster
	}
	found, err := n.lookUp(p, follows)
	if err != nil || found.ID == n.Self.ID {
		return nil, err
	}
	return n.linkTo(found), nil
}

// A hello opens a link.
type hello struct {
	From, Client uint64 // as in the dialler's peers.Process
	Serial       uint64 // counts the dialler's links
	Silence      time.Duration
}

// linkTo needs the lock.
func (n *network) linkTo(p *peers.Process) *link {
	if l := n.outbound[p.ID]; l != nil {
		return l
	}
	n.lastSerial++
	l := newLink(n, *p, hello{n.Self.ID, n.Self.Client, n.lastSerial, n.Silence}, nil)
	if n.closed {
		l.ended = errNoCluster
		return l
	}
	n.outbound[p.ID], n.links[l] = l, struct{}{}
	if n.running.Go(l.run); n.Role == peers.Client {
		l.passRoster()
	}
	for _, m := range n.system.meshes {
		m.introduce(l)
	}
	return l
}

// Accept implements peers.Endpoint. It returns when the connection has ended.
func (n *network) Accept(conn net.Conn, greeting []byte) {
	defer conn.Close()
	var h hello
	if _, err := binary.Decode(greeting, binary.LittleEndian, &h); err != nil {
		return
	}
	l, before := n.welcome(conn, h)
	if l == nil {
		return
	}
	defer n.running.Done()
	if before != nil { // what it has yet to deliver was sent earlier
		before.end(errLost(before.peer, "it has made a new connection"))
		<-before.silent
	}
	l.run()
	if l.isFromClient() {
		n.forgetClient(l.peer.ID, context.Cause(l.ctx))
	}
	n.system.mu.Lock()
	defer n.system.mu.Unlock()
	if close(l.silent); n.inbound[l.peer.ID] == l {
		delete(n.inbound, l.peer.ID)
	}
}

// welcome returns nil for a process that does not belong. One that does may have heard of
// a new generation before this one has.
func (n *network) welcome(conn net.Conn, h hello) (l, before *link) {
	ctx, cancel := peerwait.WithLimit(n.ctx, peerwait.ConnectLimit(h.Silence))
	defer cancel()
	s := n.system
	s.mu.Lock()
	defer s.mu.Unlock()
	for !n.closed && ctx.Err() == nil {
		p, _ := n.lookUp(&peers.Process{ID: h.From}, false)
		for _, left := range n.draining {
			if left.ID == h.From {
				p = &left
			}
		}
		if n.Role == peers.Worker && h.From == h.Client {
			p = &peers.Process{ID: h.From, Client: h.From, Name: "the client", Addr: conn.RemoteAddr().String()}
		}
		if p != nil {
			if before = n.inbound[p.ID]; before != nil && before.hello.Serial >= h.Serial {
				break
			}
			l = newLink(n, *p, h, conn)
			n.inbound[p.ID], n.links[l] = l, struct{}{}
			n.running.Add(1)
			return l, before
		}
		changed := n.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return nil, nil
}

func (n *network) unlist(l *link) {
	n.system.mu.Lock()
	defer n.system.mu.Unlock()
	n.unlistLocked(l)
}

// unlistLocked has later calls take a new link.
func (n *network) unlistLocked(l *link) {
	if delete(n.links, l); n.outbound[l.peer.ID] == l {
		delete(n.outbound, l.peer.ID)
		for _, id := range l.introduced { // the word may not have arrived
			if m := n.system.meshes[id]; m != nil {
				delete(m.known, l.peer.ID)
			}
		}
	}
}

// Close implements peers.Endpoint.
func (n *network) Close() { n.closing.Do(n.close) }

func (n *network) close() {
	s := n.system
	s.mu.Lock()
	n.closed = true
	close(n.changed)
	links, meshes := slices.Collect(maps.Keys(n.links)), slices.Collect(maps.Values(s.meshes))
	s.mu.Unlock()

	// The other end closes when it reads the bye, and so has read all before it.
	timer := time.AfterFunc(closeLimit, n.cancel)
	defer timer.Stop()
	for _, l := range links {
		l.leave()
	}
	for _, m := range meshes {
		if m.Follows {
			m.dissolve(stopped("its process left the cluster"))
		}
	}
	for _, l := range links {
		select {
		case <-l.ctx.Done():
		case <-n.ctx.Done():
		}
		l.end(errLeftCluster)
	}
	s.mu.Lock()
	for t := range n.teams {
		t.close(errLeftCluster)
	}
	s.mu.Unlock()
	n.running.Wait()
	n.cancel()
	s.mu.Lock()
	s.network = nil
	s.mu.Unlock()
}

// leave says that nothing more will come.
func (l *link) leave() {
	l.mu.Lock()
	l.queue(byeFrame, 0, nil, nil)
	l.leaving = true
	l.flushAndUnlock(false)
}
