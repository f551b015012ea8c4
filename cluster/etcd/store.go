package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

// The keys under a job's prefix.
const (
	aliveDir    = "alive/"   // one for each process, held by its lease
	logDir      = "log/"     // entries, in the order of their revisions
	snapshotKey = "snapshot" // the roster as of a revision
)

// An entry is one request in the log.
type entry struct {
	From    membership.ID
	Request membership.Request
}

type snapshot struct {
	Revision int64
	Roster   membership.Roster
}

// A store is one process's access to its job's keys.
type store struct {
	client    *clientv3.Client
	prefix    string
	signer    *signer
	self      membership.ID
	lease     clientv3.LeaseID
	announced []secure.Key // which sign its alive key, and so its entries
}

func (s *store) aliveKey(id membership.ID) string {
	return fmt.Sprintf("%s%s%016x", s.prefix, aliveDir, id)
}

// owner returns whose alive key that is, or 0.
func (s *store) owner(key []byte) membership.ID {
	name, ok := strings.CutPrefix(string(key), s.prefix+aliveDir)
	id, err := strconv.ParseUint(name, 16, 64)
	if !ok || err != nil {
		return 0
	}
	return membership.ID(id)
}

func (s *store) isSnapshot(key []byte) bool { return string(key) == s.prefix+snapshotKey }

func (s *store) isEntry(key []byte) bool { return strings.HasPrefix(string(key), s.prefix+logDir) }

func put(keys []secure.Key, key string, v any, opts ...clientv3.OpOption) clientv3.Op {
	return clientv3.OpPut(key, string(sign(keys, key, keeper.Encode(v))), opts...)
}

func (s *store) putAlive(keys []secure.Key) clientv3.Op {
	return put(keys, s.aliveKey(s.self), s.self, clientv3.WithLease(s.lease))
}

func absent(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }

// leased guards every write, so that a process that is out changes nothing.
func (s *store) leased() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(s.aliveKey(s.self)), ">", 0)
}

// sweep deletes the job's keys if no process is left.
func (s *store) sweep() clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{absent(s.prefix + aliveDir).WithPrefix()},
		[]clientv3.Op{clientv3.OpDelete(s.prefix, clientv3.WithPrefix())}, nil)
}

// enter takes a lease, and returns the job's keys, oldest first, and their revision.
func (s *store) enter(ctx context.Context, ttl time.Duration) ([]*mvccpb.KeyValue, int64, error) {
	var all *clientv3.GetResponse
	err := persist(ctx, func(ctx context.Context) error {
		if s.lease == 0 {
			lease, err := s.client.Grant(ctx, int64(ttl/time.Second))
			if err != nil {
				return err
			}
			s.lease = lease.ID
		}
		if _, err := s.client.Do(ctx, s.sweep()); err != nil {
			return err
		}
		s.announced = s.signer.keys()
		_, err := s.client.Do(ctx, s.putAlive(s.announced))
		if err == nil {
			all, err = s.list(ctx)
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return all.Kvs, all.Header.Revision, nil
}

// list reads the job's keys, oldest first.
func (s *store) list(ctx context.Context) (*clientv3.GetResponse, error) {
	return s.client.Get(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortAscend))
}

func (s *store) leave(ctx context.Context) {
	if s.lease != 0 {
		// If these fail, the lease runs out and the next job sweeps.
		s.client.Revoke(ctx, s.lease)
		s.client.Do(ctx, s.sweep())
	}
}

// announce puts the alive key again if the keys to sign with have changed. Only the
// goroutine that appends calls it, so the put follows all entries with the earlier keys.
func (s *store) announce(ctx context.Context) error {
	keys := s.signer.keys()
	if slices.Equal(keys, s.announced) {
		return nil
	}
	s.announced = keys
	return persist(ctx, func(ctx context.Context) error {
		_, err := s.client.Txn(ctx).If(s.leased()).Then(s.putAlive(keys)).Commit()
		return err
	})
}

// append writes an entry unless one has that name, so it is safe to repeat.
func (s *store) append(ctx context.Context, name string, q membership.Request) error {
	if err := s.announce(ctx); err != nil {
		return err
	}
	key := s.prefix + logDir + name
	put := put(s.announced, key, entry{s.self, q})
	return persist(ctx, func(ctx context.Context) error {
		_, err := s.client.Txn(ctx).If(s.leased(), absent(key)).Then(put).Commit()
		return err
	})
}

// compact stores a snapshot, unless one was stored after the revision that it
// shows, and deletes the entries that it covers.
func (s *store) compact(ctx context.Context, revision int64, put clientv3.Op) error {
	unchanged := clientv3.Compare(clientv3.ModRevision(s.prefix+snapshotKey), "<", revision+1)
	stored, err := s.client.Txn(ctx).If(s.leased(), unchanged).Then(put).Commit()
	if err != nil || !stored.Succeeded {
		return err
	}
	covered, err := s.client.Get(ctx, s.prefix+logDir, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithMaxModRev(revision))
	if err != nil {
		return err
	}
	const mostOps = 100 // etcd allows 128 in one transaction
	for kvs := range slices.Chunk(covered.Kvs, mostOps) {
		var deletes []clientv3.Op
		for _, kv := range kvs {
			deletes = append(deletes, clientv3.OpDelete(string(kv.Key)))
		}
		if _, err := s.client.Txn(ctx).If(s.leased()).Then(deletes...).Commit(); err != nil {
			return err
		}
	}
	return nil
}

// persist repeats try while etcd is out of reach or has no leader.
func persist(ctx context.Context, try func(context.Context) error) error {
	const attemptLimit = 2 * time.Second // the server asked may be the one that died
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptLimit)
		err := try(attempt)
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() == nil && !passing(err):
			return errs.New(errs.Unavailable, "etcd refused a request: %v", err)
		case !keeper.Sleep(ctx, 50*time.Millisecond):
			return fmt.Errorf("%w while waiting for etcd", errs.FromContext(ctx))
		}
	}
}

func passing(err error) bool {
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	return code == codes.Unavailable || code == codes.DeadlineExceeded ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, rpctypes.ErrTooManyRequests)
}
