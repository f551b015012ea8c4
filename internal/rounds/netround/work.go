package netround

import (
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// work is what Elastic runs once in every process. It has no scope of its own, since other
// goroutines share its ranks and may outlive it. So when it ends in one process, the others
// fail only the calls that their own work has made and that need that process.
type work struct {
	number  int64 // the processes' n-th are one
	running bool
	failed  func(process int, cause error) // until it is called
	failure *Message                       // how this process's latest ended, if with a cause
	ends    map[int]workEnd                // the latest, by process
	idle    []*departure                   // the ranks of those whose work of this number has ended
}

type workEnd struct {
	number int64
	cause  error
}

// BeginWork begins this process's next work. failed is called, as the World is, for
// the first other process whose work ends with a cause.
func (m *Machine) BeginWork(failed func(process int, cause error)) {
	w := &m.work
	w.number, w.running, w.failed, w.idle = w.number+1, true, failed, nil
	for _, process := range slices.Sorted(maps.Keys(w.ends)) {
		m.noteIdle(process)
	}
}

// EndWork tells the other processes, and first which rounds this one has come to.
func (m *Machine) EndWork(cause error) {
	m.work.running = false
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			if len(s.unreported) > 0 {
				s.report()
			}
		}
	}
	msg := m.root.scopes[0].message(workEndedMessage)
	msg.number, msg.cause = m.work.number, cause
	if m.work.failure = nil; cause != nil {
		m.work.failure = msg
	}
	for process, first := range m.firsts {
		if process != m.Self {
			m.send(msg, first)
		}
	}
	m.deliverLocal()
}

func (m *Machine) workEnded(msg *Message) {
	process, found := slices.BinarySearch(m.firsts, msg.From)
	if !found {
		return
	}
	w := &m.work
	if w.ends == nil {
		w.ends = map[int]workEnd{}
	}
	if w.number > 0 && w.ends[process].number >= w.number { // it is ahead, and idle already
		w.ends[process] = workEnd{msg.number, msg.cause}
		return
	}
	w.ends[process] = workEnd{msg.number, msg.cause}
	if m.noteIdle(process); !w.running {
		return
	}
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			s.stopAcceptingFromIdle()
			s.reconsiderReceives()
			s.progressAll()
		}
	}
}

func (m *Machine) noteIdle(process int) {
	w := &m.work
	end := w.ends[process]
	if end.number < w.number {
		return
	}
	for i := range m.Ranks[process] {
		w.idle = append(w.idle, &departure{rank: m.firsts[process] + i, cause: orLeft(end.cause), final: true, relay: true})
	}
	if failed := w.failed; failed != nil && end.cause != nil {
		w.failed = nil
		failed(process, end.cause)
	}
}

// idleFor returns the ranks that c, which may be nil, is to wait for no longer.
func (s *scope) idleFor(c *round.Call) []*departure {
	switch w := &s.work; {
	case len(w.idle) == 0 || !w.running || c == nil || !c.InWork:
		return nil
	case s.id.kind == openScope && !s.openedBy(s.rank): // it may not have been told which rounds they came to
		return slices.DeleteFunc(slices.Clone(w.idle), func(d *departure) bool { return s.hidesLeaving(d.rank) })
	default:
		return w.idle
	}
}

func (s *scope) stopAcceptingFromIdle() {
	for _, c := range slices.Clone(s.accepting) {
		for _, d := range s.idleFor(c) {
			if c.Kind == round.Accept && s.members[c.From] == d.rank {
				s.stopAccepting(func(waiting *round.Call) bool { return waiting == c }, &round.Failure{Rank: c.From, Cause: d.cause})
				break
			}
		}
	}
}
