package keeper

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/control"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// A server is the actor around the membership.Keeper in process 0, and that process's Conn.
type server struct {
	node     Node
	terms    membership.Terms
	endpoint *control.Endpoint
	actor    messaging.Ref
	started  time.Time

	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup // the ticker and the probes

	// The actor's alone.
	keeper *membership.Keeper
	byLink map[*control.Link]*remoteMember
	byID   map[membership.ID]*remoteMember
}

// A remoteMember is another process, as long as its link lasts.
type remoteMember struct {
	membership.Process
	link   *control.Link
	member control.Peer
}

func startServer(n Node, terms membership.Terms) (Conn, error) {
	s := &server{
		node: n, terms: terms, endpoint: control.New(n.System, n.Credentials), started: time.Now(),
		keeper: membership.NewKeeper(0, n.Self),
		byLink: map[*control.Link]*remoteMember{}, byID: map[membership.ID]*remoteMember{},
	}
	var err error
	if s.actor, err = n.System.Spawn("keeper", s.receive); err != nil {
		return nil, err
	}
	s.endpoint.Publish(keeperActor, s.actor)
	s.endpoint.Accept(n.Listener)
	s.open, s.close = context.WithCancel(context.Background())
	tick := Callback(func() { s.tell(s.keeper.Tick(s.now())) })
	s.running.Go(func() {
		Every(s.open, membership.TickEvery(n.Self.Limit), func() {
			// A timer's goroutine runs ahead of those that wait for a core, and a socket's
			// reader does not. After a yield, a tick is as late as the beats are.
			runtime.Gosched()
			s.actor.Send(tick)
		})
	})
	return s, nil
}

func (s *server) now() time.Duration      { return time.Since(s.started) }
func (s *server) Terms() membership.Terms { return s.terms }

func (s *server) Send(q membership.Request) {
	s.actor.Send(Callback(func() { s.step(s.node.Self.ID, q) }))
}

func (s *server) step(from membership.ID, q membership.Request) {
	s.tell(s.keeper.Receive(s.now(), from, q))
}

func (s *server) receive(m messaging.Message) {
	switch m := m.(type) {
	case Callback:
		m()
	case *control.Message:
		s.message(m)
	case *control.LinkEnded:
		s.linkEnded(m.Link)
	}
}

func (s *server) message(m *control.Message) {
	var q membership.Request
	if !decode(m, &q) {
		return
	}
	id := q.Process.ID
	switch v := s.byLink[m.Link]; {
	case v != nil:
		s.step(v.ID, q)
	case q.Kind != membership.Hello || id == 0 || id == s.node.Self.ID || s.byID[id] != nil:
		m.Link.Close(errs.Invalid("a link must open with the hello of a new process"))
	default:
		v = &remoteMember{q.Process, m.Link, m.Link.Peer(memberActor)}
		s.byLink[m.Link], s.byID[id] = v, v
		s.keeper.Connect(s.now(), id)
		s.admit(q)
	}
}

// admit holds a hello back until the address in it is known to work.
func (s *server) admit(q membership.Request) {
	s.running.Go(func() {
		if err := s.node.Reach(s.open, q.Process); err != nil {
			q.Kind, q.Why = membership.Unreachable, err.Error()
		}
		if s.open.Err() == nil {
			s.actor.Send(Callback(func() { s.step(q.Process.ID, q) }))
		}
	})
}

func (s *server) linkEnded(link *control.Link) {
	v := s.byLink[link]
	if v == nil {
		return
	}
	delete(s.byLink, link)
	delete(s.byID, v.ID)
	notices, leased := s.keeper.Broken(s.now(), v.ID)
	s.tell(notices)
	if !leased {
		return
	}
	s.running.Go(func() {
		ctx, cancel := context.WithTimeout(s.open, s.node.Self.Limit) // by then the lease has run out
		defer cancel()
		if s.node.AwaitStop(ctx, v.Process) != nil {
			s.actor.Send(Callback(func() { s.tell(s.keeper.Stopped(v.ID)) }))
		}
	})
}

func (s *server) tell(notices []membership.Notice) {
	for _, n := range notices {
		if n.To == s.node.Self.ID {
			s.node.Notify(n)
		} else if v := s.byID[n.To]; v != nil {
			v.member.Send(Encode(n))
			if n.Final() {
				v.link.Close(nil)
			}
		}
	}
}

func (s *server) Close(ctx context.Context) {
	s.close()
	flushed := make(chan struct{})
	s.actor.Send(Callback(func() { close(flushed) }))
	<-flushed
	s.endpoint.Close(ctx)
	s.actor.Stop()
	s.running.Wait()
}
