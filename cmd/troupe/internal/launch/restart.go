package launch

import "time"

// The pause before a restart doubles, until a process has lived for longer than the longest.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 10 * time.Second
)

// A rest is the pause between two lives of a rank.
type rest struct {
	last  *process
	timer *time.Timer
}

// rest has p replaced, and returns how soon.
func (s *supervisor) rest(p *process) time.Duration {
	p.pause = nextPause(p.pause, p.endedAt.Sub(p.startedAt))
	s.resting[p.rank] = &rest{p, time.AfterFunc(p.pause, func() { s.rested <- p.rank })}
	return p.pause
}

func nextPause(last, lived time.Duration) time.Duration {
	if lived > longestPause {
		return shortestPause
	}
	return min(max(2*last, shortestPause), longestPause)
}

func (s *supervisor) replace(rank int) {
	r := s.resting[rank]
	if r == nil { // the job was stopped as the pause ended
		return
	}
	delete(s.resting, rank)
	if !s.start(&process{rank: rank, restarts: r.last.restarts + 1, failures: r.last.failures, pause: r.last.pause}) {
		s.giveUp(r.last)
	}
}

func (s *supervisor) cancelRestarts() {
	for rank, r := range s.resting {
		r.timer.Stop()
		s.fail(r.last.status, r.last.endedAt)
		delete(s.resting, rank)
	}
}
