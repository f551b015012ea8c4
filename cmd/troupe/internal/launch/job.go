// Package launch starts and supervises the processes of a job on one machine.
package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/troupe-engine/troupe/internal/loopback"
)

// The exit statuses that a shell gives for the same causes.
const (
	cannotStartStatus = 126
	notFoundStatus    = 127
	signalStatus      = 128 // plus the signal's number
)

// A Job says what to run.
type Job struct {
	Command   []string
	Size      int
	Restarts  int // for each rank
	KeepGoing bool
	Grace     time.Duration

	// Guard holds the arguments that make this executable call [Guard].
	Guard []string
	// Each line is one Write, from any goroutine.
	Stdout, Stderr io.Writer
	Note           func(format string, args ...any)
}

// A supervisor is the state of a running Job. One goroutine uses it.
type supervisor struct {
	Job
	env     []string
	running map[int]*process
	ended   chan *process

	finishing bool             // a process has succeeded, so a replacement would find no job to join
	deadline  <-chan time.Time // set once the processes have been told to stop
	status    int
	failedAt  time.Time
}

// Run returns when every process has ended, with the exit status of the first
// that failed and was not replaced.
func (j Job) Run() int {
	signals := make(chan os.Signal, 8)
	for _, sig := range slices.Concat(stopSignals, otherSignals) {
		if sig != syscall.SIGHUP || !signal.Ignored(sig) { // as it is under nohup
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)

	addr, err := loopback.FreeAddr()
	if err != nil {
		j.Note("%v", err)
		return cannotStartStatus
	}
	s := &supervisor{Job: j, running: map[int]*process{}, ended: make(chan *process, j.Size)}
	s.env = append(os.Environ(), fmt.Sprint("TROUPE_SIZE=", j.Size), "TROUPE_ADDR="+addr)
	if os.Getenv("TROUPE_SECRET_FILE") == "" {
		s.env = append(s.env, "TROUPE_SECRET="+rand.Text())
	}
	for rank := range j.Size {
		if !s.start(rank, 0) {
			s.stop(syscall.SIGTERM)
			break
		}
	}
	for len(s.running) > 0 {
		select {
		case p := <-s.ended:
			s.settle(p)
		case sig := <-signals:
			s.forward(sig)
		case <-s.deadline:
			s.signalAll(os.Kill)
			s.Note("killing what has not stopped after %v", s.Grace)
		}
	}
	return s.status
}

func (s *supervisor) start(rank, restarts int) (ok bool) {
	env := append(slices.Clip(s.env), fmt.Sprint("TROUPE_RANK=", rank), fmt.Sprint("TROUPE_RESTARTS=", restarts))
	p := &process{rank: rank, restarts: restarts}
	err := p.start(&s.Job, env, s.ended)
	if err == nil {
		s.running[rank] = p
		return true
	}
	s.Note("cannot start rank %d: %v", rank, err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		s.fail(notFoundStatus, time.Now())
	} else {
		s.fail(cannotStartStatus, time.Now())
	}
	return false
}

func (s *supervisor) settle(p *process) {
	delete(s.running, p.rank)
	p.family.release()
	switch {
	case p.status == 0:
		s.finishing = true
		return
	case s.stopping():
		s.fail(p.status, p.endedAt)
		return
	case p.restarts < s.Restarts && !s.finishing:
		s.Note("rank %d failed (%v): restart %d of %d", p.rank, p.cause, p.restarts+1, s.Restarts)
		if s.start(p.rank, p.restarts+1) {
			return
		}
	default:
		s.Note("rank %d failed (%v)", p.rank, p.cause)
	}
	s.fail(p.status, p.endedAt)
	if !s.KeepGoing {
		s.stop(syscall.SIGTERM)
	}
}

// fail keeps the earliest failure. Processes are settled once their output has
// been copied, which need not be in the order they ended.
func (s *supervisor) fail(status int, at time.Time) {
	if s.status == 0 || at.Before(s.failedAt) {
		s.status, s.failedAt = status, at
	}
}

func (s *supervisor) forward(sig os.Signal) {
	switch {
	case !slices.Contains(stopSignals, sig):
		s.signalAll(sig)
	case s.stopping() && sig == os.Interrupt: // a second Ctrl-C
		s.signalAll(os.Kill)
	default:
		s.stop(sig)
	}
}

func (s *supervisor) stopping() bool { return s.deadline != nil }

func (s *supervisor) stop(sig os.Signal) {
	if !s.stopping() {
		s.deadline = time.After(s.Grace)
	}
	s.signalAll(sig)
}

func (s *supervisor) signalAll(sig os.Signal) {
	for _, p := range s.running {
		p.family.signal(sig)
	}
}
