package mesh

import (
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// checksPerLimit is how often the links are looked at within Config.SilenceLimit.
	checksPerLimit = 20
	// silentChecks is how many of those must find nothing, after a ping. Checks are counted
	// and not timed, so a process that was starved blames nobody for that time. A peer that
	// is frozen for as long, while this process runs, has lost its lease anyway.
	silentChecks = 16
	// livenessPing is the serial of such a ping, which measures no delay.
	livenessPing = 1
)

// A silence finds a link that drops what is sent on it. Whatever is lost had a sender, so
// only a link that has been written to is pinged, and an idle one costs nothing.
type silence struct {
	heard  atomic.Bool // since the last check
	pinged atomic.Bool // and no pong has come

	// The link's lock guards these.
	wrote bool // since the last ping
	quiet int  // checks in a row
}

func (s *silence) noteRead(bytes int) {
	if bytes > 0 && !s.heard.Load() {
		s.heard.Store(true)
	}
}

func (m *Mesh) watchSilence() {
	for ticks := time.Tick(m.cfg.SilenceLimit / checksPerLimit); ; {
		select {
		case <-m.ctx.Done():
			return
		case <-ticks:
		}
		for l := range m.eachLink {
			l.checkSilence()
		}
	}
}

func (l *link) checkSilence() {
	// In a starved process timers still fire, while the reader waits for a core.
	if !l.silence.heard.Load() && l.silence.pinged.Load() {
		l.poll()
	}
	l.mu.Lock()
	s, c, ping := &l.silence, l.open.Load(), false
	switch {
	case s.heard.Swap(false), c == nil && l.state != dialling, c != nil && c.ring != nil, l.mesh.closing.Load():
		s.quiet = 0
	case c == nil || s.pinged.Load():
		s.quiet++
	case s.wrote:
		ping, s.wrote = true, false
		s.pinged.Store(true)
	}
	silent := s.quiet >= silentChecks
	l.mu.Unlock()
	if ping {
		l.signalQuietly(header{kind: pingFrame, serial: livenessPing})
	} else if silent {
		l.end(fmt.Errorf("nothing has arrived on it for %v", l.mesh.cfg.SilenceLimit/checksPerLimit*silentChecks))
	}
}

// signalQuietly is signal for a frame that needs no ping after it.
func (l *link) signalQuietly(h header) {
	var head [headerBytes]byte
	h.put(head[:])
	l.mu.Lock()
	wrote := l.silence.wrote || len(l.held) > 0
	err := l.sendLocked(head[:], nil)
	l.silence.wrote = wrote
	l.mu.Unlock()
	if err != nil {
		l.end(err)
	}
}
