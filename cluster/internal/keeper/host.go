package keeper

import (
	"context"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/control"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// A host is rank 0's session, and the actor around the membership.Keeper.
type host struct {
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
	byLink map[*control.Link]*visitor
	byID   map[membership.ID]*visitor
}

// A visitor is another process, as long as its link lasts.
type visitor struct {
	membership.Process
	link   *control.Link
	member control.Peer
}

func startHost(n Node, terms membership.Terms) (Session, error) {
	h := &host{
		node: n, terms: terms, endpoint: control.New(n.System, n.Credentials), started: time.Now(),
		keeper: membership.NewKeeper(n.Self.ID, n.Self.Limit),
		byLink: map[*control.Link]*visitor{}, byID: map[membership.ID]*visitor{},
	}
	h.keeper.Connect(0, n.Self.ID)
	var err error
	if h.actor, err = n.System.Spawn("keeper", h.receive); err != nil {
		return nil, err
	}
	h.endpoint.Publish(keeperActor, h.actor)
	h.endpoint.Accept(n.Listener)
	h.open, h.close = context.WithCancel(context.Background())
	tick := Task(func() { h.tell(h.keeper.Tick(h.now())) })
	h.running.Go(func() { Every(h.open, membership.TickEvery(n.Self.Limit), func() { h.actor.Send(tick) }) })
	return h, nil
}

func (h *host) now() time.Duration      { return time.Since(h.started) }
func (h *host) Terms() membership.Terms { return h.terms }

func (h *host) Send(q membership.Request) {
	h.actor.Send(Task(func() { h.step(h.node.Self.ID, q) }))
}

func (h *host) step(from membership.ID, q membership.Request) {
	h.tell(h.keeper.Receive(h.now(), from, q))
}

func (h *host) receive(m messaging.Message) {
	switch m := m.(type) {
	case Task:
		m()
	case *control.Letter:
		h.letter(m)
	case *control.Hangup:
		h.hangup(m.Link)
	}
}

func (h *host) letter(m *control.Letter) {
	var q membership.Request
	if !decode(m, &q) {
		return
	}
	id := q.Process.ID
	switch v := h.byLink[m.Link]; {
	case v != nil:
		h.step(v.ID, q)
	case q.Kind != membership.Hello || id == 0 || id == h.node.Self.ID || h.byID[id] != nil:
		m.Link.Close(errs.Invalid("a link must open with the hello of a new process"))
	default:
		v = &visitor{q.Process, m.Link, m.Link.Peer(memberActor)}
		h.byLink[m.Link], h.byID[id] = v, v
		h.keeper.Connect(h.now(), id)
		h.admit(q)
	}
}

// admit holds a hello back until the address in it is known to work.
func (h *host) admit(q membership.Request) {
	h.running.Go(func() {
		if err := h.node.Reach(h.open, q.Process); err != nil {
			q.Kind, q.Why = membership.Unreachable, err.Error()
		}
		if h.open.Err() == nil {
			h.actor.Send(Task(func() { h.step(q.Process.ID, q) }))
		}
	})
}

func (h *host) hangup(link *control.Link) {
	v := h.byLink[link]
	if v == nil {
		return
	}
	delete(h.byLink, link)
	delete(h.byID, v.ID)
	notices, leased := h.keeper.Broken(v.ID)
	h.tell(notices)
	if !leased {
		return
	}
	h.running.Go(func() {
		ctx, cancel := context.WithTimeout(h.open, h.node.Self.Limit) // by then the lease has run out
		defer cancel()
		if h.node.AwaitStop(ctx, v.Process) != nil {
			h.actor.Send(Task(func() { h.tell(h.keeper.Stopped(v.ID)) }))
		}
	})
}

func (h *host) tell(notices []membership.Notice) {
	for _, n := range notices {
		if n.To == h.node.Self.ID {
			h.node.Notify(n)
		} else if v := h.byID[n.To]; v != nil {
			v.member.Send(Encode(n))
			if n.Final() {
				v.link.Close(nil)
			}
		}
	}
}

func (h *host) Close(ctx context.Context) {
	h.close()
	flushed := make(chan struct{})
	h.actor.Send(Task(func() { close(flushed) }))
	<-flushed
	h.endpoint.Close(ctx)
	h.actor.Stop()
	h.running.Wait()
}
