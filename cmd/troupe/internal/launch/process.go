package launch

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// childPoll is how often a family is looked at, since nothing tells when it is empty.
const childPoll = 20 * time.Millisecond

// A process is one life of a rank.
type process struct {
	rank     int
	restarts int           // how many lives came before
	failures int           // how many of them failed
	pause    time.Duration // before this one

	id        int
	family    *family
	startedAt time.Time

	exited  chan struct{} // closed once the rest is set
	status  int
	cause   error
	endedAt time.Time
}

// start sends p to ended once it and its children are gone and their output has
// been copied. The receiver releases its family.
func (p *process) start(j *Job, toStdout, toStderr *source, stopBegun <-chan struct{}, ended chan<- *process) error {
	stdout, err := newRelay(toStdout)
	if err != nil {
		return err
	}
	stderr, err := newRelay(toStderr)
	if err != nil {
		stdout.finish()
		return err
	}
	finishOutput := func() {
		stdout.finish()
		stderr.finish()
	}
	cmd := exec.Command(j.Command[0], j.Command[1:]...)
	cmd.Env = append(slices.Clip(j.Env), fmt.Sprint("TROUPE_RANK=", p.rank), fmt.Sprint("TROUPE_RESTARTS=", p.restarts))
	cmd.Stdout, cmd.Stderr = stdout.input, stderr.input
	// Not a terminal, which would suspend a reader outside its foreground group.
	if in, err := os.Stdin.Stat(); p.rank == 0 && err == nil && in.Mode()&os.ModeCharDevice == 0 {
		cmd.Stdin = os.Stdin
	}
	if p.family, err = startFamily(cmd, j.Guard); err != nil {
		finishOutput()
		return err
	}
	p.id, p.startedAt, p.exited = cmd.Process.Pid, time.Now(), make(chan struct{})
	go func() {
		p.cause = cmd.Wait()
		p.status, p.endedAt = statusOf(cmd.ProcessState), time.Now()
		close(p.exited)
		p.awaitChildren(stopBegun)
		p.family.signal(os.Kill)
		finishOutput()
		ended <- p
	}()
	return nil
}

// awaitChildren leaves them their grace if the job is stopping: a wrapper script dies of
// the signal at once, while its program saves. A scheduler's signal may reach it before us.
func (p *process) awaitChildren(stopBegun <-chan struct{}) {
	if !p.family.lives() {
		return
	}
	select {
	case <-stopBegun:
		for p.family.lives() {
			time.Sleep(childPoll)
		}
	case <-time.After(signalLag):
	}
}

func statusOf(state *os.ProcessState) int {
	if state == nil {
		return CannotStartStatus
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return signalStatus + int(status.Signal())
	}
	return state.ExitCode()
}
