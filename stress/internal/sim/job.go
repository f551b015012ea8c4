package sim

import (
	"errors"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
)

var errHalted = errors.New("halted")

// An inbox is where a call's bulk data arrives.
type inbox struct {
	chunks  map[int][][]byte // by sender
	untaken map[int]int      // chunks sent and not yet taken, by receiver
	halted  bool
	mover   *mover
}

func (n *node) Expect(serial uint64) { n.inboxes[serial] = new(inbox) }
func (n *node) Forget(serial uint64) { delete(n.inboxes, serial) }

// Segment differs between processes, as the delays of their links do.
func (n *node) Segment([]int) int { return moves.SegmentBytes << (n.index % 3) }

func (n *node) Halt(serial uint64) {
	n.inboxes[serial].halted = true
	n.inboxes[serial].wake()
}

func (b *inbox) wake() {
	if b.mover != nil {
		b.mover.wake()
	}
}

func (n *node) wakeJobs() {
	for _, serial := range slices.Sorted(maps.Keys(n.inboxes)) {
		n.inboxes[serial].wake()
	}
}

// A mover is the moves.Pipes of one job.
type mover struct {
	coroutine
	node   *node
	job    *moves.Job
	box    *inbox
	stalls int
}

func (n *node) Move(job *moves.Job) {
	m := &mover{node: n, job: job, box: n.inboxes[job.Serial]}
	m.box.mover, m.box.untaken = m, map[int]int{}
	m.start(n.process, func() {
		err := job.Run(m)
		if m.box.mover = nil; err != nil && job.Boards != nil {
			job.Call.Owner.(*call).abandoned = [][]byte{job.Boards.Next(), job.Boards.Shown(job.Seat)}
		}
		n.do(func() { n.net.Moved(job, err) })
	})
}

// Scratch is dirty, as reused memory is.
func (m *mover) Scratch(bytes int) []byte { return dirty(elem.Alloc(bytes)) }

func dirty(b []byte) []byte {
	for i := range b {
		b[i] = 0xff
	}
	return b
}

// post has f run on a peer's inbox, unless its call has finished by then.
func (m *mover) post(to moves.Peer, bytes int, f func(*inbox)) {
	peer := m.node.nodeOf(to.Rank)
	deliver := func() {
		if box := peer.inboxes[to.Serial]; box != nil {
			f(box)
			box.wake()
		}
	}
	if peer == m.node {
		deliver()
	} else {
		m.node.link(peer.index).send(bytes, deliver)
	}
}

func (m *mover) Do(stage *moves.Stage) (err error) {
	n, self := m.node, m.job.Rank
	for _, s := range stage.Sends {
		chunk := append(elem.Alloc(len(s.Data))[:0], s.Data...)
		n.record(self, chunk)
		if n.throttled {
			m.box.untaken[s.To.Rank]++
		}
		m.post(s.To, len(chunk), func(box *inbox) {
			if box.chunks == nil {
				box.chunks = map[int][][]byte{}
			}
			box.chunks[self] = append(box.chunks[self], chunk)
		})
	}
	receives := slices.Clone(stage.Receives)
	m.await(func() bool {
		receives = slices.DeleteFunc(receives, m.take)
		var awaited []int
		for _, r := range receives {
			awaited = append(awaited, r.From.Rank)
		}
		for _, s := range stage.Sends {
			if m.box.untaken[s.To.Rank] > 0 {
				awaited = append(awaited, s.To.Rank)
			}
		}
		if len(awaited) > 0 {
			err = m.obstacle(awaited)
		}
		return len(awaited) == 0 || err != nil
	})
	return err
}

// take reports whether the data of r has come.
func (m *mover) take(r moves.Receive) bool {
	queue := m.box.chunks[r.From.Rank]
	if len(queue) == 0 {
		return false
	}
	m.box.chunks[r.From.Rank] = queue[1:]
	if len(queue[0]) != len(r.Into) {
		m.node.Failf("rank %d sent %d bytes, and rank %d expects %d", r.From.Rank, len(queue[0]), m.job.Rank, len(r.Into))
		return true
	}
	r.Take(0, queue[0])
	if queue[0] = nil; m.node.throttled {
		m.post(r.From, 0, func(box *inbox) { box.untaken[m.job.Rank]-- })
	}
	return true
}

func (m *mover) obstacle(awaited []int) error {
	n := m.node
	if m.box.halted {
		return errHalted
	}
	if c := m.job.Call.Owner.(*call); c.cancelled != nil && !c.step.detached { // the job of an op has no context
		return c.cancelled
	}
	for _, rank := range awaited {
		n.Await(rank)
		if l := n.links[n.nodeOf(rank).index]; l != nil && l.silent != nil {
			return &moves.PeerError{Rank: rank, Err: l.silent}
		}
	}
	return nil
}
