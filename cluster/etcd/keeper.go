package etcd

import (
	"context"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/internal/errs"
)

// minLimit leaves room for etcd's shortest lease, 2 s, and for its expiry to be noticed.
const minLimit = 3 * time.Second

// Keeper returns a value for cluster.Config.Keeper. Every process of a job gives
// the same name. The job owns the keys under /troupe/NAME/, and the last process
// to close deletes them. Close client after the node.
//
// The heartbeat limit must be at least 3 s, and etcd at least version 3.6.
func Keeper(client *clientv3.Client, name string) cluster.Keeper {
	return keeper.Seal(job{client, name})
}

type job struct {
	client *clientv3.Client
	name   string
}

func (j job) Addr() (string, error) {
	switch {
	case j.client == nil || len(j.client.Endpoints()) == 0:
		return "", errs.Invalid("the etcd client is nil or has no endpoint")
	case j.name == "" || strings.Contains(j.name, "/"):
		return "", errs.Invalid("the job's name in etcd, %q, must not be empty or hold a slash", j.name)
	}
	endpoint := j.client.Endpoints()[0]
	if strings.HasPrefix(endpoint, "unix:/") || strings.HasPrefix(endpoint, "unixs:/") {
		return "", errs.Invalid("the first etcd endpoint, %q, must be reached over TCP: the route to it shows which interface to listen on", endpoint)
	}
	if _, rest, ok := strings.Cut(endpoint, "://"); ok {
		endpoint = strings.TrimSuffix(rest, "/")
	}
	return endpoint, nil
}

func (j job) Open(ctx context.Context, n keeper.Node) (keeper.Conn, error) {
	if n.Self.Limit < minLimit {
		return nil, errs.Invalid("with etcd the heartbeat limit must be at least %v, not %v", minLimit, n.Self.Limit)
	}
	s, err := open(ctx, &store{
		client: j.client, prefix: "/troupe/" + j.name + "/", signer: newSigner(n.Credentials.Keys, n.Self.ID), self: n.Self.ID,
		ttl: (n.Self.Limit - time.Second).Truncate(time.Second), // etcd looks for expired leases twice a second
	}, n)
	if err != nil {
		return nil, fmt.Errorf("job %q in etcd at %q: %w", j.name, j.client.Endpoints(), err)
	}
	return s, nil
}
