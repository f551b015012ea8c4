package etcd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

const (
	// compactEvery is how many entries the log gains between snapshots.
	compactEvery = 256
	// neighbours is how many processes each one watches, since etcd alone would
	// notice a killed process only when its lease ran out.
	neighbours = 2
	leaseEnded = "its lease in etcd has ended"
)

// A replica is this process's copy of the roster.
type replica struct {
	*conn
	compacting atomic.Bool

	mu      sync.Mutex
	state   snapshot
	entries int // applied since the last snapshot
	alive   map[membership.ID]bool
	watched map[membership.ID]context.CancelFunc
}

func newReplica(c *conn, kvs []*mvccpb.KeyValue, revision int64) (*replica, error) {
	r := &replica{conn: c, alive: map[membership.ID]bool{}, watched: map[membership.ID]context.CancelFunc{}}
	for _, kv := range kvs {
		switch id := c.store.owner(kv.Key); {
		case id != 0:
			// The oldest process says whose job this is.
			if len(r.alive) == 0 && !c.store.read(kv, &id) {
				return nil, secure.ErrWrongSecret
			}
			r.alive[id] = true
		case string(kv.Key) == c.store.prefix+snapshotKey && !c.store.read(kv, &r.state):
			return nil, errs.New(errs.FailedPrecondition, "the key %q is damaged or belongs to another job", kv.Key)
		}
	}
	for _, kv := range kvs {
		if c.store.isEntry(kv.Key) && kv.ModRevision > r.state.Revision {
			r.apply(kv)
		}
	}
	r.state.Revision = revision
	return r, nil
}

func (r *replica) apply(kv *mvccpb.KeyValue) {
	var e entry
	if !r.store.read(kv, &e) {
		return
	}
	r.entries++
	for _, n := range r.state.Roster.Step(e.From, e.Request) {
		if n.To == r.store.self {
			r.node.Notify(n)
		}
	}
}

// answer serves the requests that need no entry in the log.
func (r *replica) answer(q membership.Request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch q.Kind {
	case membership.Inquire:
		r.node.Notify(r.state.Roster.Status(r.store.self))
		return true
	case membership.Decide:
		if commit, found, _ := r.state.Roster.Ledger.Lookup(q.Ballot); found {
			r.node.Notify(membership.Notice{Kind: membership.Verdict, Ballot: q.Ballot, Commit: commit})
			return true
		}
	}
	return false
}

func (r *replica) follow() {
	r.update(nil)
	for {
		err := r.store.watch(r.open, r.state.Revision, r.ttl/4, r.update)
		failure := r.store.client.Ctx().Err()
		if failure == nil && errors.Is(err, rpctypes.ErrCompacted) {
			failure = r.catchUp()
		}
		if failure != nil {
			r.fail(errs.New(errs.Unavailable, "following the job's keys: %v", failure))
			return
		}
		if !keeper.Sleep(r.open, 100*time.Millisecond) {
			return
		}
	}
}

// catchUp works out from the keys what a watch can no longer tell. In a quiet job
// the last change is soon older than etcd's history, so any broken watch ends here.
func (r *replica) catchUp() error {
	var all *clientv3.GetResponse
	err := persist(r.open, func(ctx context.Context) (err error) {
		all, err = r.store.list(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var puts, deletes []*clientv3.Event
	present := map[membership.ID]bool{}
	for _, kv := range all.Kvs {
		var stored snapshot
		if string(kv.Key) == r.store.prefix+snapshotKey && r.store.read(kv, &stored) && stored.Revision > r.state.Revision {
			return errors.New("entries that this process has not seen are gone from the log, and from etcd's history")
		}
		if present[r.store.owner(kv.Key)] = true; kv.ModRevision > r.state.Revision {
			puts = append(puts, &clientv3.Event{Type: clientv3.EventTypePut, Kv: kv})
		}
	}
	for id := range r.alive {
		if !present[id] {
			kv := &mvccpb.KeyValue{Key: []byte(r.store.aliveKey(id)), ModRevision: r.state.Revision}
			deletes = append(deletes, &clientv3.Event{Type: clientv3.EventTypeDelete, Kv: kv})
		}
	}
	r.update(append(deletes, puts...))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.Revision = all.Header.Revision
	return nil
}

func (r *replica) update(events []*clientv3.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range events {
		r.state.Revision = e.Kv.ModRevision
		id, put := r.store.owner(e.Kv.Key), e.Type == clientv3.EventTypePut
		switch {
		case id != 0 && put:
			r.alive[id] = true
		case id != 0:
			delete(r.alive, id)
			if id == r.store.self {
				r.node.Notify(membership.Notice{Kind: membership.Expelled, Why: leaseEnded})
			}
		case put && r.store.isEntry(e.Kv.Key):
			r.apply(e.Kv)
		case put && string(e.Kv.Key) == r.store.prefix+snapshotKey:
			r.entries = 0
		}
	}
	live := r.state.Roster.Live()
	r.supervise(live)
	if r.entries >= compactEvery && len(live) > 0 && live[0].ID == r.store.self && r.compacting.CompareAndSwap(false, true) {
		revision, put := r.state.Revision, r.store.put(r.store.prefix+snapshotKey, &r.state)
		r.running.Go(func() {
			defer r.compacting.Store(false)
			ctx, cancel := context.WithTimeout(r.open, r.ttl)
			defer cancel()
			r.store.compact(ctx, revision, put) // a later entry tries again
		})
	}
}

// supervise reports the processes whose leases have ended, and watches this
// one's neighbours and those that it has challenged.
func (r *replica) supervise(live []membership.Process) {
	self := slices.IndexFunc(live, func(p membership.Process) bool { return p.ID == r.store.self })
	challenged := r.state.Roster.Challenged(r.store.self)
	watched := map[membership.ID]context.CancelFunc{}
	for i, p := range live {
		near := self >= 0 && (i-self+len(live))%len(live) <= neighbours
		switch {
		case i == self:
		case r.alive[p.ID] && (near || slices.Contains(challenged, p.ID)):
			if watched[p.ID] = r.watched[p.ID]; watched[p.ID] == nil {
				watched[p.ID] = r.watch(p)
			}
		case !r.alive[p.ID]:
			if stop, known := r.watched[p.ID]; stop != nil || !known {
				r.enqueue(&membership.Request{Kind: membership.Gone, Subject: p.ID, Why: leaseEnded})
			}
			watched[p.ID] = nil // reported
		}
	}
	for id, stop := range r.watched {
		if stop != nil && watched[id] == nil {
			stop()
		}
	}
	r.watched = watched
}

func (r *replica) watch(p membership.Process) context.CancelFunc {
	ctx, stop := context.WithCancel(r.open)
	r.running.Go(func() {
		if proof := r.node.AwaitStop(ctx, p); proof != nil {
			r.enqueue(&membership.Request{Kind: membership.Gone, Subject: p.ID, Why: "it is no longer there: " + proof.Error()})
		}
	})
	return stop
}
