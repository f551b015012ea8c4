package etcd

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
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
	ttl       time.Duration
	lease     clientv3.LeaseID
	entered   bool         // from then on no wait for etcd is endless
	latency   atomic.Int64 // of the last answer
	announced []secure.Key // which sign its alive key, and so its entries
	version   int64        // of its alive key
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

// do runs an op that is safe to repeat, even late: a frozen server may come to it when it thaws.
func (s *store) do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	return call(ctx, s, func(ctx context.Context) (clientv3.OpResponse, error) { return s.client.Do(ctx, op) })
}

func (s *store) commit(ctx context.Context, conditions []clientv3.Cmp, then ...clientv3.Op) (done bool, err error) {
	answer, err := s.do(ctx, clientv3.OpTxn(conditions, then, nil))
	return err == nil && answer.Txn().Succeeded, err
}

// enter takes a lease, and returns the job's keys, oldest first, and their revision.
func (s *store) enter(ctx context.Context) ([]*mvccpb.KeyValue, int64, error) {
	lease, err := call(ctx, s, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return s.client.Grant(ctx, int64(s.ttl/time.Second))
	})
	if err != nil {
		return nil, 0, err
	}
	s.lease = lease.ID
	if _, err := s.do(ctx, s.sweep()); err != nil {
		return nil, 0, err
	}
	if err := s.announce(ctx); err != nil {
		return nil, 0, err
	}
	all, err := s.list(ctx)
	if err != nil {
		return nil, 0, err
	}
	s.entered = true
	return all.Kvs, all.Header.Revision, nil
}

// list reads the job's keys, oldest first.
func (s *store) list(ctx context.Context) (*clientv3.GetResponse, error) {
	all, err := s.do(ctx, clientv3.OpGet(s.prefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortAscend)))
	return all.Get(), err
}

func (s *store) leave(ctx context.Context) {
	if s.lease != 0 {
		// If these fail, the lease runs out and the next job sweeps.
		call(ctx, s, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) { return s.client.Revoke(ctx, s.lease) })
		s.do(ctx, s.sweep())
	}
}

// announce puts the alive key, and again whenever the keys to sign with have changed. Only
// the goroutine that appends calls it, so the put follows all entries with the earlier keys.
func (s *store) announce(ctx context.Context) error {
	keys, key := s.signer.keys(), s.aliveKey(s.self)
	if s.version > 0 && slices.Equal(keys, s.announced) {
		return nil
	}
	unchanged := clientv3.Compare(clientv3.Version(key), "=", s.version)
	s.announced, s.version = keys, s.version+1
	_, err := s.commit(ctx, []clientv3.Cmp{unchanged}, put(keys, key, s.self, clientv3.WithLease(s.lease)))
	return err
}

// append writes an entry unless one has that name. If a late attempt writes it again after
// it was deleted, the roster finds it out of date.
func (s *store) append(ctx context.Context, name string, q membership.Request) error {
	if err := s.announce(ctx); err != nil {
		return err
	}
	key := s.prefix + logDir + name
	_, err := s.commit(ctx, []clientv3.Cmp{s.leased(), absent(key)}, put(s.announced, key, entry{s.self, q}))
	return err
}

// compact stores a snapshot, unless one was stored after the revision that it
// shows, and deletes the entries that it covers.
func (s *store) compact(ctx context.Context, revision int64, put clientv3.Op) error {
	unchanged := clientv3.Compare(clientv3.ModRevision(s.prefix+snapshotKey), "<", revision+1)
	if stored, err := s.commit(ctx, []clientv3.Cmp{s.leased(), unchanged}, put); !stored {
		return err
	}
	covered, err := s.do(ctx, clientv3.OpGet(s.prefix+logDir, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithMaxModRev(revision)))
	if err != nil {
		return err
	}
	const mostOps = 100 // etcd allows 128 in one transaction
	for kvs := range slices.Chunk(covered.Get().Kvs, mostOps) {
		var deletes []clientv3.Op
		for _, kv := range kvs {
			deletes = append(deletes, clientv3.OpDelete(string(kv.Key)))
		}
		if _, err := s.commit(ctx, []clientv3.Cmp{s.leased()}, deletes...); err != nil {
			return err
		}
	}
	return nil
}
