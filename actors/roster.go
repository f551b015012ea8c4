package actors

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// A roster is the processes of a job, or a client and its workers. The system's lock guards it.
type roster struct {
	generation int
	processes  []peers.Process // in the order of their ranks; never changed
	byID       map[uint64]*peers.Process
	byName     map[string]*peers.Process
	lost       map[uint64]error
}

// A wireRoster is a client's roster, as its workers get it.
type wireRoster struct {
	Generation int
	Processes  []peers.Process
	Lost       []uint64
}

func newRoster(generation int, processes []peers.Process) *roster {
	r := &roster{generation, processes, map[uint64]*peers.Process{}, map[string]*peers.Process{}, map[uint64]error{}}
	for i := range processes {
		p := &processes[i]
		r.byID[p.ID], r.byName[p.Name] = p, p
	}
	return r
}

// version grows with each change.
func (r *roster) version() int { return r.generation<<13 + len(r.lost) }

// lookUp returns the life that p stands for, and an error if it is lost. If follows, that is
// the latest life of p's name.
func (n *network) lookUp(p *peers.Process, follows bool) (*peers.Process, error) {
	var lost error
	for client, r := range n.rosters {
		found := r.byID[p.ID]
		if follows {
			if found = r.byName[p.Name]; client != p.Client {
				continue
			}
		}
		if found != nil {
			if lost = r.lost[found.ID]; lost == nil {
				return found, nil
			}
		}
	}
	if lost == nil {
		lost = errLost(*p, "it is no longer in the cluster")
	}
	return nil, lost
}

// others yields the other processes that are not lost.
func (n *network) others(yield func(*peers.Process) bool) {
	for _, r := range n.rosters {
		for i, p := range r.processes {
			if p.ID != n.Self.ID && r.lost[p.ID] == nil && !yield(&r.processes[i]) {
				return
			}
		}
	}
}

// ownRoster is that of the job or, in a client, of its own cluster. A worker has none.
func (n *network) ownRoster() *roster { return n.rosters[n.Self.Client] }

// SetRoster implements peers.Endpoint.
func (n *network) SetRoster(generation int, processes []peers.Process) {
	n.change(func() { n.rosters[n.Self.Client] = newRoster(generation, processes) })
}

// Lost implements peers.Endpoint.
func (n *network) Lost(id uint64, why error) {
	n.change(func() {
		n.markLost(id, errs.New(errs.PeerLost, "%v: %v", errs.PeerLost, why))
		maps.DeleteFunc(n.draining, func(_ string, p peers.Process) bool { return p.ID == id })
	})
}

// Left implements peers.Endpoint.
func (n *network) Left(p peers.Process) {
	n.change(func() {
		n.markLost(p.ID, errLost(p, errBye))
		n.draining[p.Name] = p
	})
}

// Fence implements peers.Endpoint.
func (n *network) Fence(why error) {
	n.change(func() {
		for _, p := range slices.Collect(n.others) {
			n.markLost(p.ID, errs.New(errs.PeerLost, "%w", why))
		}
	})
}

// drop takes the peer of l off the roster, without waiting for the membership.
func (n *network) drop(l *link, why error) {
	n.change(func() {
		if n.outbound[l.peer.ID] == l || n.inbound[l.peer.ID] == l {
			n.markLost(l.peer.ID, errLost(l.peer, why))
		}
	})
}

func (n *network) markLost(id uint64, cause error) {
	for _, r := range n.rosters {
		if r.byID[id] != nil && r.lost[id] == nil && id != n.Self.ID {
			r.lost[id] = cause
		}
	}
}

// change runs edit under the lock, and then acts on who has come and gone.
func (n *network) change(edit func()) {
	s := n.system
	s.mu.Lock()
	if n.closed {
		s.mu.Unlock()
		return
	}
	edit()
	close(n.changed)
	n.changed = make(chan struct{})
	ending := map[*link]error{}
	for l := range n.links {
		if cause := n.outlived(l); cause != nil {
			ending[l] = cause
			n.unlistLocked(l)
		}
	}
	if n.Role == peers.Client {
		for p := range n.others {
			n.linkTo(p).passRoster()
		}
	}
	var after []func()
	for _, m := range s.meshes {
		after = append(after, m.followRoster(n)...)
	}
	s.mu.Unlock()
	for l, cause := range ending {
		l.end(cause)
	}
	for _, f := range after {
		f()
	}
}

// outlived returns why l must end, or nil. A member that is left out of a generation but is
// not lost is draining, and may finish the calls that it has.
// One that has said bye on one link may have replies and messages on the other.
func (n *network) outlived(l *link) error {
	if l.isFromClient() {
		return nil
	}
	_, err := n.lookUp(&l.peer, false)
	if errors.Is(err, errBye) || err != nil && n.Role == peers.Member && n.ownRoster().byID[l.peer.ID] == nil {
		return nil
	}
	return err
}

func (l *link) isFromClient() bool {
	return !l.dialled && l.network.Role == peers.Worker && l.peer.ID == l.peer.Client
}

// passRoster tells a worker of its client's cluster. It needs the lock.
func (l *link) passRoster() {
	r := l.network.ownRoster()
	l.ask(context.Background(), request{Kind: rosterRequest, Roster: &wireRoster{r.generation, r.processes, slices.Collect(maps.Keys(r.lost))}})
}

func (l *link) takeRoster(w *wireRoster) error {
	if l == nil || w == nil || !l.isFromClient() {
		return errMalformed
	}
	n, r := l.network, newRoster(w.Generation, w.Processes)
	for _, id := range w.Lost {
		if p := r.byID[id]; p != nil {
			r.lost[id] = errLost(*p, "its client has lost it")
		}
	}
	n.change(func() { n.rosters[l.peer.ID] = r })
	return nil
}

// forgetClient stops what a client had spawned in this worker.
func (n *network) forgetClient(client uint64, cause error) {
	var meshes []*meshState
	n.change(func() {
		delete(n.rosters, client)
		meshes = slices.Collect(maps.Values(n.system.meshes))
	})
	for _, m := range meshes {
		if m.Follows && m.Runs[0].Process.Client == client {
			m.dissolve(stopped("%v", cause))
		}
	}
}
