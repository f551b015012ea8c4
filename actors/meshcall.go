package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe-engine/troupe/actors/internal/codec"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// CallAll is [Call] for every member of a mesh or a subset. It returns their replies in order.
// The first error cancels the other members, and is returned. Members of one process may
// share the request, so they only read it.
//
// Each handler gets a [Context.Rank], with rounds that no other call shares. All members
// take such calls in one order, whoever makes them, so their rounds cannot deadlock.
func CallAll[A, Request, Reply any](ctx context.Context, to Mesh[A], handler func(*A, *Context, Request) (Reply, error), request Request) ([]Reply, error) {
	f := startAll(ctx, to, handler, request)
	return f.Wait(f.ctx)
}

// StartAll is [CallAll] without the wait for the replies. It returns once the call is in
// every member's mailbox, which takes two round trips across processes.
func StartAll[A, Request, Reply any](ctx context.Context, to Mesh[A], handler func(*A, *Context, Request) (Reply, error), request Request) *Future[[]Reply] {
	f := startAll(ctx, to, handler, request)
	f.followContext()
	return f
}

func startAll[A, Request, Reply any](ctx context.Context, to Mesh[A], handler func(*A, *Context, Request) (Reply, error), request Request) *Future[[]Reply] {
	if err := cmp.Or(to.check(), checkContext(ctx)); err != nil {
		return failedFuture[[]Reply](err)
	}
	f, members := new(Future[[]Reply]), to.numbers()
	parts := newParts(ctx, &f.call, to, handler, request)
	f.collectWith(func() (replies []Reply, err error) {
		replies = make([]Reply, len(parts))
		for i, part := range parts {
			if replies[i], err = part.Wait(ctx); err != nil {
				return nil, err
			}
		}
		return replies, nil
	})
	if f.need(len(parts)); !f.isOver() {
		if err := to.address.sendAll(&f.call, members); err != nil {
			f.abandon(fmt.Errorf("%s of the mesh %q: %w", f.parts[0].method.name, to.Name(), err))
		}
	}
	return f
}

func newParts[A, Request, Reply any](ctx context.Context, whole *call, to Mesh[A], handler func(*A, *Context, Request) (Reply, error), request Request) []*Future[Reply] {
	var encoded []byte
	parts := make([]*Future[Reply], to.Size())
	whole.ctx, whole.parts = ctx, make([]*call, len(parts))
	for i := range parts {
		parts[i] = newMessage(ctx, to.Member(i).address, handler, request, &encoded)
		whole.parts[i] = &parts[i].call
	}
	return parts
}

// need has c end once k of its parts have succeeded, or too many have failed for that.
func (c *call) need(k int) {
	var tally struct {
		sync.Mutex
		succeeded, failed int
		first             error
	}
	count := func(err error) {
		tally.Lock()
		if err == nil {
			tally.succeeded++
		} else {
			tally.failed++
			tally.first = cmp.Or(tally.first, err)
		}
		succeeded, failed, first := tally.succeeded, tally.failed, tally.first
		tally.Unlock()
		switch {
		case err == nil && succeeded == k:
			if c.end(nil) && k < len(c.parts) {
				c.recall(errors.New("the quorum is complete"))
			}
		case err == nil || failed != len(c.parts)-k+1:
		case k == len(c.parts):
			c.abandon(first)
		default:
			c.abandon(fmt.Errorf("%d of %d members failed, and %d are needed; the first: %w", failed, len(c.parts), k, first))
		}
	}
	for _, part := range c.parts {
		part.afterwards(count)
	}
}

