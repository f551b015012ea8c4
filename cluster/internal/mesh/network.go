package mesh

import (
	"cmp"
	"context"
	"time"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/netround"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// network is a Mesh as its group sees it.
type network Mesh

func (n *network) Start(effects groups.Effects) (round.Machine, any) {
	m := (*Mesh)(n)
	limits := cmp.Or(m.cfg.Limits, round.LimitsFor(m.cfg.ScopeLimit))
	cfg := netround.Config{Ranks: m.cfg.Ranks, Self: m.cfg.Self, Hosts: m.cfg.Hosts, Limits: limits, ArrivalCheck: m.cfg.ArrivalCheck}
	m.machine = netround.New(cfg, &world{Effects: effects, mesh: m})
	return m.machine, m.machine.Root()
}

func (n *network) NewScope() any {
	handle, serial := new(netround.ProcessScope), n.streams.Add(1)
	n.group.Tell(func() { n.machine.Bind(handle, serial) })
	return handle
}

func (n *network) Decide(ctx context.Context, ballot round.Ballot, commit bool) (bool, error) {
	return n.cfg.Decide(ctx, ballot, commit)
}

func (n *network) Links() (links []snapshot.Link) {
	for l := range (*Mesh)(n).eachLink {
		if c := l.open.Load(); c != nil {
			link := snapshot.Link{First: n.firsts[l.process], Local: n.cfg.Ranks[l.process], Transport: c.name}
			if c.declined != nil {
				link.Fallback = c.declined.Error()
			}
			links = append(links, link)
		}
	}
	return links
}

func (n *network) Sleeping(begins bool) { n.poller.sleeping(begins) }

// Poll reads on the waiter's goroutine, because waking the reader's and then the
// waiter's takes longer than a small round does.
func (n *network) Poll(ctx context.Context, bytes int, ready func() bool) {
	n.host.mapped.RLock()
	defer n.host.mapped.RUnlock()
	rings := n.host.ringLinks()
	for _, l := range rings {
		if c := l.open.Load(); c != nil && !(c.polled.Load() && c.muted.Load()) {
			n.poller.notePoll(c)
		}
	}
	// A look at a ring is two loads, so all are looked at, whichever is awaited.
	for range 1 + n.poller.spins.Load() {
		for _, l := range rings {
			if c := l.open.Load(); c != nil && c.ring.Pending() {
				c.pollRing()
			}
		}
		if ready() {
			return
		}
	}
	n.poller.poll(ctx, bytes, ready, func() {
		for _, l := range rings {
			if c := l.open.Load(); c != nil && c.ring.Pending() {
				c.pollRing()
			}
		}
		for i := range n.awaited {
			if l := n.awaited[i].Load(); l != nil && l.boards.Load() == nil && !ready() {
				l.poll()
			}
		}
	})
}

// world is a Mesh as its machine sees it. Only the group's actor calls it.
type world struct {
	groups.Effects
	mesh  *Mesh
	head  []byte
	calls int // that are open
}

func (w *world) Admit() error       { return w.mesh.cfg.Admit() }
func (w *world) Halt(serial uint64) { w.mesh.inboxes.find(serial).halt() }

func (w *world) Boards(rank int) board.Memory { return w.mesh.host.memoryOf(rank) }

func (w *world) Expect(serial uint64) {
	w.calls++
	w.mesh.inboxes.expect(serial)
}

func (w *world) Forget(serial uint64) {
	if w.calls--; w.calls == 0 && w.mesh.awaited[1].Load() != nil {
		w.mesh.awaited[1].Store(nil)
	}
	w.mesh.inboxes.forget(serial)
}

// Await keeps the link before too if several calls are open. The two of a SendReceive
// wait on different links, and one that nobody reads stays muted until the poll ends.
func (w *world) Await(rank int) {
	l, awaited := w.mesh.linkTo(rank), &w.mesh.awaited
	if l == nil {
		return
	}
	if before := awaited[0].Load(); before != l {
		if awaited[0].Store(l); w.calls > 1 {
			awaited[1].Store(before)
		}
	}
	l.watch()
}

func (w *world) Send(m *netround.Message) {
	var payload []byte
	w.head, payload = m.Encode(append(w.head[:0], make([]byte, headerBytes)...), time.Now)
	header{kind: messageFrame, length: len(w.head) - headerBytes + len(payload)}.put(w.head)
	if l := w.mesh.linkTo(m.To); m.CanWait() && len(payload) == 0 {
		l.hold(w.head)
	} else {
		l.send(w.head, payload)
	}
}

func (w *world) Hurry(rank int)       { w.mesh.linkTo(rank).sendHeld() }
func (w *world) Backlog(rank int) int { return int(w.mesh.linkTo(rank).backlog.Load()) }

func (w *world) After(d time.Duration, wake func()) (stop func()) {
	return w.mesh.after(d, func() { w.mesh.group.Tell(wake) })
}

func (w *world) Move(job *moves.Job) {
	m, box := w.mesh, w.mesh.inboxes.find(job.Serial)
	w.Delegate(job.Call, func(ctx context.Context) {
		err := m.move(ctx, job, box)
		m.group.Tell(func() { m.machine.Moved(job, err) })
	})
}
