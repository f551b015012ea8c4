package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

// maxOutbox bounds the requests that wait for etcd.
const maxOutbox = 1 << 14

type session struct {
	store   *store
	node    keeper.Node
	ttl     time.Duration
	replica *replica

	outbox chan *membership.Request // nil marks the end
	beats  chan time.Duration

	open    context.Context
	close   context.CancelFunc
	flushed chan struct{}
	running sync.WaitGroup
}

func open(ctx context.Context, store *store, n keeper.Node) (*session, error) {
	s := &session{
		store: store, node: n,
		ttl:    (n.Self.Limit - time.Second).Truncate(time.Second), // etcd looks for expired leases twice a second
		outbox: make(chan *membership.Request, maxOutbox), beats: make(chan time.Duration, 1), flushed: make(chan struct{}),
	}
	kvs, revision, err := store.enter(ctx, s.ttl)
	if err == nil {
		s.replica, err = newReplica(s, kvs, revision)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		store.leave(ctx)
		return nil, err
	}
	s.open, s.close = context.WithCancel(context.Background())
	s.running.Go(s.write)
	s.running.Go(s.beat)
	s.running.Go(s.replica.follow)
	return s, nil
}

func (s *session) Terms() membership.Terms {
	return membership.Terms{Lease: s.ttl / 10 * 9, Keeper: "etcd"}
}

func (s *session) Send(q membership.Request) {
	if q.Kind == membership.Beat {
		select {
		case s.beats <- q.At:
		default: // one is waiting already
		}
	} else if !s.replica.answer(q) {
		s.enqueue(&q)
	}
}

func (s *session) enqueue(q *membership.Request) {
	select {
	case s.outbox <- q:
	default:
		s.fail(errs.New(errs.ResourceExhausted, "%d requests are waiting for etcd", maxOutbox))
	}
}

func (s *session) fail(why error) {
	if s.open.Err() == nil {
		s.node.Broken(why)
	}
}

func (s *session) write() {
	defer close(s.flushed)
	for serial := 0; ; serial++ {
		var q *membership.Request
		select {
		case q = <-s.outbox:
		case <-s.open.Done():
		}
		if q == nil {
			return
		}
		if err := s.append(serial, *q); err != nil {
			s.fail(err)
			return
		}
	}
}

func (s *session) append(serial int, q membership.Request) error {
	name := fmt.Sprintf("%016x-%d", s.store.self, serial)
	switch q.Kind {
	case membership.Gone:
		name = fmt.Sprintf("gone-%016x", q.Subject) // many see it, and one entry is enough
	case membership.Hello:
		// The member counts its first lease from the hello.
		if err := persist(s.open, s.renew); err != nil {
			return err
		}
		// Behind a NAT a process may not reach itself, so only a clear no counts.
		if err := s.node.Reach(s.open, q.Process); secure.Absent(err) {
			q.Kind, q.Why = membership.Unreachable, err.Error()
		}
	}
	return s.store.append(s.open, name, q)
}

func (s *session) renew(ctx context.Context) error {
	_, err := s.store.client.KeepAliveOnce(ctx, s.store.lease)
	return err
}

func (s *session) beat() {
	for {
		select {
		case <-s.open.Done():
			return
		case at := <-s.beats:
			ctx, cancel := context.WithTimeout(s.open, s.ttl/4)
			err := s.renew(ctx)
			cancel()
			if err == nil {
				s.node.Notify(membership.Notice{Kind: membership.Renewed, At: at})
			} else if errors.Is(err, rpctypes.ErrLeaseNotFound) {
				s.node.Notify(membership.Notice{Kind: membership.Expelled, Why: leaseEnded})
			}
		}
	}
}

func (s *session) Close(ctx context.Context) {
	s.enqueue(nil)
	select {
	case <-s.flushed:
	case <-ctx.Done():
	}
	s.close()
	s.running.Wait()
	s.store.leave(ctx)
}
