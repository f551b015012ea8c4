//go:build unix

package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

var (
	stopSignals  = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	otherSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, suspendSignal, resumeSignal}
)

const (
	suspendSignal = syscall.SIGTSTP
	resumeSignal  = syscall.SIGCONT
	errNoReader   = syscall.EPIPE
)

// guardMark is in the environment of a guard, so that one started by hand
// refuses to kill the pipeline that it leads.
const guardMark = "TROUPE_GUARD"

// A family is a process and all that it starts: a process group. Its leader is
// a guard, which kills the group when the launcher dies, however it dies. The
// guard is reaped last, so until then the group's id cannot be reused.
type family struct{ guard *exec.Cmd }

func startFamily(cmd *exec.Cmd, guardArgs []string) (*family, error) {
	f, err := startGuard(guardArgs)
	if err != nil {
		return nil, fmt.Errorf("starting its guard: %v", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: f.guard.Process.Pid}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		f.release()
		return nil, err
	}
	return f, nil
}

func startGuard(args []string) (*family, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	guard := exec.Command(self, args...)
	guard.Args[0] = os.Args[0]
	guard.Env = append(os.Environ(), guardMark+"=1")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil { // stays open until Wait, or our death
		return nil, err
	}
	ready, err := guard.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	f := &family{guard}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		f.release()
		return nil, err
	}
	return f, nil
}

// Guard kills the process group that this process leads, once standard input
// has ended. It returns only to say why it cannot.
func Guard() error {
	if os.Getenv(guardMark) == "" || syscall.Getpgrp() != os.Getpid() {
		return errors.New("only troupe run starts a guard")
	}
	signal.Ignore()
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin) // an error means the same as the end
	return syscall.Kill(0, syscall.SIGKILL)
}

// signal cannot fail other than by finding nobody left.
func (f *family) signal(sig os.Signal) { _ = syscall.Kill(-f.guard.Process.Pid, sig.(syscall.Signal)) }

// suspend leaves the guard awake, in case the launcher is killed meanwhile.
func (f *family) suspend() {
	f.signal(syscall.SIGSTOP)
	_ = f.guard.Process.Signal(syscall.SIGCONT) // fails only if the family is dead
}

func (f *family) resume() { f.signal(syscall.SIGCONT) }

// suspendSelf uses SIGSTOP, since Go cannot give a caught SIGTSTP its old effect back.
func suspendSelf() { _ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) }

func (f *family) release() {
	f.signal(os.Kill)
	_ = f.guard.Wait() // always "killed"
}
