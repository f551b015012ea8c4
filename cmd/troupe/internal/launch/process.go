package launch

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A process is one life of a rank.
type process struct {
	rank, restarts int
	family         *family

	// Set before the process is sent as ended.
	status  int
	cause   error
	endedAt time.Time
}

// start sends p to ended once it and its children are gone and their output has
// been copied. The receiver releases its family.
func (p *process) start(j *Job, env []string, ended chan<- *process) error {
	prefix := fmt.Sprintf("[%d] ", p.rank)
	stdout, err := newRelay(j.Stdout, prefix)
	if err != nil {
		return err
	}
	stderr, err := newRelay(j.Stderr, prefix)
	if err != nil {
		stdout.finish()
		return err
	}
	finishOutput := func() {
		stdout.finish()
		stderr.finish()
	}
	cmd := exec.Command(j.Command[0], j.Command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, stdout.input, stderr.input
	if p.family, err = startFamily(cmd, j.Guard); err != nil {
		finishOutput()
		return err
	}
	go func() {
		p.cause = cmd.Wait()
		p.status, p.endedAt = statusOf(cmd.ProcessState), time.Now()
		p.family.signal(os.Kill)
		finishOutput()
		ended <- p
	}()
	return nil
}

func statusOf(state *os.ProcessState) int {
	if state == nil {
		return cannotStartStatus
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return signalStatus + int(status.Signal())
	}
	return state.ExitCode()
}
