package etcd

import (
	"context"
	"io"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// A renewer keeps the lease alive over one of the client's keep-alive streams, and so
// with one login.
//
// The client's KeepAlive loop would not do. A process may rely on its lease only from when
// it asked, which that loop does not tell. It also lets a third of the lease pass between
// renewals, and stays with a frozen server.
type renewer struct {
	store *store

	mu      sync.Mutex
	stream  etcdserverpb.Lease_LeaseKeepAliveClient
	release context.CancelFunc // nil if there is no stream
}

// renew returns once etcd has answered a request made after the call. The stream ends with ctx.
func (r *renewer) renew(ctx context.Context) (alive bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.release != nil {
		silence := time.AfterFunc(r.store.patience(), r.release)
		alive, err = r.ask(r.stream)
		if silence.Stop(); err == nil {
			return alive, nil
		}
		r.release()
	}
	type opened struct {
		stream etcdserverpb.Lease_LeaseKeepAliveClient
		alive  bool
	}
	first, release, err := hedge(ctx, r.store, func(ctx context.Context) (o opened, err error) {
		o.stream, err = clientv3.RetryLeaseClient(r.store.client).LeaseKeepAlive(clientv3.WithRequireLeader(ctx), grpc.WaitForReady(true))
		if err == nil {
			o.alive, err = r.ask(o.stream)
		}
		return o, err
	})
	r.stream, r.release = first.stream, release
	return first.alive, err
}

func (r *renewer) ask(stream etcdserverpb.Lease_LeaseKeepAliveClient) (alive bool, err error) {
	// After io.EOF it is Recv that has the reason.
	if err := stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(r.store.lease)}); err != nil && err != io.EOF {
		return false, err
	}
	answer, err := stream.Recv()
	return answer.GetTTL() > 0, err
}
