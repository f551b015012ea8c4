package sim

import (
	"slices"
	"time"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// planAmbushes counts in calls and messages, not in time, so that the faults
// land where things happen.
func (s *sim) planAmbushes(g *generation) {
	for range s.Between(1, 2) {
		s.ambushes = append(s.ambushes, s.activity+1+s.IntN(g.size*trial.Pick(s.Dice, 4, 20, 60)))
	}
}

// stir follows each call and message.
func (s *sim) stir() {
	if s.activity++; slices.Contains(s.ambushes, s.activity) {
		s.after(s.upTo(s.latency), s.disturb)
	}
}

func (s *sim) disturb() {
	p := trial.Pick(s.Dice, s.processes...)
	if p.stopped || p.closing || s.host().stopped {
		return
	}
	s.Injected(1)
	s.disturbed = true
	// The short pause must get nobody lost, even four times in a row.
	pause, long := s.upTo(heartbeatLimit/8), s.OneIn(2)
	if long {
		pause = s.upTo(heartbeatLimit * 3 / 2)
	}
	switch roll := s.IntN(8); {
	case roll < 2:
		p.crash()
	case roll == 2:
		p.run(p.close)
	case roll == 3:
		p.freeze(pause, long)
	case roll == 4:
		p.partition(pause, long)
	case roll == 5 && p.node != nil:
		p.node.severFrom(trial.Pick(s.Dice, p.node.nodes...))
	case roll == 6 && p != s.host():
		s.note("process %d loses its connection to the keeper", p.ID)
		p.trouble(true, horizon)
		p.up.cut, p.down.cut = true, true
		p.hangUp(&p.up, p.tellKeeperBroken)
		p.hangUp(&p.down, p.loseKeeper)
	default:
		s.addNewcomer(len(s.processes))
	}
}

// trouble notes a fault for which the process may be lost, for a while.
func (p *process) trouble(serious bool, d time.Duration) {
	if serious {
		p.troubledUntil = max(p.troubledUntil, p.sim.now+d+2*heartbeatLimit)
		p.excuse()
	}
}

func (p *process) excuse() {
	for _, n := range p.nodes() {
		n.excused = n.excused || !p.closing || !n.closed
	}
}

func (s *sim) addNewcomer(rank int) {
	if host := s.host(); !host.stopped && !host.closing {
		p := s.addProcess(rank, rank+1, s.Between(1, 2))
		s.note("process %d comes as rank %d", p.ID, rank)
		p.join()
	}
}

func (p *process) crash() {
	s := p.sim
	s.note("process %d crashes", p.ID)
	p.trouble(true, horizon)
	p.stop()
	s.after(s.upTo(2*s.latency), func() { // some of what it had sent still arrives
		for _, n := range p.nodes() {
			n.eachLink((*link).sever)
		}
	})
	if p != s.host() && s.OneIn(2) {
		s.after(s.upTo(4*s.latency), func() { s.addNewcomer(p.Rank) })
	}
}

func (p *process) partition(pause time.Duration, serious bool) {
	p.sim.note("process %d is partitioned for %v", p.ID, pause)
	p.healsAt = max(p.healsAt, p.sim.now+pause)
	p.trouble(serious, pause)
}

func (p *process) freeze(pause time.Duration, serious bool) {
	s := p.sim
	s.note("process %d freezes for %v", p.ID, pause)
	p.trouble(serious, pause)
	p.frozen++
	p.thawsAt = max(p.thawsAt, s.now+pause)
	s.after(pause, func() {
		p.frozen--
		held := p.held
		p.held = nil
		for _, f := range held {
			p.run(f)
		}
	})
}

func (n *node) severFrom(peer *node) {
	if peer != n {
		n.note("the connection between processes %d and %d is cut", n.ID, peer.ID)
		n.excused, peer.excused = true, true
		n.link(peer.index).sever()
	}
}