// sendAll puts the parts of whole in their mailboxes while it has the mesh's turn. It
// finds room first, so that the turn is never held up by a handler.
func (m *meshAddress) sendAll(whole *call, members []int) error {
	if err := reserveAll(whole.ctx, whole.parts); err != nil {
		return err
	}
	unsent := whole.parts
	defer func() { unreserveAll(unsent) }()
	p, pass, err := m.takeTurn(whole.ctx, members)
	if err != nil {
		return err
	}
	defer pass()
	var encoded []byte
	if m.Follows || whole.parts[0].remote != nil {
		if encoded, err = codec.Encode(p); err != nil {
			return err
		}
	}
	whole.afterwards(func(err error) {
		if errors.Is(err, errs.Unavailable) { // some member may have missed the call, and its scope would stay open
			m.system.renew(p)
		}
	})
	unsent = nil
	return awaitReachable(whole.ctx, m.postAll(whole, p, encoded))
}

// reserveAll holds no room while it waits for more, since the member that it waits for may
// need that room to go on. What it gave up it then takes back even if a mailbox has filled
// meanwhile: to wait again could starve it.
func reserveAll(ctx context.Context, parts []*call) error {
	givenUp := 0
	for i, part := range parts {
		if part.tryReserve() {
			continue
		}
		unreserveAll(parts[givenUp:i])
		givenUp = i
		if err := part.reserve(ctx); err != nil {
			return part.to.explain(err)
		}
	}
	for _, part := range parts[:givenUp] {
		part.overbook()
	}
	return nil
}

func unreserveAll(parts []*call) {
	for _, part := range parts {
		part.unreserve()
	}
}

// postAll returns a ping for each process that it has sent to. A member's scope must be
// entered and left even if the call has failed by now, so it sends every part.
func (m *meshAddress) postAll(whole *call, p *party, encoded []byte) (pings []*Future[answer]) {
	links := map[*link]bool{}
	for i, part := range whole.parts {
		var err error
		if part.remote != nil {
			part.remote.party, links[part.remote.link] = encoded, true
		} else if part.seat, err = m.system.seat(p, p.Members[i]); err != nil {
			part.unreserve()
			part.end(part.context.cell.causeOr(err))
			continue
		}
		part.post(false)
	}
	for l := range links {
		pings = append(pings, l.ask(whole.ctx, request{Kind: pingRequest}))
	}
	return pings
}

func (a *cell) causeOr(err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.cause, err)
}

// CallQuorum is [Call] for every member, but returns once k have replied, and cancels the
// rest. The replies are by member, and may be more than k. A member that fails, is lost or is
// slow is only left out, unless fewer than k remain. The handlers get no [Context.Rank].
func CallQuorum[A, Request, Reply any](ctx context.Context, to Mesh[A], k int, handler func(*A, *Context, Request) (Reply, error), request Request) (map[int]Reply, error) {
	if err := cmp.Or(to.check(), checkContext(ctx)); err != nil {
		return nil, err
	}
	if k < 1 || k > to.Size() {
		return nil, errs.Invalid("a quorum of %d is not between 1 and the %d members", k, to.Size())
	}
	whole := &call{optional: k < to.Size()}
	parts := newParts(ctx, whole, to, handler, request)
	whole.need(k)
	// A member whose mailbox is full must not hold up the others. Under a handler's context,
	// the wait for it would count as one that the handler cannot do without.
	sending, stop := context.WithCancel(context.Background())
	var senders sync.WaitGroup
	for _, part := range whole.parts {
		if !part.isOver() && part.tryReserve() {
			part.post(false)
		} else {
			senders.Go(func() { part.send(sending, false) })
		}
	}
	err := whole.wait(ctx)
	stop()
	senders.Wait()
	if err != nil {
		return nil, err
	}
	replies := map[int]Reply{}
	for i, part := range parts {
		if part.abandon(context.Canceled); part.wait(ctx) != nil {
			continue
		}
		if replies[i], err = part.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// tryReserve is reserve without the wait.
func (c *call) tryReserve() bool { return c.reserve(ended) == nil }

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// A party says who is in one call to a mesh, and which rounds are theirs.
type party struct {
	Mesh    uint64
	Runs    []peers.Run // of the whole mesh, as the caller knows it; a lost process has ID 0
	Home    int         // the run that gave the turn
	Version int         // of the caller's roster
	Turn    grant
	Members []int
}
