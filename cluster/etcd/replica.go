package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/membership"
)

const (
	// compactEvery is the fewest entries that the log gains between snapshots.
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
	history    history

	mu      sync.Mutex
	state   snapshot
	entries int   // applied since the last snapshot
	rekeyed int64 // the revision at which a process last changed its keys, or 0 once a snapshot covers it
	stopped error // why an entry could not be applied; no later one is
	alive   map[membership.ID]bool
	watched map[membership.ID]context.CancelFunc
}

func newReplica(c *conn, kvs []*mvccpb.KeyValue, revision int64) (*replica, error) {
	r := &replica{conn: c, alive: map[membership.ID]bool{}, watched: map[membership.ID]context.CancelFunc{}}
	r.history.keptFrom = revision
	alive, oldest := map[membership.ID]*mvccpb.KeyValue{}, (*mvccpb.KeyValue)(nil)
	for _, kv := range kvs {
		if id := c.store.owner(kv.Key); id != 0 {
			alive[id] = kv
			r.noteAlive(id, kv)
			if oldest == nil || kv.CreateRevision < oldest.CreateRevision {
				oldest = kv
			}
		}
	}
	// The oldest process says whose job this is.
	if oldest != nil && c.store.signer.read(oldest, new(membership.ID)) != nil {
		return nil, secure.ErrWrongSecret
	}
	for _, kv := range kvs {
		if c.store.isSnapshot(kv.Key) {
			if err := c.store.signer.read(kv, &r.state); err != nil {
				return nil, err
			}
			r.noteSnapshot(r.state.Revision)
		}
	}
	for _, kv := range kvs {
		if c.store.isEntry(kv.Key) && kv.ModRevision > r.state.Revision {
			if err := r.apply(kv); err != nil {
				return nil, err
			}
		}
	}
	for _, p := range r.state.Roster.Live() {
		if kv := alive[p.ID]; kv != nil && !parseValue(kv).connectsWith(c.store.announced) {
			return nil, fmt.Errorf("the process at %q: %w", p.Addr, secure.ErrWrongSecret)
		}
	}
	r.state.Revision = revision
	return r, nil
}

func (r *replica) noteAlive(id membership.ID, kv *mvccpb.KeyValue) {
	r.alive[id] = true
	r.store.signer.remember(id, kv)
	if kv.Version > 1 {
		r.rekeyed = kv.ModRevision
	}
}

func (r *replica) noteSnapshot(revision int64) {
	if r.entries = 0; revision >= r.rekeyed {
		r.rekeyed = 0
	}
}

// apply skips what every process skips. An entry that only lacks a known signature is
// an error, since the others may have applied it.
func (r *replica) apply(kv *mvccpb.KeyValue) error {
	var e entry
	if err := r.store.signer.read(kv, &e); errors.Is(err, errMalformed) {
		return nil
	} else if err != nil {
		return err
	}
	r.entries++
	for _, n := range r.state.Roster.Step(e.From, e.Request) {
		if n.To == r.store.self {
			r.node.Notify(n)
		}
	}
	return nil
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
		compacted, err := r.store.watch(r.open, r.state.Revision, r.update)
		if compacted {
			err = r.catchUp()
		}
		if err != nil {
			r.fail(fmt.Errorf("following the job's keys: %w", err))
			return
		}
		if !keeper.Sleep(r.open, retryPause) {
			return
		}
	}
}

// catchUp works out from the keys what a watch can no longer tell. In a quiet job
// the last change is soon older than etcd's history, so any broken watch ends here.
func (r *replica) catchUp() error {
	all, err := r.store.list(r.open)
	if err != nil {
		return err
	}
	var puts, deletes []*clientv3.Event
	present := map[membership.ID]bool{}
	for _, kv := range all.Kvs {
		if r.store.isSnapshot(kv.Key) && kv.ModRevision > r.state.Revision {
			var stored snapshot
			if err := r.store.signer.read(kv, &stored); err != nil {
				return err
			}
			if stored.Revision > r.state.Revision {
				return errors.New("entries that this process has not seen are gone from the log, and from etcd's history")
			}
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
	if r.stopped != nil {
		return
	}
	for _, e := range events {
		r.state.Revision = e.Kv.ModRevision
		r.history.add(e.Kv)
		id, put := r.store.owner(e.Kv.Key), e.Type == clientv3.EventTypePut
		switch {
		case id != 0 && put:
			r.noteAlive(id, e.Kv)
		case id != 0:
			delete(r.alive, id)
			r.store.signer.forget(id)
			if id == r.store.self {
				r.node.Notify(membership.Notice{Kind: membership.Expelled, Why: leaseEnded})
			}
		case put && r.store.isEntry(e.Kv.Key):
			if r.stopped = r.apply(e.Kv); r.stopped != nil {
				r.fail(r.stopped)
				return
			}
		case put && r.store.isSnapshot(e.Kv.Key):
			var stored struct{ Revision int64 }
			if r.store.signer.read(e.Kv, &stored) == nil {
				r.noteSnapshot(stored.Revision)
			}
		}
	}
	live := r.state.Roster.Live()
	r.supervise(live)
	r.compactIfDue(live)
	if r.leads(live) && r.history.due() {
		r.running.Go(func() {
			if err := r.history.trim(r.open, r.store); err != nil {
				r.fail(err)
			}
		})
	}
}

// leads reports whether it falls to this process to tidy up.
func (r *replica) leads(live []membership.Process) bool {
	return len(live) > 0 && live[0].ID == r.store.self
}

func (r *replica) retryCompaction() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped == nil && r.rekeyed != 0 {
		r.compactIfDue(r.state.Roster.Live())
	}
}

// compactIfDue has the first process store a snapshot when the log is long, or holds
// entries from before a change of keys, which a newcomer may be unable to verify.
func (r *replica) compactIfDue(live []membership.Process) {
	// A snapshot holds the ledger, and must not outweigh the entries that it replaces.
	due := r.entries >= max(compactEvery, len(r.state.Roster.Ledger.Written)/8) || r.rekeyed != 0
	if due && r.leads(live) && r.compacting.CompareAndSwap(false, true) {
		revision, put := r.state.Revision, put(r.store.signer.keys(), r.store.prefix+snapshotKey, &r.state)
		r.running.Go(func() {
			defer r.compacting.Store(false)
			r.store.compact(r.open, revision, put) // a later entry or beat tries again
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
