package membership

import (
	"slices"
	"time"
)

// HoldLimit is how long a process may hold a generation that has been superseded.
const HoldLimit = 5 * time.Minute

// RollingEffects is the part of Effects that only a rolling job has.
type RollingEffects interface {
	// Superseded says that a generation is to get no new work. Once it has none, the
	// answer is Release.
	Superseded(generation int)
	// Overdue says that a generation was released by force, after HoldLimit.
	Overdue(generation int)
	// Retire says that no process holds a generation any more.
	Retire(generation int)
	// Drained follows the Retire of the last generation that has this process.
	Drained()
}

// A part is a member's share in one open generation.
type part struct {
	view  *View
	index int

	superseded, released bool
	supersededAt         time.Duration
}

func (m *Member) partIn(generation int) *part {
	for _, p := range m.open {
		if p.view.Generation == generation {
			return p
		}
	}
	return nil
}

func (m *Member) supersede(now time.Duration, p *part) {
	if !p.superseded {
		p.superseded, p.supersededAt = true, now
		m.do.Superseded(p.view.Generation)
	}
}

// Holds comes when this process first holds a generation.
func (m *Member) Holds() {
	if m.ended == nil {
		m.do.Send(Request{Kind: Holds})
	}
}

// startWithoutAll lets a rolling job start again while some of its processes are down.
func (m *Member) startWithoutAll(now time.Duration) {
	if m.self.Rolling && m.self.MinSize > 0 && m.latest == nil && !m.askedToStart && now-m.joinedAt >= m.self.Limit {
		m.askedToStart = true
		m.do.Send(Request{Kind: Start})
	}
}

// Release answers Superseded.
func (m *Member) Release(generation int) {
	if p := m.partIn(generation); m.ended == nil && p != nil && p.superseded && !p.released {
		p.released = true
		m.do.Send(Request{Kind: Release, Generation: generation})
	}
}

func (m *Member) releaseOverdue(now time.Duration) {
	for _, p := range m.open {
		if p.superseded && !p.released && now-p.supersededAt >= HoldLimit {
			m.Release(p.view.Generation)
			m.do.Overdue(p.view.Generation)
		}
	}
}

func (m *Member) retire(generation int) {
	if p := m.partIn(generation); p != nil && m.self.Rolling {
		m.open = slices.DeleteFunc(m.open, func(other *part) bool { return other == p })
		m.do.Retire(generation)
	}
}

// Drain asks for generations without this process.
func (m *Member) Drain(now time.Duration) {
	if m.holdsLease(now) && m.self.Rolling && m.phase == running && !m.draining {
		m.draining = true
		m.do.Send(Request{Kind: Drain})
		m.supersede(now, m.latest)
	}
}

// suspicions spaces out the generations that broken connections cause. A connection
// that can never be made would otherwise cause them without pause.
type suspicions struct {
	unsent     []Request // about the latest generation, one for each peer at most
	sent       []ID      // the peers that were reported in it
	sentAt     time.Duration
	quietUntil time.Duration
}

func (m *Member) suspectSoon(now time.Duration, q Request) {
	s := &m.suspicions
	if q.Peer >= 0 && q.Peer < len(m.latest.view.Places) && !slices.ContainsFunc(s.unsent, func(old Request) bool { return old.Peer == q.Peer }) {
		s.unsent = append(s.unsent, q)
		m.sendSuspicions(now)
	}
}

func (m *Member) sendSuspicions(now time.Duration) {
	if s := &m.suspicions; now >= s.quietUntil && m.phase == running {
		for _, q := range s.unsent {
			s.sent, s.sentAt = append(s.sent, m.latest.view.Places[q.Peer].ID), now
			m.do.Send(q)
		}
		s.unsent = nil
	}
}

// renewed drops what a new generation makes pointless. The report of a peer that is
// gone from it starts no pause: that generation was needed anyway.
func (s *suspicions) renewed(view *View, pause time.Duration) {
	if slices.ContainsFunc(view.Places, func(p Place) bool { return slices.Contains(s.sent, p.ID) }) {
		s.quietUntil = s.sentAt + pause
	}
	s.unsent, s.sent = nil, nil
}
