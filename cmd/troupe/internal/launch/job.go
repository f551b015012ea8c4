// Package launch starts and supervises the processes of a job on one machine.
package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

// The exit statuses that a shell gives for the same causes.
const (
	// CannotStartStatus is also that of a job that cannot be prepared.
	CannotStartStatus = 126
	notFoundStatus    = 127
	signalStatus      = 128 // plus the signal's number
)

// stragglerWait is how long others can outlast a process that succeeded before that is noted.
const stragglerWait = 3 * time.Second

// A Job says what to run.
type Job struct {
	Command      []string
	Env          []string // all but the rank and the count of restarts
	First, Count int      // the ranks to start
	Restarts     int      // for each rank
	Always       bool     // a process that succeeds is replaced too
	KeepGoing    bool
	Grace        time.Duration

	// Guard holds the arguments that make this executable call [Guard].
	Guard []string
}

// A supervisor is the state of a running Job. One goroutine uses it.
type supervisor struct {
	Job
	*notes
	stdout, stderr *screen

	running map[int]*process
	resting map[int]*rest // ranks that are to be replaced
	ended   chan *process
	rested  chan int

	finished   *process // the first to succeed, after which a replacement would find no job to join
	stragglers <-chan time.Time
	stopping
	status   int
	failedAt time.Time
}

// Run returns when every process has ended. The exit status is that of the first that
// failed and was not replaced, or else that of the signal that stopped the job.
func (j Job) Run() int {
	s := &supervisor{
		Job: j, running: map[int]*process{}, resting: map[int]*rest{},
		ended: make(chan *process, j.Count), rested: make(chan int, j.Count),
	}
	s.listen()
	unread := make(chan struct{})
	// Ctrl-C reaches the reader and this process together, and must be handled first.
	s.stdout, s.stderr = screensOf(os.Stdout, os.Stderr, sync.OnceFunc(func() { time.AfterFunc(signalLag, func() { close(unread) }) }))
	s.notes = startNotes(&source{s.stderr, os.Stderr, "troupe: "})
	defer s.notes.finish()

	for rank := j.First; rank < j.First+j.Count; rank++ {
		if !s.start(&process{rank: rank}) {
			s.stop(syscall.SIGTERM)
			break
		}
	}
	for noReader := (<-chan struct{})(unread); len(s.running)+len(s.resting) > 0; {
		select {
		case p := <-s.ended:
			s.settle(p)
		case rank := <-s.rested:
			s.replace(rank)
		case sig := <-s.signals:
			s.receive(sig)
		case <-noReader:
			noReader = nil
			s.loseReader()
		case <-s.stragglers:
			s.noteStragglers()
		case <-s.deadline:
			s.graceEnded()
		}
	}
	return s.exitStatus()
}

func (s *supervisor) start(p *process) (ok bool) {
	prefix := fmt.Sprintf("[%d] ", p.rank)
	err := p.start(&s.Job, &source{s.stdout, os.Stdout, prefix}, &source{s.stderr, os.Stderr, prefix}, s.stopBegun, s.ended)
	if err == nil {
		if s.running[p.rank] = p; s.Always {
			s.note("rank %d has the process id %d", p.rank, p.id)
		}
		return true
	}
	s.note("cannot start rank %d: %v", p.rank, err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		s.fail(notFoundStatus, time.Now())
	} else {
		s.fail(CannotStartStatus, time.Now())
	}
	return false
}

func (s *supervisor) settle(p *process) {
	delete(s.running, p.rank)
	p.family.release()
	switch {
	case s.stopped:
		s.fail(p.status, p.endedAt)
	case p.status == 0 && s.Always:
		s.note("rank %d has ended: restart in %v", p.rank, s.rest(p))
	case p.status == 0:
		if s.finished == nil {
			s.finished, s.stragglers = p, time.After(stragglerWait)
		}
	case p.failures < s.Restarts && s.finished == nil:
		p.failures++
		s.note("rank %d failed (%v): restart %d of %d, in %v", p.rank, p.cause, p.failures, s.Restarts, s.rest(p))
	default:
		s.note("rank %d failed (%v)", p.rank, p.cause)
		s.giveUp(p)
	}
}

// giveUp leaves p's rank with no process.
func (s *supervisor) giveUp(p *process) {
	s.fail(p.status, p.endedAt)
	if !s.KeepGoing {
		s.stop(syscall.SIGTERM)
	}
}

// fail keeps the earliest failure. Processes are settled once their output has
// been copied, which need not be in the order they ended.
func (s *supervisor) fail(status int, at time.Time) {
	if status != 0 && (s.status == 0 || at.Before(s.failedAt)) {
		s.status, s.failedAt = status, at
	}
}

// noteStragglers explains a silence: the others may be waiting in Join for one that never came.
func (s *supervisor) noteStragglers() {
	if !s.stopped && len(s.running) > 0 {
		s.note("rank %d exited with status 0, but ranks %v still run and may be waiting for it", s.finished.rank, slices.Sorted(maps.Keys(s.running)))
	}
}
