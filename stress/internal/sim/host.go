package sim

import (
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// drawHosts decides which processes share memory. Slots are tiny and boards few, so that
// short buffers take many steps, and boards are soon used again or run out.
func (s *sim) drawHosts() {
	s.perHost = trial.Pick(s.Dice, 0, 2, 3, 1<<20, 1<<20)
	s.boardsFrom, s.slotShare = trial.Pick(s.Dice, 1, 1, 32), trial.Pick(s.Dice, 8, 8, 512)
}

func (s *sim) hostOf(rank int) uint64 {
	if s.perHost == 0 {
		return 0
	}
	return uint64(1 + rank/s.perHost)
}

// Boards maps a peer's memory at once, a while after it is first asked for, or never.
func (n *node) Boards(rank int) board.Memory {
	peer := n.nodeOf(rank)
	if _, asked := n.mapped[peer]; !asked {
		n.mapped[peer] = peer == n || !n.OneIn(4)
		if !n.mapped[peer] && !n.OneIn(8) {
			n.process.after(n.delay(), func() { n.mapped[peer] = true })
		}
	}
	if !n.mapped[peer] {
		return board.Memory{}
	}
	if peer.memory.Bytes == nil {
		slot := n.slotShare * n.size
		peer.memory = board.Memory{Bytes: elem.Alloc(board.Bytes(n.Between(1, 3)*peer.Local, slot)), SlotBytes: slot}
	}
	return peer.memory
}

// Await may stall before it looks and after, so that peers give up, and use their
// boards again, between any two of this rank's readings.
func (m *mover) Await(int) (err error) {
	boards := m.job.Boards
	m.stall()
	m.await(func() bool {
		seat := boards.Awaited()
		if boards.SleepFor(seat); m.box.halted {
			err = errHalted
		} else if seat != board.Nobody {
			err = m.obstacle([]int{m.job.Ranks[seat]})
		}
		return seat == board.Nobody || err != nil
	})
	if boards.SleepFor(board.Nobody); err == nil {
		m.stall()
	}
	return err
}

// stall is short, and few of a job's steps have one. A long one is a frozen process.
func (m *mover) stall() {
	if n := m.node; m.stalls < 4 && n.OneIn(2) {
		m.stalls++
		n.stir()
		over := false
		n.process.after(n.upTo(2*n.latency), func() { over = true; m.wake() })
		m.await(func() bool { return over || m.box.halted })
	}
}

func (m *mover) Wake(seat int) { m.post(m.job.Peer(seat), 0, func(*inbox) {}) }

func (n *node) Pass(collective *moves.Collective, calls []*round.Call, _ *round.Call) {
	var plan moves.Plan
	plan.Describe(collective, calls)
	plan.Run(0, plan.Length)
	for _, c := range calls {
		n.Finish(c, nil)
	}
}
