package etcd

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	lookEvery    = 128 << 10 // bytes of the job's history between looks at etcd's size
	defaultQuota = 2 << 30   // before 3.6, etcd does not tell its own
)

// A history keeps the job from filling etcd, which holds on to deleted keys until someone
// compacts it, and by default nobody does. A compaction takes the history of all etcd's
// users, so it waits until half the quota is in use.
type history struct {
	written atomic.Int64 // bytes, as far as this process has seen
	busy    atomic.Bool

	// For whoever set busy.
	nextLook  int64 // in bytes written
	keptFrom  int64 // the revision that the next compaction goes up to
	keptBytes int64 // written at that revision
}

func (h *history) add(kv *mvccpb.KeyValue) { h.written.Add(int64(len(kv.Key) + len(kv.Value))) }

// due reports whether the caller must now call trim.
func (h *history) due() bool {
	if !h.busy.CompareAndSwap(false, true) {
		return false
	}
	due := h.written.Load() >= h.nextLook
	h.busy.Store(due)
	return due
}

// trim fails only if etcd is about to fill, and would then take no write from anybody.
func (h *history) trim(ctx context.Context, s *store) error {
	defer h.busy.Store(false)
	first, written := h.nextLook == 0, h.written.Load()
	h.nextLook = written + lookEvery
	db, err := call(ctx, s, func(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
		return etcdserverpb.NewMaintenanceClient(s.client.ActiveConnection()).Status(ctx, new(etcdserverpb.StatusRequest))
	})
	if err != nil {
		return nil
	}
	// The latest history stays, for watches that are behind. What earlier jobs left goes first.
	quota := cmp.Or(db.DbSizeQuota, defaultQuota)
	if !first && written-h.keptBytes < quota/32 {
		return nil
	}
	if db.DbSizeInUse >= quota/2 {
		_, err = call(ctx, s, func(ctx context.Context) (*clientv3.CompactResponse, error) { return s.client.Compact(ctx, h.keptFrom) })
	}
	switch {
	case err == nil || errors.Is(err, rpctypes.ErrCompacted):
		h.keptFrom, h.keptBytes = db.Header.Revision, written
	case errors.Is(err, rpctypes.ErrPermissionDenied) && !first && db.DbSizeQuota != 0 && db.DbSizeInUse > quota/8*7:
		return errs.New(errs.ResourceExhausted, "etcd uses %d bytes of its quota of %d, and only its root role may compact it: "+
			"start etcd with --auto-compaction-retention", db.DbSizeInUse, quota)
	}
	return nil
}
