package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

// maxOutbox bounds the requests that wait for etcd.
const maxOutbox = 1 << 14

// A conn is the keeper.Conn of one process: it writes requests to the log, and renews the lease.
type conn struct {
	store   *store
	node    keeper.Node
	renewer renewer
	replica *replica

	outbox chan *membership.Request // nil marks the end
	beats  chan struct{}
	beatAt atomic.Int64  // the time of the latest
	checks chan struct{} // asks the writer to look for new secrets, at each beat

	open    context.Context
	close   context.CancelFunc
	flushed chan struct{}
	running sync.WaitGroup
}

func open(ctx context.Context, store *store, n keeper.Node) (*conn, error) {
	c := &conn{
		store: store, node: n, renewer: renewer{store: store},
		outbox: make(chan *membership.Request, maxOutbox), beats: make(chan struct{}, 1),
		checks: make(chan struct{}, 1), flushed: make(chan struct{}),
	}
	kvs, revision, err := store.enter(ctx)
	if err == nil {
		c.replica, err = newReplica(c, kvs, revision)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		store.leave(ctx)
		return nil, err
	}
	c.open, c.close = context.WithCancel(context.Background())
	c.running.Go(c.write)
	c.running.Go(c.beat)
	c.running.Go(c.replica.follow)
	return c, nil
}

func (c *conn) Terms() membership.Terms {
	return membership.Terms{Lease: c.store.ttl / 10 * 9, Keeper: "etcd"}
}

func (c *conn) Send(q membership.Request) {
	if q.Kind == membership.Beat {
		c.beatAt.Store(int64(q.At))
		signal(c.beats)
		signal(c.checks)
	} else if !c.replica.answer(q) {
		c.enqueue(&q)
	}
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default: // one is waiting already
	}
}

func (c *conn) enqueue(q *membership.Request) {
	select {
	case c.outbox <- q:
	default:
		c.fail(errs.New(errs.ResourceExhausted, "%d requests are waiting for etcd", maxOutbox))
	}
}

func (c *conn) fail(why error) {
	if c.open.Err() == nil {
		c.node.Broken(why)
	}
}

func (c *conn) write() {
	defer close(c.flushed)
	for serial := 0; ; {
		var err error
		select {
		case q := <-c.outbox:
			if q == nil {
				return
			}
			err = c.append(serial, *q)
			serial++
		case <-c.checks:
			err = c.store.announce(c.open)
			c.replica.retryCompaction()
		case <-c.open.Done():
			return
		}
		if err != nil {
			c.fail(err)
			return
		}
	}
}

func (c *conn) append(serial int, q membership.Request) error {
	name := fmt.Sprintf("%016x-%d", c.store.self, serial)
	switch q.Kind {
	case membership.Gone:
		name = fmt.Sprintf("gone-%016x", q.Subject) // many see it, and one entry is enough
	case membership.Hello:
		// The member counts its first lease from the hello.
		if _, err := c.renewer.renew(c.open); err != nil {
			return err
		}
		// Behind a NAT a process may not reach itself, so only a clear no counts.
		if err := c.node.Reach(c.open, q.Process); secure.Absent(err) || errors.Is(err, errs.InvalidArgument) {
			q.Kind, q.Why = membership.Unreachable, err.Error()
		}
	}
	return c.store.append(c.open, name, q)
}

func (c *conn) beat() {
	for {
		select {
		case <-c.open.Done():
			return
		case <-c.beats:
		}
		at := time.Duration(c.beatAt.Load())
		switch alive, err := c.renewer.renew(c.open); {
		case err != nil:
			c.fail(err)
			return
		case alive:
			c.node.Notify(membership.Notice{Kind: membership.Renewed, At: at})
		default:
			c.node.Notify(membership.Notice{Kind: membership.Expelled, Why: leaseEnded})
		}
	}
}

func (c *conn) Close(ctx context.Context) {
	c.enqueue(nil)
	select {
	case <-c.flushed:
	case <-ctx.Done():
	}
	c.close()
	c.running.Wait()
	c.store.leave(ctx)
}
