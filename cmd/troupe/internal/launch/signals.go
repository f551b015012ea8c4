package launch

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// signalLag is how much later than its effects on others a signal may be seen here.
const signalLag = 250 * time.Millisecond

// echoLimit is the time within which a repeated signal is the same request. Programs such
// as timeout signal this process, and then its group.
const echoLimit = 100 * time.Millisecond

// stopping is how far the job has come in being stopped.
type stopping struct {
	signals     chan os.Signal
	stopped     bool          // the processes have been told to
	stopBegun   chan struct{} // closed then
	killed      bool
	interrupted bool
	stoppedBy   syscall.Signal // the first that this process got, or 0
	latest      os.Signal
	latestAt    time.Time

	deadline  <-chan time.Time
	due       time.Time
	remaining time.Duration // until due, while the job is suspended
}

// listen lasts until the program exits, so that a late signal cannot lose the status.
func (s *supervisor) listen() {
	s.signals, s.stopBegun = make(chan os.Signal, 16), make(chan struct{})
	for _, sig := range slices.Concat(stopSignals, otherSignals) {
		if sig != syscall.SIGHUP || !signal.Ignored(sig) { // as it is under nohup
			signal.Notify(s.signals, sig)
		}
	}
	// Now a write with no reader only fails. Ignore would do that to the processes too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

func (s *supervisor) receive(sig os.Signal) {
	switch {
	case sig == suspendSignal:
		s.suspend()
	case sig == resumeSignal:
		s.resume()
	case !slices.Contains(stopSignals, sig):
		s.signalAll(sig)
	case sig == s.latest && time.Since(s.latestAt) < echoLimit:
	case sig == os.Interrupt && s.interrupted:
		s.kill()
	default:
		if s.stoppedBy == 0 {
			s.stoppedBy = sig.(syscall.Signal)
		}
		s.interrupted = s.interrupted || sig == os.Interrupt
		s.stop(sig)
		s.latest, s.latestAt = sig, time.Now()
	}
}

// loseReader ends a job whose output nobody wants, as SIGPIPE would, but with time to save.
func (s *supervisor) loseReader() {
	if !s.stopped {
		s.stoppedBy = syscall.SIGPIPE
		s.fail(signalStatus+int(syscall.SIGPIPE), time.Now())
		s.stop(syscall.SIGTERM)
	}
}

func (s *supervisor) stop(sig os.Signal) {
	if !s.stopped {
		s.stopped = true
		close(s.stopBegun)
		s.setDeadline(s.Grace)
		s.cancelRestarts()
	}
	s.signalAll(sig)
	for _, p := range s.running {
		p.family.resume() // a suspended process would sleep through its grace
	}
}

func (s *supervisor) setDeadline(in time.Duration) {
	s.deadline, s.due = time.After(in), time.Now().Add(in)
}

func (s *supervisor) kill() {
	if !s.killed {
		s.killed = true
		s.signalAll(os.Kill)
		s.setDeadline(2 * patience)
	}
}

func (s *supervisor) graceEnded() {
	if !s.killed {
		s.kill()
		s.note("killing what has not stopped after %v", s.Grace)
		return
	}
	// What remains is output that nobody takes.
	for rank, p := range s.running {
		select {
		case <-p.exited:
			s.fail(p.status, p.endedAt)
		default:
			s.fail(signalStatus+int(syscall.SIGKILL), time.Now())
		}
		delete(s.running, rank)
	}
}

// suspend stops the processes, which a terminal's Ctrl-Z does not reach, and then this one.
func (s *supervisor) suspend() {
	if os.Getpid() == 1 { // a container's first process cannot stop, so nobody would continue it
		return
	}
	for _, p := range s.running {
		p.family.suspend()
	}
	if s.deadline != nil {
		s.deadline, s.remaining = nil, time.Until(s.due)
	}
	for len(s.signals) > 0 { // SIGCONT may have come already
		if sig := <-s.signals; sig != suspendSignal {
			if s.receive(sig); sig == resumeSignal {
				return
			}
		}
	}
	suspendSelf()
}

func (s *supervisor) resume() {
	if s.stopped && s.deadline == nil {
		s.setDeadline(s.remaining)
	}
	for _, p := range s.running {
		p.family.resume()
	}
}

func (s *supervisor) signalAll(sig os.Signal) {
	for _, p := range s.running {
		p.family.signal(sig)
	}
}

// exitStatus does not let a job that was cut short pass for finished. A scheduler
// signals every process, so the job may have ended before that signal was handled.
func (s *supervisor) exitStatus() int {
	for len(s.signals) > 0 {
		if sig := <-s.signals; slices.Contains(stopSignals, sig) {
			s.receive(sig)
		}
	}
	if s.status == 0 && s.stoppedBy != 0 {
		return signalStatus + int(s.stoppedBy)
	}
	return s.status
}
