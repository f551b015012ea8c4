package netround

import "github.com/troupe-engine/troupe/internal/rounds/round"

// beginRun always takes its turn, or the processes' later Runs would not meet.
func (m *Machine) beginRun(c *round.Call) {
	m.runs++
	handle := new(ProcessScope)
	m.enterAll(handle, scopeID{kind: runScope, serial: m.runs})
	cause := c.Withdrawn
	switch {
	case m.refusal != nil:
		cause = m.refusal.Cause
	case cause == nil && m.counted >= m.Limits.Scopes:
		cause = round.TooManyScopes(m.Limits.Scopes)
	}
	if cause != nil {
		for _, s := range handle.scopes {
			s.leave(cause)
		}
		m.world.Finish(c, &round.Failure{Rank: round.Nobody, Cause: cause})
		return
	}
	m.counted++
	holders := len(handle.scopes)
	for _, s := range handle.scopes {
		s.holder, s.holders = c.Holder, &holders
		s.announceLag()
		if s.interrupted != nil {
			m.world.Interrupt(c.Holder, s.interrupted)
		}
	}
	c.NewScope = handle
	m.world.Finish(c, nil)
}

// release follows the end of a scope that this process began.
func (s *scope) release() {
	if s.holders == nil {
		return
	}
	if *s.holders--; *s.holders == 0 {
		if s.id.kind == runScope {
			s.counted--
		}
		s.world.Release(s.holder)
	}
	s.holders = nil
}

func (s *scope) interrupt(cause error) {
	if s.interrupted != nil {
		return
	}
	s.interrupted = cause
	if s.holder != nil {
		s.world.Interrupt(s.holder, cause)
	}
}
